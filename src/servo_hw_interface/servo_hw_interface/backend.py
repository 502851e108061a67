"""A bus of servos as a `Backend`. See docs/hardware.md."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from servo_hw_interface.angles import Angles
from servo_hw_interface.bus import Bus, is_pseudo_terminal
from servo_hw_interface.drive import Drive
from servo_hw_interface.health import health
from servo_hw_interface.prepare import Prepared, prepare
from servo_hw_interface.sampler import Sampler
from servo_hw_interface.servos import Servos
from servo_hw_interface.wiring import checked_family
from servotwin_core.backend import Level, Reading, Status
from servotwin_core.errors import ServotwinError
from servotwin_core.log import Origin
from servotwin_core.robot import Robot
from servotwin_core.units import Floats

# How long the line may be silent. Both are well above an FTDI adapter's 16 ms latency timer, and leave
# room for a busy machine; the first is what one lost reply costs the control loop.
_CYCLE_TIMEOUT_S = 0.05
_SETUP_TIMEOUT_S = 0.15

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Link:
    servos: Servos
    prepared: Prepared
    sampler: Sampler
    drive: Drive


class HardwareBackend:
    """Call it from one thread at a time."""

    def __init__(self, robot: Robot, port: str) -> None:
        self._robot = robot
        self._port = port
        # Decided once: a link to a pseudo-terminal no longer resolves after the emulator has gone.
        self._origin: Origin | None = None
        self._link: _Link | None = None
        self._stop_failure: str | None = None

    @property
    def origin(self) -> Origin:
        return self._origin or ("emulated" if is_pseudo_terminal(self._port) else "real")

    def now(self) -> float:
        return time.monotonic()

    def configure(self) -> None:
        self.close()
        family = checked_family(self._robot)
        angles = Angles(self._robot)
        bus = Bus(self._port, self._robot.bus.baud_rate, family.controller, _SETUP_TIMEOUT_S)
        self._origin = self.origin
        servos = Servos(self._robot, family, bus)
        try:
            prepared = prepare(servos, angles)
        except BaseException:
            bus.close()
            raise
        self._link = _Link(servos, prepared, Sampler(servos, angles), Drive(servos, angles, prepared))
        for servo_id, warnings in zip(servos.ids, prepared.warnings, strict=True):
            for warning in warnings:
                _log.warning("%s: %s", servos.label(servo_id), warning)

    def activate(self) -> Reading:
        link = self._open()
        reading = link.drive.start(link.sampler.read_complete)
        link.servos.bus.set_timeout(_CYCLE_TIMEOUT_S)
        self._stop_failure = None
        return reading

    def read(self) -> Reading:
        return self._open().sampler.read()

    def write(self, targets: Floats) -> float:
        self._open().drive.move(targets)
        return self.now()

    def deactivate(self, relax: bool | None = None) -> None:
        """Never raises: a servo that cannot be relaxed is logged, and shown by `health`."""
        if self._link is None:
            return
        self._link.servos.bus.set_timeout(_SETUP_TIMEOUT_S)
        try:
            self._link.drive.stop(self._robot.safety.on_stop == "relax" if relax is None else relax)
        except ServotwinError as error:
            self._stop_failure = f"torque may still be on, so cut the power: {error}"
            _log.error("%s", self._stop_failure)

    def close(self) -> None:
        """Free the port, after `deactivate` if that is still to do."""
        if self._link is None:
            return
        if self._stop_failure is None:
            self.deactivate()
        self._link.servos.bus.close()
        self._link = None

    def describe(self) -> dict[str, Any]:
        registers = self._link.prepared.registers if self._link else []
        return {
            "port": self._port,
            "baud_rate": self._robot.bus.baud_rate,
            "registers": {name: dict(row) for name, row in zip(self._robot.names, registers, strict=False)},
        }

    def health(self) -> list[Status]:
        rows = [Status("torque", Level.ERROR, self._stop_failure)] if self._stop_failure else []
        if self._link is None:
            return rows
        return rows + health(self._link.servos, self._link.sampler, self._link.prepared)

    def _open(self) -> _Link:
        if self._link is None:
            raise ServotwinError(f"{self._port} is not open: configure comes first")
        return self._link
