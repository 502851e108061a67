"""A servo file: a user's description of a servo that the catalogue does not have. See docs/servos.md."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from servotwin_core.catalogue import SERVOS, ServoType, find_servo, from_data_sheet
from servotwin_core.errors import unknown
from servotwin_core.schema import Number, Positive, Section, Whole, read_yaml, validate

_Volts = Annotated[Number, Field(gt=0, le=30)]
_FIRMWARE = (
    "error_gain",
    "derivative_gain",
    "integral_gain",
    "dead_band",
    "max_pwm",
    "max_current",
    "velocity_step",
)
"""The parameters that a servo with another motor keeps."""


def in_catalogue(name: str) -> str:
    """The catalogue's spelling."""
    if (row := find_servo(name)) is None:
        raise ValueError(f"{unknown('servo', name, SERVOS)}, or give the path of a servo file")
    return row.name


def is_servo_file(servo: object) -> bool:
    """Whether what stands for a servo is a path, and not a name."""
    return isinstance(servo, str) and servo.lower().endswith((".yaml", ".yml"))


class DataSheet(Section):
    """The maker's figures at one voltage."""

    voltage: _Volts
    stall_torque: Positive
    """N m."""
    stall_current: Positive
    """Amperes."""
    no_load_speed: Positive
    """rad/s."""
    coreless: bool = False

    @model_validator(mode="after")
    def _in_si_units(self) -> Self:
        # A motor gives at most a quarter of the power that it draws when stalled, and sheets are rosy.
        if not 0.1 < self.stall_torque * self.no_load_speed / (self.voltage * self.stall_current) < 2:
            raise ValueError(
                "no motor has these four figures. stall_torque is in N m (1 kg cm is 0.098), stall_current "
                "in amperes, and no_load_speed in rad/s (1 rpm is 0.105; 0.2 s for 60 degrees is 5.2)"
            )
        return self


class ServoFile(Section):
    """What it leaves out is as in the servo that it is `like`."""

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.+-]{0,39}$")]
    like: Annotated[str, AfterValidator(in_catalogue)]
    """The catalogue's servo with the same protocol, registers and control law."""
    model_number: Annotated[Whole, Field(ge=0, le=65535)] | None = None
    """What it reports on the bus. Without it, it is only simulated."""
    volts: tuple[_Volts, _Volts]
    """The lowest and highest supply that it takes."""
    data_sheet: DataSheet | None = None
    physics: dict[str, Number] = Field(default_factory=dict)
    """Servo parameters on top of those."""
    source: str = "a servo file"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if find_servo(self.name):
            raise ValueError(f"name: the catalogue has {self.name} already; choose another")
        if self.volts[0] >= self.volts[1]:
            raise ValueError("volts: write the lowest first")
        return self

    @cached_property
    def row(self) -> ServoType:
        """As the catalogue would have it."""
        like, sheet = SERVOS[self.like], self.data_sheet
        physics = dict(like.physics)
        if sheet:
            physics = {name: physics[name] for name in _FIRMWARE if name in physics} | from_data_sheet(
                sheet.voltage, sheet.stall_torque, sheet.stall_current, sheet.no_load_speed, sheet.coreless
            )
        numbered = self.model_number is not None
        return like._replace(
            name=self.name,
            volts=self.volts,
            bench_volts=sheet.voltage if sheet else min(max(like.bench_volts, self.volts[0]), self.volts[1]),
            physics=physics | self.physics,
            identified=False,
            source=self.source,
            models=() if self.model_number is None else (self.model_number,),
            torque_register=like.torque_register if numbered else None,
            high_voltage=None,
            kind=None,
            like=like.name,
        )


def load_servo(path: Path) -> ServoFile:
    """Read and check a servo file."""
    return validate(ServoFile, read_yaml(path), path)
