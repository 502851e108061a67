"""The gains, limiters and wiring that a run's servos really had, as its `run_info` holds them."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.schema import Number, Section, validate
from servotwin_core.sections.joint import Joint

_Size = Annotated[Number, Field(ge=0)]
SAME_LIMIT = 0.05
"""A limiter is rounded to its register's unit, so this share of it is no difference."""
_WIRING = {"id", "sign", "offset"}


class _Settings(Section):
    p: _Size
    i: _Size
    d: _Size
    max_pwm: _Size
    max_speed: _Size | None
    max_acceleration: _Size | None
    dead_band: _Size


class _Recorded(Section):
    servo_settings: dict[str, _Settings]


class _Wired(Section):
    joints: dict[str, Joint]


def recorded_settings(log: Log, robot: Robot) -> dict[str, dict[str, float]]:
    """By the robot's joint names, as `Plant.set_firmware` takes them. Empty if the log has none."""
    given = {"servo_settings": log.run_info.get("servo_settings", {})}
    return {
        joint: _opened(settings)
        for name, settings in validate(_Recorded, given, f"{log.source}: run_info").servo_settings.items()
        if (joint := robot.find(name))
    }


def wanted_settings(joint: Joint) -> dict[str, float]:
    """The gains and limiters that the robot file asks for, as `Plant.set_firmware` takes them."""
    return _opened((*joint.gains, *joint.limiters))


def _opened(settings: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """A limiter that is not set is infinite."""
    return {key: math.inf if value is None else value for key, value in settings}


def require_recorded_settings(log: Log, robot: Robot) -> dict[str, dict[str, float]]:
    if settings := recorded_settings(log, robot):
        return settings
    raise InputError(f"{log.source}: has no servo settings; only a bag recorded from the servo bus does")


def recorded_wiring(log: Log, robot: Robot) -> dict[str, dict[str, Any]]:
    """Each joint's `id`, `sign` and `offset` in the run's robot file. Empty unless servos were driven."""
    described = log.run_info.get("robot")
    if not log.run_info.get("servo_settings") or not isinstance(described, dict):
        return {}
    joints = validate(_Wired, {"joints": described.get("joints", {})}, f"{log.source}: run_info").joints
    return {
        own: each.model_dump(include=_WIRING) for name, each in joints.items() if (own := robot.find(name))
    }


def recorded_base(log: Log) -> object:
    """`simulation.base` in the run's robot file, or None."""
    robot = log.run_info.get("robot")
    simulation = robot.get("simulation") if isinstance(robot, dict) else None
    return simulation.get("base") if isinstance(simulation, dict) else None


def is_calibrated(robot: Robot) -> bool:
    return any(joint.sign != 1 or joint.offset for joint in robot.joints.values())


def rewired(log: Log, robot: Robot) -> list[str]:
    """A warning if the robot file's wiring was changed after the run."""
    if not is_calibrated(robot) and log.run_info.get("robot_file") != robot.source:
        return []  # Such as a built-in robot, which stands for any robot of its kind.
    had = recorded_wiring(log, robot)
    changed = [name for name in had if had[name] != robot.joints[name].model_dump(include=_WIRING)]
    warning = (
        f"{log.source}: was recorded with another id, sign or offset for {', '.join(changed)}. If the robot "
        "file has been mended since, record again: this log still has the mistake"
    )
    return [warning] if changed else []


def differences(log: Log, robot: Robot) -> list[str]:
    """Warnings for the joints whose servos were set up otherwise than the robot file says."""
    joints: dict[str, list[str]] = {}
    for name, had in recorded_settings(log, robot).items():
        if found := [
            f"{key} {had[key]:.4g}, not {value:.4g}"
            for key, value in wanted_settings(robot.joints[name]).items()
            if not math.isclose(had[key], value, rel_tol=SAME_LIMIT if key.startswith("max_") else 0)
        ]:
            joints.setdefault("; ".join(found), []).append(name)
    return rewired(log, robot) + [
        f"{log.source}: the servo{'s' * (len(names) > 1)} of {', '.join(names)} had {what}. The replay "
        "follows the robot file, unless it is given --recorded-settings"
        for what, names in joints.items()
    ]
