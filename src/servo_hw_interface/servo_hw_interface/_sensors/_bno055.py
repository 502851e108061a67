"""Open Duck's BNO055, through Adafruit's library. The chip works out its own orientation."""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from servo_hw_interface._sensors._device import NoSample, library, unit
from servotwin_core.units import Floats

# A Raspberry Pi mishandles this chip's clock stretching, which can flip a byte's top bit. In a high byte
# that is 2048 deg/s or 328 m/s^2, and so lands beyond these.
_FASTEST = math.radians(1000)  # rad/s
_HARDEST = 160.0  # m/s^2


def _library(module: str) -> Any:
    return library(module, "imu.device `bno055`", "adafruit-circuitpython-bno055 adafruit-extended-bus")


class Bno055:
    """`read` gives orientation (w, x, y, z), gyro (rad/s) and acceleration (m/s^2)."""

    period_s = 0.01  # the rate of its fusion

    def __init__(self, i2c_bus: int) -> None:
        driver = _library("adafruit_bno055")
        self._i2c = _library("adafruit_extended_bus").ExtendedI2C(i2c_bus, frequency=None)  # Linux sets it.
        with ExitStack() as opened:
            opened.callback(self.close)
            self._chip = driver.BNO055_I2C(self._i2c)
            self._chip.mode = driver.IMUPLUS_MODE  # No magnetometer, which the motors would disturb.
            opened.pop_all()

    def read(self) -> Floats:
        orientation, gyro, acceleration = self._chip.quaternion, self._chip.gyro, self._chip.acceleration
        if None in (*orientation, *gyro, *acceleration):
            raise NoSample("the chip has left its fusion mode, as after a loss of power")
        if max(map(abs, gyro)) > _FASTEST or max(map(abs, acceleration)) > _HARDEST:
            raise NoSample("an impossible rate or acceleration")
        return np.array([*unit(orientation), *gyro, *acceleration])

    def close(self) -> None:
        self._i2c.deinit()
