"""A LeRobot calibration as the robot file's signs, offsets and limits."""

from pathlib import Path
from typing import Any

from servo_hw_interface.angles import LAST_TICK
from servo_hw_interface.bench import Person, connect
from servo_hw_interface.calibration.robot_file import RobotFile, applied_homing, limits_within, offset_for
from servotwin_core.errors import InputError, ServotwinError, unknown
from servotwin_core.lerobot_calibration import (
    NEARLY_A_TURN_RAD,
    MotorCalibration,
    check_range,
    is_gripper,
    is_wrist_roll,
    load_calibration,
    travel_of,
)
from servotwin_core.robot import Robot
from servotwin_core.sections.joint import Joint
from servotwin_core.units import TICK_RAD

_SHORT_RAD = 1.0
"""A sweep that falls this short of a joint's travel was not finished. Real ones are within 0.3 rad."""
_SHORT_AT_SEAM_RAD = 0.3
"""The same for one that ends at the encoder's seam, which may have cut it off."""


def import_lerobot(file: RobotFile, path: Path, names: list[str], port: str | None, person: Person) -> None:
    """Save the joints `names` as the LeRobot calibration at `path` has them.

    With a `port`, the servos must hold the homing offsets that it was made with.
    """
    robot = file.robot
    motors = _by_joint(robot, path, names)
    changes = {name: _convert(robot.joints[name], *motors[name], path) for name in names}
    if port is not None:
        _check_servos(robot, port, {name: motors[name][1] for name in names}, path)
    file.save(changes)
    for name, change in changes.items():
        old = robot.joints[name]
        told = (
            f"{name}: sign {old.sign} -> {change['sign']}, offset {old.offset:g} -> {change['offset']:g} rad"
        )
        narrowed = f", limits {list(old.limits)} -> {list(change['limits'])}"
        person.tell(told + (narrowed if change["limits"] != old.limits else ""))
    person.tell(f"Saved in {file.path}")
    if port is None:
        person.tell("A run checks that the servos hold that file's homing offsets; --port checks it now.")


def _by_joint(robot: Robot, path: Path, names: list[str]) -> dict[str, tuple[str, MotorCalibration]]:
    motors: dict[str, tuple[str, MotorCalibration]] = {}
    for motor, calibration in load_calibration(path).items():
        if (name := robot.find(motor)) is None:
            raise InputError(f"{path}: not of {robot.name}: {unknown('joint', motor, robot.names)}")
        if name in motors:
            raise InputError(f"{path}: {name} is given twice, as {motors[name][0]!r} and {motor!r}")
        motors[name] = motor, calibration
    if missing := [name for name in names if name not in motors]:
        raise InputError(f"{path}: has no {', '.join(missing)}. --joint imports single joints")
    return motors


def _convert(joint: Joint, motor: str, calibration: MotorCalibration, path: Path) -> dict[str, Any]:
    where, feetech = f"{path}: {motor}", joint.servo_type.protocol == "feetech"
    if calibration.id != joint.id:
        raise InputError(f"{where}: has id {calibration.id}, but {joint.id} in the robot file")
    ends = calibration.range_min, calibration.range_max
    if ends[0] < 0 or ends[1] > LAST_TICK:
        raise InputError(f"{where}: its range {list(ends)} crosses the encoder's seam; calibrate it again")
    check_range(path, motor, calibration, joint, feetech)
    sign = -1 if calibration.drive_mode and feetech else 1
    if is_gripper(motor):
        offset = offset_for(ends[sign < 0], joint.limits[0], sign)
    else:
        if not is_wrist_roll(motor):
            _check_swept(joint, calibration, where)
        offset = offset_for(calibration.middle, 0.0, sign)
    limits = limits_within(joint.limits, ends, sign, offset)
    if not limits[0] <= joint.home <= limits[1]:
        raise InputError(f"{where}: its range {list(ends)} misses its home; was it swept from end to end?")
    return {
        "sign": sign,
        "offset": offset,
        "limits": limits,
        "homing_offset": applied_homing(joint, calibration.homing_offset),
    }


def _check_swept(joint: Joint, calibration: MotorCalibration, where: str) -> None:
    ends = [calibration.range_min, calibration.range_max]
    span, travel = calibration.span * TICK_RAD, travel_of(joint)
    at_seam = ends[0] == 0 or ends[1] == LAST_TICK
    if travel < NEARLY_A_TURN_RAD and travel - span > (_SHORT_AT_SEAM_RAD if at_seam else _SHORT_RAD):
        raise InputError(
            f"{where}: its range {ends} is {span:.1f} rad long, on a joint of {travel:.1f} rad, so its "
            "middle may not be the joint's zero. Run `lerobot-calibrate` again, starting in the middle and "
            "sweeping from end to end. If the joint really stops there, first narrow its limits"
        )


def _check_servos(robot: Robot, port: str, motors: dict[str, MotorCalibration], path: Path) -> None:
    held = {}
    for name, motor in motors.items():
        with connect(robot, port, joint=name) as servos:
            held[name] = servos.read_one(motor.id, "homing_offset")
    wrong = [
        f"{name}: its servo holds homing offset {held[name]}, not {motor.homing_offset}"
        for name, motor in motors.items()
        if held[name] != motor.homing_offset
    ]
    if wrong:
        advice = f"{path} is another arm's or out of date, so nothing was imported"
        raise ServotwinError("\n".join([*wrong, advice]))
