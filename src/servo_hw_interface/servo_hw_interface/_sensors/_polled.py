"""An I2C chip, read on a thread of its own so that the control loop never waits for it."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from servo_hw_interface._sensors._device import IMU, NoSample
from servotwin_core.errors import InputError
from servotwin_core.sensor_spec import Imu
from servotwin_core.units import Floats

_OLDEST_S = 0.05
"""Five of either chip's samples, and within the 60 ms of IMU delay that Microban's policy is trained on."""
_JOIN_S = 1.0


class _Chip(Protocol):
    period_s: float

    def read(self) -> Floats: ...

    def close(self) -> None: ...


class Polled:
    """A `Device` that gives the chip's newest sample. The thread closes the chip."""

    name = "imu"
    columns = IMU

    def __init__(self, imu: Imu, open_chip: Callable[[int], _Chip]) -> None:
        self.advice = f"Check the wiring and imu.i2c_bus; `i2cdetect -y {imu.i2c_bus}` lists what answers"
        try:
            self._chip = open_chip(imu.i2c_bus)
        except PermissionError:
            raise InputError(
                f"/dev/i2c-{imu.i2c_bus}: not permitted. Run `sudo usermod -aG i2c $USER`, then log in again"
            ) from None
        except (OSError, ValueError, RuntimeError, NoSample) as error:
            raise InputError(
                f"no {imu.device} on /dev/i2c-{imu.i2c_bus} ({error}). Is I2C enabled? {self.advice}"
            ) from None
        self._latest: tuple[float, Floats] | None = None
        self._trouble: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._poll, name=imu.device, daemon=True)
        self._thread.start()

    def read(self) -> Floats:
        if self._latest is None:
            raise NoSample(self._trouble or "no sample yet")
        stamp, row = self._latest
        if time.monotonic() - stamp > _OLDEST_S:
            raise NoSample(self._trouble or f"I2C is slow: no sample in the last {_OLDEST_S * 1000:g} ms")
        return row

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_JOIN_S)

    def _poll(self) -> None:
        rest = 0.0
        while not self._stop.wait(rest):
            start = time.monotonic()
            try:
                self._latest, self._trouble = (start, self._chip.read()), None
            except NoSample as error:
                self._trouble = str(error)
            except Exception as error:  # Whatever the library raises, the reason must reach `diagnostics`.
                self._trouble = f"a failed I2C read ({error})"
            rest = max(0.0, start + self._chip.period_s - time.monotonic())
        self._chip.close()
