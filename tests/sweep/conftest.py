"""A sled with one arm, whose policy asks the arm for the commanded vx in radians."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

MJCF = """\
<mujoco>
  <option gravity="{downhill} 0 -9.81" cone="elliptic"/>
  <worldbody>
    <geom type="plane" size="0 0 0.1"/>
    <body name="sled" pos="0 0 0.02" euler="{roll} 0 0">
      <freejoint/>
      <geom type="box" size="0.2 0.2 0.02" mass="0.6"/>
      <geom type="sphere" size="0.01" mass="0.3" contype="0" conaffinity="0"/>
      <body pos="0 0 0.2">
        <joint name="arm" axis="0 1 0"/>
        <geom type="sphere" size="0.005" pos="0.1 0 0" mass="0.1" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
ROBOT = """\
name: sled
model: sled.xml
supply: {voltage: 7.5}
simulation: {base: free, timestep: 0.005, set: {encoder_step: 0}}
imu: {device: topic}
policy: {joints: [arm], observation: [command], default_pose: {arm: 0}, action: {scale: 1}}
joints:
  arm: {servo: xl330, id: 1, gains: {p: 400}, limits: [-2, 2]}
"""


@pytest.fixture
def sled(tmp_path):
    """Writes the files, and gives the robot file and the policy."""

    def write(downhill=0, roll=0, weight=1):
        graph = helper.make_graph(
            [helper.make_node("MatMul", ["obs", "weights"], ["actions"])],
            "sled",
            [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, 3])],
            [helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, 1])],
            [numpy_helper.from_array(np.array([[weight], [0], [0]], np.float32), "weights")],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
        onnx.save(model, tmp_path / "sled.onnx")
        (tmp_path / "sled.xml").write_text(MJCF.format(downhill=downhill, roll=roll))
        (tmp_path / "sled.yaml").write_text(ROBOT)
        return tmp_path / "sled.yaml", tmp_path / "sled.onnx"

    return write
