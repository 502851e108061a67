"""The velocity that a policy is asked for: fixed, from `cmd_vel`, or from a timed script."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import compress, pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from servotwin_core.errors import InputError
from servotwin_core.robot import Robot
from servotwin_core.schema import Number, Section, read_json, read_yaml, validate
from servotwin_core.units import Floats

UNITS = {"vx": "m/s", "vy": "m/s", "wz": "rad/s"}
MAX_STEPS = 10_000
_MAX_JSON_BYTES = 200 * MAX_STEPS
_ROUNDING_S = 1e-9


class Step(Section):
    """A velocity, with `vx` and `vy` in m/s and `wz` in rad/s."""

    time: Annotated[Number, Field(ge=0)]
    """Seconds after the starting ramp."""
    vx: Number = 0.0
    vy: Number = 0.0
    wz: Number = 0.0


class Script(Section):
    """Each step holds until the next, and the last for good. Before the first, the velocity is zero."""

    format_version: Literal[1] = 1
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=MAX_STEPS)]

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for first, second in pairwise(self._times):
            if second <= first:
                raise ValueError(
                    f"time {second:g} follows {first:g}; each is when a step starts, not how long it lasts"
                )
        return self

    @cached_property
    def _times(self) -> list[float]:
        return [step.time for step in self.steps]

    def at(self, t: float) -> Floats:
        """vx, vy (m/s) and wz (rad/s)."""
        if not (begun := bisect_right(self._times, t + _ROUNDING_S)):
            return np.zeros(3)
        step = self.steps[begun - 1]
        return np.array([step.vx, step.vy, step.wz])

    def check(self, robot: Robot, source: Path | str) -> None:
        """Raises `InputError` for a step outside the robot's command limits."""
        for step in self.steps:
            if fault := excess((step.vx, step.vy, step.wz), robot):
                raise InputError(f"{source}: at time {step.time:g}, {fault}")


def excess(twist: Sequence[float], robot: Robot) -> str | None:
    """How a velocity breaks the robot's command limits, if it does."""
    for (name, (low, high)), value in zip(robot.policy.command_limits, twist, strict=True):
        if not low <= value <= high:
            return (
                f"{name} is {value:g}, outside {low:g} to {high:g} {UNITS[name]}, "
                f"the policy.command_limits of {robot.source}"
            )
    return None


def read_script(path: Path) -> Script:
    """From YAML or JSON. `replay_compare.velocity_script` reads CSV as well."""
    data = read_json(path, _MAX_JSON_BYTES) if path.suffix.lower() == ".json" else read_yaml(path)
    return validate(Script, {"steps": data} if isinstance(data, list) else data, path)


class Velocity:
    """`fixed` lasts until the first `cmd_vel`. A script is deaf to both, so that every run gets the same."""

    def __init__(self, fixed: Sequence[float], script: Script | None, robot: Robot) -> None:
        """Raises `InputError` if `fixed` or `script` is outside the robot's command limits."""
        if fault := excess(fixed, robot):
            raise InputError(f"--command: {fault}")
        if script:
            script.check(robot, "script")
        self._twist, self._script = np.array(fixed, float), script
        self._timeout_s = robot.switching.cmd_vel_timeout_s
        self._low, self._high = np.array([ends for _, ends in robot.policy.command_limits]).T
        self.clamped: tuple[str, ...] = ()
        """The parts of the last `cmd_vel` that were outside the limits."""
        self._heard = math.inf
        self.source = "script" if script else "fixed"
        self.timed_out = False

    def hear(self, now: float, twist: Sequence[float]) -> None:
        """Take a `cmd_vel` (m/s, m/s, rad/s) that came at `now` seconds. One not finite is zero."""
        if not self._script:
            asked = np.array(twist, float) if all(map(math.isfinite, twist)) else np.zeros(3)
            self._twist = asked.clip(self._low, self._high)
            self.clamped = tuple(compress(UNITS, asked != self._twist))
            self._heard, self.source, self.timed_out = now, "cmd_vel", False

    def at(self, t: float, now: float) -> Floats:
        """`t` counts from the end of the ramp, and `now` is on the clock of `hear`."""
        if self._script:
            return self._script.at(t)
        if now - self._heard > self._timeout_s and self._twist.any():
            self._twist, self.timed_out = np.zeros(3), True
        return self._twist
