"""What every sensor offers: its columns of one row of orientation, gyro, acceleration and feet."""

import math
from importlib import import_module
from typing import Any, Protocol

from servotwin_core.errors import InputError
from servotwin_core.units import Floats

ORIENTATION, GYRO, ACCELERATION = slice(0, 4), slice(4, 7), slice(7, 10)
IMU, FEET = slice(0, 10), slice(10, None)

_LENGTH_TOLERANCE = 0.02  # of a unit quaternion; far above the rounding of 14 bits or float16


class NoSample(Exception):
    """This reading is missing. The message is the cause."""


class Device(Protocol):
    """An IMU, the feet, or a board with both."""

    name: str
    columns: slice
    advice: str
    """What to check when it keeps failing."""

    def read(self) -> Floats:
        """Fresh, finite values for `columns`, or `NoSample`."""

    def close(self) -> None:
        """Free what it opened."""


def unit(quaternion: tuple[float, ...]) -> list[float]:
    """Scaled to length 1. Raises `NoSample` if it was far from that."""
    length = math.hypot(*quaternion)
    if not abs(length - 1) <= _LENGTH_TOLERANCE:
        raise NoSample(f"an orientation of length {length:.3g}, not 1")
    return [part / length for part in quaternion]


def library(module: str, needed_by: str, packages: str) -> Any:
    """Import an optional library, or raise `InputError` with the packages to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{needed_by} needs a library ({error}). Run `pip install {packages}`") from None
