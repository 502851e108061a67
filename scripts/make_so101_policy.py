"""Write the SO-101's example policy: python scripts/make_so101_policy.py [FILE]

The weights are set from the figures below, not trained. The arm reaches out from home and comes back:

    path(phase) = REACH * (1 - cos(phase)) / 2 + SWING * sin(phase)
    error       = path(phase - the servo's usual lag) - joint_pos
    action      = path(phase) + FEEDBACK * SATURATION * tanh(error / SATURATION)

The loop gain is below 1 at every frequency, so no delay can make it unstable.
"""

import math
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from servotwin_core.units import Floats

OUTPUT = Path(__file__).parents[1] / "config" / "policies" / "so101_reach.onnx"

JOINTS = {  # Default angle, REACH and SWING, in rad.
    "shoulder_pan": (0.0, 0.20, 0.20),
    "shoulder_lift": (0.0, 0.30, -0.08),
    "elbow_flex": (0.0, -0.44, -0.06),
    "wrist_flex": (0.0, 0.24, 0.14),
    "wrist_roll": (0.0, -0.28, 0.18),
    "gripper": (0.5, 0.36, -0.15),
}
PERIOD_S = 1.6
LAG_S = 0.1
"""About how far an STS3215 at LeRobot's gains trails a slow target."""
FEEDBACK = 0.1
"""Feedback hides this share of an added delay, which the demo wants to show."""
SATURATION_RAD = 0.3
"""A blocked joint is pushed no more than FEEDBACK times this past the path."""


def _path(lag: float) -> tuple[Floats, Floats]:
    """Weights and bias that turn the input (joint_pos, cos, sin) into the path as it was `lag` ago."""
    _, reach, swing = np.array(list(JOINTS.values())).T
    cos, sin = math.cos(math.tau * lag / PERIOD_S), math.sin(math.tau * lag / PERIOD_S)
    from_phase = [-reach / 2 * cos - swing * sin, -reach / 2 * sin + swing * cos]
    return np.vstack([np.zeros((len(JOINTS), len(JOINTS))), *from_phase]), reach / 2


def build() -> onnx.ModelProto:
    count = len(JOINTS)
    path, centre = _path(0.0)
    expected, _ = _path(LAG_S)
    weights = {
        "path_weight": path,
        "path_bias": centre,
        "error_weight": (expected - np.eye(count + 2, count)) / SATURATION_RAD,
        "error_bias": centre / SATURATION_RAD,
        "feedback_weight": FEEDBACK * SATURATION_RAD * np.eye(count),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["obs", "path_weight", "path_bias"], ["path"]),
            helper.make_node("Gemm", ["obs", "error_weight", "error_bias"], ["error"]),
            helper.make_node("Tanh", ["error"], ["bounded"]),
            helper.make_node("Gemm", ["bounded", "feedback_weight", "path"], ["actions"]),
        ],
        "so101_reach",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, count + 2])],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, count])],
        # Rounded, so that the last bit of a platform's sine does not change the file.
        [numpy_helper.from_array(value.round(6).astype(np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(
        graph, producer_name="servotwin", ir_version=8, opset_imports=[helper.make_opsetid("", 18)]
    )
    metadata = {
        "joint_names": ",".join(JOINTS),
        "default_joint_pos": ",".join(f"{default:.3f}" for default, _, _ in JOINTS.values()),
        "observation_names": "joint_pos,phase",
        "action_scale": "1.0",
        "phase_period_s": str(PERIOD_S),
    }
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    (Path(sys.argv[1]) if len(sys.argv) > 1 else OUTPUT).write_bytes(build().SerializeToString())
