"""LeRobot's calibration file, as `lerobot-calibrate` writes it. Meanings are from lerobot/motors."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, RootModel, model_validator

from servotwin_core.errors import InputError
from servotwin_core.schema import Section, Whole, not_a_switch, read_json, validate


class MotorCalibration(Section):
    """One servo, in ticks."""

    id: Annotated[Whole, Field(ge=0, le=253)]
    drive_mode: Annotated[Literal[0, 1], BeforeValidator(not_a_switch)]
    """1 is reversed. A Dynamixel does that itself; for a Feetech, LeRobot flips its percentages."""
    homing_offset: Whole
    """Stored in the servo, and so already part of every tick that it reports."""
    range_min: Whole
    """The lowest tick reported as the joint was swept by hand; also the servo's stored position limit."""
    range_max: Whole

    @model_validator(mode="after")
    def _swept(self) -> Self:
        if self.range_min >= self.range_max:
            raise ValueError(f"range_min ({self.range_min}) must be below range_max ({self.range_max})")
        return self

    @property
    def middle(self) -> float:
        """The tick that LeRobot calls 0 degrees, and 0 of -100 to 100."""
        return (self.range_min + self.range_max) / 2

    @property
    def span(self) -> int:
        """The ticks from -100 to 100, or from a gripper's 0 to 100."""
        return self.range_max - self.range_min


def is_gripper(motor: str) -> bool:
    """Whether LeRobot counts it from 0 (closed) to 100, as it does `gripper` and LeKiwi's `arm_gripper`."""
    return motor.casefold().rpartition("_")[2] == "gripper"


class _File(RootModel[dict[str, MotorCalibration]]):
    pass


def load_calibration(path: Path) -> dict[str, MotorCalibration]:
    """By motor name, in the file's order."""
    content = read_json(path)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path}: not a LeRobot calibration file, which has an entry for each motor")
    if "motor_names" in content:
        raise InputError(
            f"{path}: is in LeRobot's older format, whose offsets are not stored in the servos; "
            "make a new one with `lerobot-calibrate`"
        )
    return validate(_File, content, path).root
