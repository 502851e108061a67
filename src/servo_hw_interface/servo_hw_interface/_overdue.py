"""Neither protocol numbers its packets, so a late reply could pass for the answer to the next request.

A request therefore never asks a servo for as many bytes as a reply that it still owes would bring.
"""

import math
from collections.abc import Collection, Iterable

_MOST_PADDING = 64  # bytes; a control loop gives a servo up within 50 unanswered requests


class Overdue:
    """The replies that may still come."""

    def __init__(self) -> None:
        self._owed: dict[int, dict[int, float]] = {}
        """For each id, when it was last asked in vain for each number of bytes."""

    def sizes(self, ids: Collection[int]) -> dict[int, float]:
        """The sizes that a late reply of these servos may have, each with the time of its latest request."""
        asked: dict[int, float] = {}
        for servo_id in self._owed.keys() & ids:
            for size, time in self._owed[servo_id].items():
                asked[size] = max(time, asked.get(size, -math.inf))
        return asked

    def record(self, size: int, now: float, answered: bool, silent: Iterable[int]) -> None:
        """Of a request for `size` bytes that ended at `now` seconds. `answered` is by any servo."""
        if answered:  # A line keeps the order of its bytes, so the replies to older requests are over.
            self._owed.clear()
        for servo_id in silent:
            self._owed.setdefault(servo_id, {})[size] = now


def free_size(needed: int, owed: dict[int, float]) -> int:
    """The smallest size from `needed` up that is not owed, or else the one that has been owed longest."""
    if needed not in owed:
        return needed
    return min(range(needed, needed + _MOST_PADDING + 1), key=lambda size: owed.get(size, -math.inf))
