"""The targets on their way to the servos, in order of sending."""

import math

import numpy as np
from numpy.typing import NDArray

from mujoco_sim_node.law import Records
from servotwin_core.units import Floats

_SPARE = 256


class Commands:
    """Servos differ in delay, so each has a cursor: the first command that has not reached it."""

    def __init__(self, world: Records, cursors: NDArray[np.int64]) -> None:
        """Keeps the addresses `sent` and `goals` of the loop's `world` up to date."""
        self._world, self._cursors = world, cursors
        self.clear()

    def clear(self) -> None:
        self.replace(np.empty(0), np.empty((0, len(self._cursors))))

    def replace(self, sent: Floats, targets: Floats) -> None:
        """Start again with a row of `targets` for each of the rising times `sent`."""
        self._count = len(sent)
        self._latest = float(sent[-1]) if len(sent) else -math.inf
        self._room = self._count + max(_SPARE, self._count // 4)
        # The loop stops at an infinite time, so there is always one at the end.
        self._sent, self._goals = np.full(self._room + 1, np.inf), np.empty((self._room, len(self._cursors)))
        self._world["sent"], self._world["goals"] = self._sent.ctypes.data, self._goals.ctypes.data
        self._cursors[:] = 0
        self._goals[: self._count] = targets
        self._sent[: self._count] = sent

    def add(self, at: float, targets: Floats) -> None:
        if self._count == self._room:
            self._forget_delivered()
        place = end = self._count
        if at < self._latest:
            # Nothing can go before a command that a servo has already had.
            place = max(int(np.searchsorted(self._sent, at, side="right")), int(self._cursors.max()))
            at = max(at, self._sent[place - 1]) if place else at
            self._sent[place + 1 : end + 1] = self._sent[place:end]
            self._goals[place + 1 : end + 1] = self._goals[place:end]
        else:
            self._latest = at
        self._goals[place] = targets
        self._sent[place] = at
        self._count += 1

    def _forget_delivered(self) -> None:
        delivered = self._cursors.min()
        cursors = self._cursors - delivered
        self.replace(self._sent[delivered : self._count], self._goals[delivered:])
        self._cursors[:] = cursors
