"""LeRobot's calibration file, as `lerobot-calibrate` writes it. Meanings are from lerobot/motors."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, RootModel, model_validator

from servotwin_core.errors import InputError
from servotwin_core.schema import Section, Whole, not_a_switch, read_json, validate
from servotwin_core.sections.joint import Joint
from servotwin_core.units import TICK_RAD

NEARLY_A_TURN_RAD = 5.4
"""Limits this far apart belong to a joint that spins, or say nothing of its stops."""
_WHOLE_TURN = (0, 4095)
_OVER_SEAM_RAD = 6.0
"""A sweep across the seam is read within a hundred ticks of both ends."""
_LONGEST_SWEEP_RAD = 4.7
"""Up to this a range is believed, since limits may be narrow on purpose. An SO-101's longest is 4.2 rad."""
_BEYOND_TRAVEL_RAD = 0.7
"""Real SO-101s are swept up to 0.42 rad further than their model allows."""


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


def check_range(path: Path, name: str, motor: MotorCalibration, joint: Joint | None, feetech: bool) -> None:
    """Raise `InputError` if the range of motor `name` is too long for its middle to be the joint's zero.

    LeRobot keeps the lowest and highest tick of a sweep, so one across the seam comes out as nearly a turn.
    Joints that it takes to turn freely get exactly 0 to 4095, and their zero is the pose they were homed in.
    """
    span, travel = motor.span * TICK_RAD, travel_of(joint) if joint else 0.0
    whole = (motor.range_min, motor.range_max) == _WHOLE_TURN
    unswept = name.casefold().endswith("wheel" if feetech else ("wheel", "shoulder_pan"))
    if is_wrist_roll(name) or (whole and (unswept or travel > NEARLY_A_TURN_RAD)):
        return
    if span > max(_LONGEST_SWEEP_RAD, min(travel + _BEYOND_TRAVEL_RAD, _OVER_SEAM_RAD)):
        raise InputError(
            f"{path}: {name}: its range [{motor.range_min}, {motor.range_max}] is {span:.1f} rad long"
            + (f", on a joint of {travel:.1f} rad" if joint else "")
            + ". It was probably swept across the encoder's seam, so its middle is not the joint's zero. "
            "Run `lerobot-calibrate` again, starting with every joint in the middle of its travel"
        )


def travel_of(joint: Joint) -> float:
    """Radians from one end to the other, as far as the robot file tells."""
    lower, upper = joint.travel or joint.limits
    return upper - lower


def is_wrist_roll(motor: str) -> bool:
    """Whether LeRobot takes it to turn freely, so that its range says nothing about its zero."""
    return motor.casefold().endswith("wrist_roll")
