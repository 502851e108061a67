"""The robot file's `imu` and `feet` sections."""

import math
from typing import Annotated, Literal

from pydantic import Field, field_validator

from servotwin_core.schema import Number, Section, Whole


class Imu(Section):
    """Which IMU the robot has, and how it is mounted."""

    device: Literal["bus", "bmi088", "bno055", "topic"]
    """`bus` is Microduck's board on the servo bus. With `topic`, a node of yours publishes `imu`."""
    mounting: tuple[Number, Number, Number, Number] = (1.0, 0.0, 0.0, 0.0)
    """w, x, y, z: turns a vector in the sensor's axes into the trunk's (x forward, y left, z up)."""
    body: str | None = None
    """The trunk in the MJCF. Without it, the body of `site`, or else the robot's base."""
    site: str | None = None
    """An MJCF site at the sensor's position."""
    id: Annotated[Whole, Field(ge=0, le=252)] = 200
    """On the servo bus. The emulator answers there for every kind of device."""
    i2c_bus: Annotated[Whole, Field(ge=0)] = 1

    @field_validator("mounting")
    @classmethod
    def _unit(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        length = math.hypot(*quaternion)
        if abs(length - 1) > 0.02:
            raise ValueError(f"expected a quaternion [w, x, y, z] of length 1, got length {length:.3g}")
        return tuple(part / length for part in quaternion)


class Foot(Section):
    """A switch that tells whether a foot is on the ground."""

    body: str
    """The foot in the MJCF."""
    gpio: Annotated[Whole, Field(ge=0)] | None = None
    """The pin, by Broadcom number, that the switch pulls low."""
