"""Whether the IMU and the foot switches answer, and whether the IMU's mounting is plausible."""

import math
from contextlib import closing

import numpy as np

from servo_hw_interface._bus import Bus
from servo_hw_interface._sensors import open_sensors
from servo_hw_interface.doctor._report import Finding, Report
from servotwin_core import rotation
from servotwin_core.errors import ServotwinError
from servotwin_core.robot import Robot
from servotwin_core.units import Floats

_MOST_TILT_RAD = math.radians(30)


def check_sensors(robot: Robot, bus: Bus, report: Report) -> None:
    try:
        with closing(open_sensors(robot, bus, report.backend == "emulated")) as sensors:
            sensors.require()
            imu, feet = sensors.read()
    except ServotwinError as error:
        fix = "check its wiring and power, and `imu` and `feet` in the robot file"
        report.findings.append(Finding("fail", "sensors", None, str(error), fix))
        return
    told = []
    if robot.imu and imu is None:
        told.append("The IMU comes from a topic, and was not checked.")
    elif robot.imu and imu and np.isfinite(imu.orientation).all():
        tilt = _tilt(imu.orientation, np.array(robot.imu.mounting))
        told.append(f"The IMU answers: the trunk is {math.degrees(tilt):.0f} degrees from upright.")
        if tilt > _MOST_TILT_RAD:
            fix = "none if the robot is lying down; if it is upright, correct imu.mounting"
            report.findings.append(Finding("warn", "imu", None, "the IMU says that it is not upright", fix))
    elif robot.imu:
        told.append("The IMU answers.")
    if feet is not None:
        down = [name for name, contact in zip(robot.feet, feet, strict=True) if contact > 0]
        told.append(f"Feet on the ground: {', '.join(down) or 'none'}.")
    report.sensors = " ".join(told) or None


def _tilt(sensor_in_world: Floats, sensor_in_trunk: Floats) -> float:
    """The angle between the world's down and the trunk's, both in the sensor's axes."""
    world, trunk = np.array(rotation.down(sensor_in_world)), np.array(rotation.down(sensor_in_trunk))
    return math.atan2(np.linalg.norm(np.cross(world, trunk)), world @ trunk)
