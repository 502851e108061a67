"""BAM's flat parameter file, as changes to a robot's joints."""

from pathlib import Path
from typing import Any

from mujoco_sim_node.friction import BASIC, MODELS
from servotwin_core.errors import InputError, unknown
from servotwin_core.robot import Robot

_TERMS = {model: (*BASIC, *more) for model, more in MODELS.items()}
_NO_FRICTION = {name: 0.0 for terms in _TERMS.values() for name in terms if "friction" in name}
_RENAMED = {"max_velocity": "max_speed"}
_NOT_THE_SERVO = ("model", "actuator", "q_offset")


def bam_changes(content: dict[str, Any], robot: Robot, path: Path) -> dict[str, dict[str, Any]]:
    """The file's values for each joint of its family. Friction terms that its model lacks become 0."""
    model, actuator = content.get("model"), content["actuator"]
    if not isinstance(model, str) or model not in _TERMS:
        raise InputError(f"{path}: {unknown('model', model, _TERMS)}")
    if missing := [name for name in _TERMS[model] if name not in content]:
        raise InputError(f"{path}: model {model} needs {', '.join(missing)}")
    if foreign := [name for name in _NO_FRICTION if name in content and name not in _TERMS[model]]:
        raise InputError(f"{path}: model {model} has no {', '.join(foreign)}; correct `model` or remove them")
    joints = [name for name, joint in robot.joints.items() if joint.servo == actuator]
    if not joints:
        families = ", ".join(sorted({joint.servo for joint in robot.joints.values()}))
        raise InputError(f"{path}: is for the actuator {actuator!r}, but {robot.name} has only {families}")
    values = {_RENAMED.get(name, name): each for name, each in content.items() if name not in _NOT_THE_SERVO}
    return dict.fromkeys(joints, _NO_FRICTION | values)
