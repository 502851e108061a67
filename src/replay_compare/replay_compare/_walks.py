"""What a sweep's runs of a policy have in common with those of a diagnosis."""

import numpy as np

from replay_compare.closed_loop import Tick
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.units import Floats

SETTLE_S = 1.0
"""The start of a run, which is not measured."""
START_SPREAD_RAD = 0.02
"""How far from the policy's pose a joint may start."""
_FASTEST = 20
"""m/s or rad/s. A command beyond it is in some other unit."""


def check_command(command: tuple[float, float, float]) -> None:
    if not all(abs(each) <= _FASTEST for each in command):
        raise InputError(f"--command is in m/s and rad/s, at most {_FASTEST} each; got {command}")


def imu_series(times: Floats, ticks: list[Tick]) -> Series | None:
    """Orientation (4), gyro (3) and acceleration (3). None if the robot has no IMU."""
    parts = [(imu.orientation, imu.gyro, imu.acceleration) for tick in ticks if (imu := tick.reading.imu)]
    return Series(times, np.hstack([np.array(each) for each in zip(*parts, strict=True)])) if parts else None
