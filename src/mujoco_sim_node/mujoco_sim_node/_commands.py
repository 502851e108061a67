"""The targets on their way to the servos, in order of sending."""

import numpy as np
from numpy.typing import NDArray

from servotwin_core.units import Floats

_SPARE = 64


class Commands:
    """Servos differ in delay, so each has a cursor: the first command that has not reached it."""

    def __init__(self, cursors: NDArray[np.int64]) -> None:
        self._cursors = cursors
        self.clear()

    def clear(self) -> None:
        self.replace(np.empty(0), np.empty((0, len(self._cursors))))

    def replace(self, sent: Floats, targets: Floats) -> None:
        """Start again with a row of `targets` for each of the rising times `sent`."""
        self._count = len(sent)
        room = self._count + max(_SPARE, self._count // 4)
        self.sent = np.full(room, np.inf)
        """Infinite after the last command."""
        self.goals = np.empty((len(self._cursors), room))
        self.sent[: self._count] = sent
        self.goals[:, : self._count] = targets.T
        self._cursors[:] = 0

    def add(self, at: float, targets: Floats) -> None:
        if self._count == len(self.sent):
            self._forget_delivered()
        place = end = self._count
        if end and at < self.sent[end - 1]:
            # Nothing can go before a command that a servo has already had.
            place = max(int(np.searchsorted(self.sent, at, side="right")), int(self._cursors.max()))
            at = max(at, self.sent[place - 1]) if place else at
            self.sent[place + 1 : end + 1] = self.sent[place:end]
            self.goals[:, place + 1 : end + 1] = self.goals[:, place:end]
        self.sent[place] = at
        self.goals[:, place] = targets
        self._count += 1

    def _forget_delivered(self) -> None:
        delivered = self._cursors.min()
        cursors = self._cursors - delivered
        self.replace(self.sent[delivered:], self.goals[:, delivered:].T)
        self._cursors[:] = cursors
