"""Unit quaternions, as w, x, y, z."""

from collections.abc import Sequence

import numpy as np

from servotwin_core.units import Floats


def matrix(quaternion: Sequence[float] | Floats) -> Floats:
    """The rotation as a matrix."""
    w, x, y, z = quaternion
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def down(orientation: Sequence[float] | Floats) -> tuple[float, float, float]:
    """The unit vector towards the floor, in the axes of a body with this orientation in a z-up world."""
    w, x, y, z = orientation
    return 2 * (w * y - x * z), -2 * (y * z + w * x), 2 * (x * x + y * y) - 1
