"""Test motions: a wave, placed about the home pose and inside the joint limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from policy_node.controller import Controller
from policy_node.motions import _waves
from servotwin_core.backend import Reading
from servotwin_core.errors import InputError, unknown
from servotwin_core.robot import Robot
from servotwin_core.units import Floats

_AMPLITUDE_RAD = 0.2
"""With every joint this far from home, the SO-101's fingertip clears the table. At 0.3 it does not."""
_LIMIT_MARGIN_RAD = 0.02
"""Kept between the motion and a limit, which may be a hard stop: about a degree."""


@dataclass(frozen=True)
class _Kind:
    wave: Callable[[int, float, float, np.random.Generator], _waves.Wave]
    frequency: float
    """Hz, by default."""
    pace: float
    """The default amplitude is that of a sine at this share of the frequency."""
    duration: float | None = None


_KINDS = {
    "chirp": _Kind(_waves.chirp, frequency=2.0, pace=0.1, duration=20.0),
    "sine": _Kind(_waves.sine, frequency=0.7, pace=1.0),
    "steps": _Kind(_waves.steps, frequency=2.0, pace=0.4),
    "multisine": _Kind(_waves.multisine, frequency=2.0, pace=0.4),
}
MOTIONS = tuple(_KINDS)


@dataclass(frozen=True)
class _Motion:
    start_pose: Floats
    duration: float | None
    amplitude: Floats
    wave: _waves.Wave

    def step(self, t: float, reading: Reading, twist: Floats) -> Floats:
        return self.start_pose + self.amplitude * self.wave(max(t, 0.0))


def make_motion(
    name: str,
    robot: Robot,
    *,
    duration: float | None,
    seed: int = 0,
    amplitude: float | None = None,
    frequency: float | None = None,
) -> Controller:
    """One of `MOTIONS`: a function of time and `seed` alone.

    `amplitude` is the largest distance from the centre, in radians. `frequency` is the sine's, the highest in
    a chirp or multisine, or the number of steps a second.
    """
    if name not in _KINDS:
        raise InputError(unknown("motion", name, MOTIONS))
    _check(robot, duration, seed, amplitude, frequency)
    kind = _KINDS[name]
    frequency = frequency or min(kind.frequency, robot.rate_hz / 4)
    duration = duration or kind.duration
    centre, reach = _fit(robot, amplitude or _AMPLITUDE_RAD * _waves.roll_off(kind.pace * frequency))
    wave = kind.wave(len(centre), frequency, duration or math.inf, np.random.default_rng(seed))
    return _Motion(centre, duration, reach, wave)


def _check(
    robot: Robot, duration: float | None, seed: int, amplitude: float | None, frequency: float | None
) -> None:
    for key, value in {"duration": duration, "amplitude": amplitude, "frequency": frequency}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{key}: must be a finite number above 0, got {value:g}")
    if seed < 0:
        raise InputError(f"seed: must be 0 or more, got {seed}")
    if amplitude and amplitude > math.pi:
        raise InputError(f"amplitude: {amplitude:g} is more than half a turn; give radians, not degrees")
    if frequency and frequency >= robot.rate_hz / 2:
        raise InputError(
            f"frequency: must be below {robot.rate_hz / 2:g} Hz, half of rate_hz in {robot.source}; "
            f"got {frequency:g}"
        )


def _fit(robot: Robot, amplitude: float) -> tuple[Floats, Floats]:
    """Each joint's centre and amplitude: moved off a limit that is near, and shrunk if both are."""
    half_range = (robot.upper - robot.lower) / 2
    margin = np.minimum(_LIMIT_MARGIN_RAD, half_range / 10)
    reach = np.minimum(amplitude, half_range - margin)
    return np.clip(robot.home, robot.lower + margin + reach, robot.upper - margin - reach), reach
