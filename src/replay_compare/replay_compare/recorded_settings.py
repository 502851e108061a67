"""The gains and limiters that a run's servos really had, as its `run_info` holds them."""

import math
from typing import Annotated

from pydantic import Field

from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.schema import Number, Section, validate

_Size = Annotated[Number, Field(ge=0)]
_SAME = 0.05
"""A limiter is rounded to its register's unit, so this share of it is no difference."""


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


def recorded_settings(log: Log, robot: Robot) -> dict[str, dict[str, float]]:
    """By the robot's joint names, as `Plant.set_firmware` takes them. Empty if the log has none."""
    given = {"servo_settings": log.run_info.get("servo_settings", {})}
    return {
        joint: {key: math.inf if value is None else value for key, value in settings}
        for name, settings in validate(_Recorded, given, f"{log.source}: run_info").servo_settings.items()
        if (joint := robot.find(name))
    }


def require_recorded_settings(log: Log, robot: Robot) -> dict[str, dict[str, float]]:
    if settings := recorded_settings(log, robot):
        return settings
    raise InputError(f"{log.source}: has no servo settings; only a bag recorded from the servo bus does")


def differences(log: Log, robot: Robot) -> list[str]:
    """A warning for each joint whose servo had other gains or limiters than the robot file gives."""
    warnings = []
    for name, had in recorded_settings(log, robot).items():
        joint = robot.joints[name]
        wanted = {key: math.inf if value is None else value for key, value in (*joint.gains, *joint.limiters)}
        if found := [
            f"{key} {had[key]:.4g}, not {value:.4g}"
            for key, value in wanted.items()
            if not math.isclose(had[key], value, rel_tol=_SAME if key.startswith("max_") else 0)
        ]:
            warnings.append(
                f"{log.source}: the servo of {name} had {'; '.join(found)}. The replay follows the robot "
                "file, unless it is given --recorded-settings"
            )
    return warnings
