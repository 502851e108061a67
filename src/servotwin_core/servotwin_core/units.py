"""Array types, and the one constant that all servo families share."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

TICK_RAD = 2 * math.pi / 4096
"""One count of the STS3215's or XL330's encoder."""
