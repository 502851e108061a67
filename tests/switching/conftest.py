import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from servotwin_core.robot import load_robot

ROBOT = """\
name: two
rate_hz: 50
supply: {voltage: 12}
safety: {ramp_s: 0.1}
defaults: {servo: sts3215, gains: {p: 16}, limits: [-3, 3]}
joints: {a: {id: 1}, b: {id: 2}}
"""
IMU = "{device: topic, mounting: [0.5, -0.5, -0.5, 0.5]}"


@pytest.fixture
def robot(tmp_path):
    def robot(switching="{}", imu=IMU, policy="{}"):
        (tmp_path / "robot.yaml").write_text(f"{ROBOT}imu: {imu}\nswitching: {switching}\npolicy: {policy}\n")
        return load_robot(tmp_path / "robot.yaml")

    return robot


@pytest.fixture
def network(tmp_path):
    """A file whose first output is `mark`, and whose second is its input number `echo`."""

    def network(mark, terms="command,actions,projected_gravity", width=8, echo=0, joints="a,b"):
        count = joints.count(",") + 1
        weights, bias = np.zeros((width, count), np.float32), np.zeros(count, np.float32)
        weights[echo, 1], bias[0] = 1, mark
        graph = helper.make_graph(
            [helper.make_node("Gemm", ["obs", "weights", "bias"], ["actions"])],
            "marked",
            [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, width])],
            [helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, count])],
            [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(bias, "bias")],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
        metadata = {"joint_names": joints, "observation_names": terms, "action_scale": "1.0"}
        helper.set_model_props(model, metadata | {"default_joint_pos": ",".join("0" * count)})
        path = tmp_path / f"mark={mark},width={width}.onnx"
        onnx.save(model, path)
        return path

    return network
