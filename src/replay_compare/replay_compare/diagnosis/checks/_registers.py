"""Gains and limiters that a bag says the servos had, against the robot file's."""

import math

from replay_compare.diagnosis.checks._setup import Setup
from replay_compare.recorded_settings import recorded_settings

_SAME = 0.05
"""A limiter is rounded to its register's unit, so this share of it is no difference."""
LIMITERS = {
    "max_speed": ("rate_limit", "rad/s"),
    "max_acceleration": ("rate_limit", "rad/s^2"),
    "max_pwm": ("torque_limit", "share"),
}
"""The cause and unit of each."""


def check_registers(setup: Setup) -> Setup:
    for name, had in recorded_settings(setup.log, setup.robot).items():
        joint = setup.robot.joints[name]
        for key, wanted in joint.gains:
            if had[key] != wanted:
                advice = (
                    f"The servo of {name} had {key.upper()} {had[key]:g}, and the robot file says {wanted}: "
                    f"record again with that file, or set `gains.{key}` to {had[key]:g}."
                )
                size = had[key] / wanted if wanted else None
                setup = setup.with_gain(name, key, had[key]).found(name, "gain", size, "ratio", advice)
        for key, limit in joint.limiters:
            if had[key] > 0 and not math.isclose(had[key], limit or math.inf, rel_tol=_SAME):
                value = had[key] if had[key] < math.inf else None
                advice = (
                    f"The servo of {name} had {key} {_spelt(value)}, and the robot file says "
                    f"{_spelt(limit)}: see `servotwin doctor`, or change `limiters.{key}` to match."
                )
                cause, unit = LIMITERS[key]
                setup = setup.with_limiter(name, key, value).found(name, cause, value, unit, advice)
    return setup


def _spelt(limit: float | None) -> str:
    return "open" if limit is None else f"{limit:.3g}"
