"""An entry of the robot file's `joints`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from servotwin_core.catalogue import SERVOS, ServoType
from servotwin_core.files import expanded
from servotwin_core.schema import Angle, Number, Positive, Section, Whole, not_a_switch
from servotwin_core.sections.servo import ServoFile, in_catalogue, is_servo_file, load_servo

_Gain = Annotated[Whole, Field(ge=0)]


class Gains(Section):
    """The servo's position gains, as its registers hold them."""

    p: Annotated[Whole, Field(gt=0)]
    i: _Gain = 0
    d: _Gain = 0


class Limiters(Section):
    """What slows the servo down on purpose. One that is left out is as open as the servo allows."""

    max_speed: Positive | None = None
    """rad/s of the servo's internal target."""
    max_acceleration: Positive | None = None
    """rad/s^2 of the servo's internal target."""
    max_pwm: Annotated[Number, Field(gt=0, le=1)] = 1.0
    """Share of the supply voltage."""


class Joint(Section):
    """One servo. Its joint's angle is `sign * (tick - 2048) * TICK_RAD + offset`."""

    described: ServoFile | None = None
    """What its servo file holds, so that a recording needs no other file."""
    servo: str
    """A name in the catalogue. The path of a servo file becomes that servo's name."""
    id: Annotated[Whole, Field(ge=0)]
    bus: str | None = None
    """One of the robot's `buses`. None is its `bus`."""
    voltage: Annotated[Number, Field(gt=0, le=30)] | None = None
    """Its own supply's, if that is not `supply.voltage`."""
    sign: Annotated[Literal[1, -1], BeforeValidator(not_a_switch)] = 1
    offset: Angle = 0.0
    limits: tuple[Angle, Angle]
    home: Angle = 0.0
    travel: tuple[Angle, Angle] | None = None
    """Where its mechanical stops are, if `limits` let a policy's targets go past them."""
    amplitude: Annotated[Angle, Field(gt=0)] | None = None
    """The most that a test motion moves it by default, where it has little room."""
    gains: Gains
    limiters: Limiters = Limiters()
    homing_offset: Whole | None = None
    """The ticks that the servo must have stored for `offset` to be right. None accepts any."""
    current_limit: Annotated[Number, Field(ge=0.001)] | None = None
    """Amperes, of an XL330 or XM430. Only some firmware obeys it in position control."""
    aliases: tuple[str, ...] = ()
    """Other names that logs use for this joint."""

    @property
    def servo_type(self) -> ServoType:
        """Its servo's row of the catalogue."""
        return self.described.row if self.described else SERVOS[self.servo]

    @model_validator(mode="before")
    @classmethod
    def _read_servo_file(cls, data: Any, info: Any) -> Any:
        if not (isinstance(data, Mapping) and is_servo_file(data.get("servo"))):
            return data
        described = load_servo((info.context or {}).get("folder", Path()) / expanded(data["servo"]))
        return {**data, "servo": described.name, "described": described}

    @field_validator("servo")
    @classmethod
    def _known(cls, servo: str, info: Any) -> str:
        described = info.data.get("described")
        return described.name if described else in_catalogue(servo)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.limits
        if low >= high:
            raise ValueError(f"limits: write the lower limit first, got [{low:g}, {high:g}]")
        if not low <= self.home <= high:
            raise ValueError(f"home: {self.home:g} is outside the limits [{low:g}, {high:g}]")
        if self.travel and not self.travel[0] <= self.home <= self.travel[1]:
            raise ValueError(f"travel: write the lower end first, with home ({self.home:g}) between the two")
        servo = self.servo_type
        if self.id > servo.max_id:
            raise ValueError(f"id: an {self.servo} takes 0 to {servo.max_id}, got {self.id}")
        for name, gain in self.gains:
            if gain > servo.max_gain:
                raise ValueError(f"gains.{name}: an {self.servo} takes 0 to {servo.max_gain}, got {gain}")
        if abs(self.homing_offset or 0) > (most := servo.max_homing_offset):
            raise ValueError(
                f"homing_offset: an {self.servo} takes -{most} to {most}, got {self.homing_offset}"
            )
        if self.current_limit and not servo.current_unit:
            raise ValueError(f"current_limit: an {self.servo} has none; use limiters.max_pwm")
        if (self.current_limit or 0) > (amperes := servo.physics.get("max_current", math.inf)):
            raise ValueError(f"current_limit: an {self.servo} takes {amperes:g} A at most")
        return self
