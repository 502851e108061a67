"""Array types, and the units that all packages share."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Twist = tuple[float, float, float]
"""A velocity command: forward and left in m/s, and the turn in rad/s."""

TICK_RAD = 2 * math.pi / 4096
"""One count of the STS3215's or XL330's encoder."""


def stamp_parts(seconds: float) -> tuple[int, int]:
    """The whole seconds and the nanoseconds of a ROS stamp."""
    whole = math.floor(seconds)
    return divmod(whole * 10**9 + round((seconds - whole) * 1e9), 10**9)
