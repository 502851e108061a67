"""The velocities that a robot is asked for, in training and in its tests."""

import math

import numpy as np

from servotwin_core.robot import Robot
from servotwin_core.units import Floats, Twist

_EASY_FROUDE = 0.24
"""An easy walk's speed, over the root of gravity times the height of the centre of mass."""
_EASY_TURN_RAD_S = 0.8
_KINDS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1]])
_CHANCES = (0.12, 0.36, 0.07, 0.13, 0.14, 0.18)
"""Of standing, of going along one axis, of a curve, and of all three at once."""


def usual_commands(robot: Robot, height: float, forward: Twist | None = None) -> dict[str, Twist]:
    """By name, those that the robot's `command_limits` allow. `height` is that of its centre of mass in m."""
    limits, easy = robot.policy.command_limits, round(20 * _EASY_FROUDE * math.sqrt(9.81 * height)) / 20
    moving = {
        "forward": forward or (min(easy, limits.vx[1]), 0.0, 0.0),
        "backward": (max(-easy, limits.vx[0]), 0.0, 0.0),
        "sideways": (0.0, min(easy / 2, limits.vy[1]), 0.0),
        "turn": (0.0, 0.0, min(_EASY_TURN_RAD_S, limits.wz[1])),
    }
    return {name: twist for name, twist in moving.items() if any(twist)} | {"stand": (0.0, 0.0, 0.0)}


def draw_commands(robot: Robot, easy: float, random: np.random.Generator, count: int) -> Floats:
    """From the whole of the `command_limits`. Half of them go no faster than a little over `easy` m/s."""
    limits = robot.policy.command_limits
    ends = np.array([limits.vx, limits.vy, limits.wz])
    reach = np.where(
        random.random((count, 1)) < 0.5, 1.2 * np.array([easy, easy / 2, _EASY_TURN_RAD_S]), np.inf
    )
    chosen = np.clip(ends[np.arange(3), random.integers(2, size=(count, 3))], -reach, reach)
    kinds = _KINDS[random.choice(len(_KINDS), count, p=_CHANCES)]
    alone = kinds.sum(axis=1, keepdims=True) == 1
    return np.asarray(chosen * kinds * random.uniform(np.where(alone, 0.4, 0.1), 1, (count, 3)))
