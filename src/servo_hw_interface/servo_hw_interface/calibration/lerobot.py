"""A LeRobot calibration as the robot file's signs, offsets and limits."""

from pathlib import Path
from typing import Any

from servo_hw_interface._angles import LAST_TICK
from servo_hw_interface.bench import Person, connect, read_one
from servo_hw_interface.calibration._zero import limits_within, offset_for
from servo_hw_interface.calibration.robot_file import RobotFile
from servotwin_core.errors import InputError, ServotwinError, unknown
from servotwin_core.families import TRAITS
from servotwin_core.lerobot_calibration import MotorCalibration, load_calibration
from servotwin_core.robot import Joint, Robot

_GRIPPER = "gripper"
"""The motor that LeRobot's arms count from 0 (closed) to 100. The others' 0 is at mid-range."""


def import_lerobot(file: RobotFile, path: Path, names: list[str], port: str | None, person: Person) -> None:
    """Save the joints `names` as the LeRobot calibration at `path` has them.

    With a `port`, the servos must hold the homing offsets that it was made with.
    """
    robot = file.robot
    motors = _by_joint(robot, path, names)
    changes = {name: _convert(robot.joints[name], *motors[name], f"{path}: {name}") for name in names}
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
        person.tell("This holds while the servos keep that file's homing offsets; --port checks them.")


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


def _convert(joint: Joint, motor: str, calibration: MotorCalibration, where: str) -> dict[str, Any]:
    if calibration.id != joint.id:
        raise InputError(f"{where}: has id {calibration.id}, but {joint.id} in the robot file")
    ends = calibration.range_min, calibration.range_max
    if ends[0] < 0 or ends[1] > LAST_TICK:
        raise InputError(f"{where}: its range {list(ends)} crosses the encoder's seam; calibrate it again")
    sign = -1 if calibration.drive_mode and TRAITS[joint.servo].protocol == "feetech" else 1
    if motor.casefold() == _GRIPPER:
        offset = offset_for(ends[sign < 0], joint.limits[0], sign)
    else:
        offset = offset_for(calibration.middle, 0.0, sign)
    limits = limits_within(joint.limits, ends, sign, offset)
    if not limits[0] <= joint.home <= limits[1]:
        raise InputError(f"{where}: its range {list(ends)} misses its home; was it swept from end to end?")
    return {"sign": sign, "offset": offset, "limits": limits}


def _check_servos(robot: Robot, port: str, motors: dict[str, MotorCalibration], path: Path) -> None:
    with connect(robot, port) as servos:
        held = {name: read_one(servos, motor.id, "homing_offset") for name, motor in motors.items()}
    wrong = [
        f"{name}: its servo holds homing offset {held[name]}, not {motor.homing_offset}"
        for name, motor in motors.items()
        if held[name] != motor.homing_offset
    ]
    if wrong:
        advice = f"{path} is another arm's or out of date, so nothing was imported"
        raise ServotwinError("\n".join([*wrong, advice]))
