"""The servos' own guard against a host that has died. Only the XL330 has one."""

import math
from collections.abc import Iterable
from contextlib import suppress

from servo_hw_interface.bus import BusError
from servo_hw_interface.sampler import Track
from servo_hw_interface.servos import Servos
from servotwin_core.backend import Level, Status

_REGISTER = "bus_watchdog"
_UNIT_S = 0.02
_MOST = 127
_LEAST_PERIODS = 3
_LEAST_S = 0.2  # longer than the wait for a lost reply


class Watchdog:
    """When it expires, a servo stops where it is and refuses goals until it is cleared."""

    def __init__(self, servos: Servos) -> None:
        self._servos = servos
        robot = servos.robot
        # No sooner than the safety gate holds, so that the gate ramps out of every expiry.
        timeout_s = max(robot.safety.command_timeout_s, _LEAST_PERIODS * robot.period, _LEAST_S)
        self._counts = math.ceil(min(timeout_s / _UNIT_S, _MOST))
        self._armed = False
        self._expiries = 0

    def arm(self) -> None:
        if _REGISTER in self._servos.family.registers:
            self._armed = True
            self._servos.require(_REGISTER, dict.fromkeys(self._servos.ids, self._counts))

    def revive(self, tracks: Iterable[Track]) -> None:
        """After a stall of this process. The next read shows whether it worked."""
        if not self._armed:
            return
        if ids := [each.id for each in tracks if each.reply and each.reply.values[_REGISTER] != self._counts]:
            self._expiries += 1
            for counts in (0, self._counts):
                self._servos.send(_REGISTER, dict.fromkeys(ids, counts))

    def disarm(self) -> None:
        """Lets a holding servo reach its goal, and the next program send one. Failing to is harmless."""
        if self._armed:
            self._armed = False
            with suppress(BusError):
                self._servos.set(_REGISTER, dict.fromkeys(self._servos.ids, 0))

    def health(self) -> list[Status]:
        if not self._expiries:
            return []
        message = f"the servos stopped themselves: the bus was idle for {self._counts * _UNIT_S:g} s"
        return [Status("watchdog", Level.WARN, message, {"expiries": str(self._expiries)})]
