"""One sync read a cycle, and the record of how those went."""

import math
import time
from collections import Counter
from statistics import median

import numpy as np

from servo_hw_interface.angles import Angles
from servo_hw_interface.bus import BusError
from servo_hw_interface.servos import Servos
from servotwin_core.backend import Reading
from servotwin_core.errors import ServotwinError

_VOLTAGE_UNIT = 0.1  # V, in both families
# A fault is lasting once it is past both. The count keeps one stall of this process from ending a run.
_LASTING_S = 1.0
_LASTING_READS = 5


class Sampler:
    def __init__(self, servos: Servos, angles: Angles) -> None:
        self._servos = servos
        self._angles = angles
        self._block = servos.block("position", "velocity", "voltage")
        self._failures = 0
        self._failing_since = 0.0
        self.reads = 0
        self.missed: Counter[int | None] = Counter()
        """Failed reads, by the id that was to blame."""
        self.error: BusError | None = None
        """Why the latest read failed."""
        self.lasting = False
        self.statuses = [0] * len(servos.ids)
        """The status byte of each servo's latest reply."""

    def read(self) -> Reading:
        self.reads += 1
        start = time.monotonic()
        try:
            replies = self._servos.bus.read(self._servos.ids, self._block)
        except BusError as error:
            self._fail(error, start)
            nothing = np.full(len(self._servos.ids), np.nan)
            return Reading(start, nothing, nothing.copy(), math.nan)
        # The servos sample in turn as they answer, so the middle of the exchange is nearest to all.
        stamp = (start + time.monotonic()) / 2
        self.error, self._failures, self.lasting = None, 0, False
        self.statuses = [reply.status for reply in replies]
        counts = np.array([reply.values["velocity"] for reply in replies], dtype=float)
        return Reading(
            stamp,
            self._angles.position([reply.values["position"] for reply in replies]),
            self._angles.velocity(counts * self._servos.family.velocity_unit),
            median(reply.values["voltage"] for reply in replies) * _VOLTAGE_UNIT,
        )

    def read_complete(self) -> Reading:
        """Read until every joint is measured, or the fault has proved lasting."""
        while True:
            reading = self.read()
            if self.error is None:
                return reading

    def _fail(self, error: BusError, start: float) -> None:
        if self.error is None:
            self._failing_since = start
        self.error = error
        self._failures += 1
        self.missed[error.servo_id] += 1
        elapsed = time.monotonic() - self._failing_since
        self.lasting = self._failures >= _LASTING_READS and elapsed >= _LASTING_S
        if self.lasting:
            cause = self._servos.explain(error)
            raise ServotwinError(f"{cause}, and no reading for {elapsed:.1f} s. Check the power and cables")
