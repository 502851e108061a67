"""BAM's flat parameter file, as changes to a robot's joints."""

from pathlib import Path
from typing import Any

from mujoco_sim_node.friction import COMPLETE, TERMS
from servotwin_core.errors import InputError, unknown
from servotwin_core.robot import Robot

_RENAMED = {"max_velocity": "max_speed"}
_NOT_THE_SERVO = ("model", "actuator", "q_offset")


def bam_changes(content: dict[str, Any], robot: Robot, path: Path) -> dict[str, dict[str, Any]]:
    """The file's values for each joint of its family. Friction terms that its model lacks become 0."""
    model, actuator = content.get("model"), content["actuator"]
    if not isinstance(model, str) or model not in COMPLETE:
        raise InputError(f"{path}: {unknown('model', model, COMPLETE)}")
    if missing := [name for name in COMPLETE[model] if name not in content]:
        raise InputError(f"{path}: model {model} needs {', '.join(missing)}")
    if foreign := [name for name in TERMS if name in content and name not in COMPLETE[model]]:
        raise InputError(f"{path}: model {model} has no {', '.join(foreign)}; correct `model` or remove them")
    joints = [name for name, joint in robot.joints.items() if joint.servo == actuator]
    if not joints:
        families = ", ".join(sorted({joint.servo for joint in robot.joints.values()}))
        raise InputError(f"{path}: is for the actuator {actuator!r}, but {robot.name} has only {families}")
    values = {_RENAMED.get(name, name): each for name, each in content.items() if name not in _NOT_THE_SERVO}
    return dict.fromkeys(joints, dict.fromkeys(TERMS, 0.0) | values)
