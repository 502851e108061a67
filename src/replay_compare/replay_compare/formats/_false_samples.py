"""Readings that a joint cannot have had: it leaves its path at an impossible speed, and is back at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from replay_compare.formats._wraps import shortest, wrap_steps
from replay_compare.metrics.resampling import GAP_PERIODS, Track, around, thin
from servotwin_core.units import Bools, Floats

_MOST_IN_A_ROW = 8
_LEAST_SAMPLES = 20
"""A shorter log has no path to tell a false sample from."""
_TOP_SPEED = 20.0
"""rad/s. An XL330 reaches 13 by itself, and 15 under a falling pendulum."""
_KNOCK_RAD = 0.1
"""What play and a knock may add to one sample, at any rate."""
_STANDS_OUT = 4.0
"""Times the steps nearby, so that no motion is too fast to be believed."""
_MOST_JUMPS = 0.4
"""Of the steps. With more, the joint is that fast, or its angles are not radians."""
_ANSWER_S = 0.3
"""How long after a target's step a jump may be the answer to it."""
_HUGE = 1e12
"""Garbage is clipped to this, so that its differences do not overflow."""


def false_samples(readings: Track, targets: Track) -> NDArray[np.intp]:
    """The indices of the false ones among `readings`."""
    if len(readings) < _LEAST_SAMPLES:
        return np.empty(0, np.intp)
    fresh = _fresh(readings.values)
    readings = Track(readings.time[fresh], np.clip(readings.values[fresh], -_HUGE, _HUGE))
    false = [*_leaps(readings, targets), *_zeros(readings, targets)]
    starts = np.flatnonzero(np.append(fresh, True))
    return np.array(
        [row for each in sorted({*false}) for row in range(starts[each], starts[each + 1])], np.intp
    )


def _fresh(values: Floats) -> Bools:
    """Which samples are new readings. A log that is written faster than it is read repeats each one."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    repeats = int(np.quantile(thin(lengths, 2000), 0.1)) if len(starts) >= _LEAST_SAMPLES else 1
    if not 1 < repeats <= _MOST_IN_A_ROW:
        return np.ones(len(values), bool)
    return np.asarray((np.arange(len(values)) - np.repeat(starts, lengths)) % repeats == 0)


def _zeros(readings: Track, targets: Track) -> list[int]:
    """Most drivers give exactly 0 for a failed read, so a smaller jump there and back is enough."""
    values, count = readings.values, len(readings)
    runs = np.flatnonzero(np.diff(values == 0, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] <= _MOST_IN_A_ROW]
    # The two samples on each side. At an end of the log, the other side stands in.
    before, after = runs[:, :1] - np.arange(1, 3), runs[:, 1:] + np.arange(2)
    before, after = np.where(before[:, 1:] < 0, after, before), np.where(after[:, 1:] >= count, before, after)
    (left, far_left), (right, far_right) = values[before].T, values[after].T
    motion = np.maximum(np.abs(left - far_left), np.abs(right - far_right))
    stands_out = np.minimum(np.abs(left), np.abs(right)) > _KNOCK_RAD + _STANDS_OUT * motion
    false: list[int] = []
    for first, end in runs[stands_out & (left * right > 0)].tolist():
        steps = [step for step in (first - 1, end - 1) if 0 <= step < count - 1]
        beside_a_gap = any(
            np.diff(readings.time[step : step + 2]) > GAP_PERIODS * readings.period for step in steps
        )
        if not beside_a_gap and not all(_asked_for(readings, targets, step) for step in steps):
            false += range(first, end)
    return false


def _leaps(readings: Track, targets: Track) -> list[int]:
    """The samples between an impossible jump and the one that undoes it, or an end of the log."""
    jumps = _jumps(readings)
    edges = np.concatenate([[0], np.flatnonzero(jumps) + 1, [len(readings)]])
    believed = edges[:-1][np.diff(edges) > _MOST_IN_A_ROW]
    if not jumps.any() or not len(believed):
        return []
    unasked = np.zeros_like(jumps)
    unasked[jumps] = [not _asked_for(readings, targets, step) for step in np.flatnonzero(jumps).tolist()]
    # The first sample may itself be false, so the walk goes both ways from a stretch that is too long to be.
    first, last = believed[0], len(readings) - 1
    reach = _KNOCK_RAD + _TOP_SPEED * readings.period
    later = _Walk(readings.time, readings.values, jumps, unasked, reach).false_after(first)
    back = _Walk(-readings.time[::-1], readings.values[::-1], jumps[::-1], unasked[::-1], reach)
    return [*later, *(last - each for each in back.false_after(last - first))]


def _jumps(readings: Track) -> Bools:
    """For each step from one sample to the next, whether no joint could have made it."""
    values, size = readings.values, np.abs(np.diff(readings.values))
    jumps = np.zeros(len(size), bool)
    wraps = wrap_steps(readings)
    size[wraps] = np.abs(shortest(values[wraps + 1] - values[wraps]))

    seconds = np.maximum(np.diff(readings.time), readings.period)
    fast = np.flatnonzero(size > _KNOCK_RAD + _TOP_SPEED * seconds)
    if len(fast) > _MOST_JUMPS * len(size):
        return jumps
    jumps[fast] = size[fast] > _STANDS_OUT * np.median(around(size, fast, 2 * _MOST_IN_A_ROW), axis=1)
    return jumps


def _asked_for(readings: Track, targets: Track, step: int) -> bool:
    """Whether the target has just made the same jump, which an ideal joint follows at once."""
    time, jump = readings.time[step + 1], readings.values[step + 1] - readings.values[step]
    first, end = np.searchsorted(targets.time, (time - _ANSWER_S, time), "right")
    return bool(np.any(np.abs(np.diff(targets.values[max(first - 1, 0) : end]) - jump) < abs(jump) / 4))


@dataclass(frozen=True)
class _Walk:
    """Along one joint's readings, from a sample that is believed."""

    time: Floats
    values: Floats
    jumps: Bools
    unasked: Bools
    reach: float
    """rad that the joint can move in one period."""

    def false_after(self, start: int) -> list[int]:
        false: list[int] = []
        believed = start
        for good in np.flatnonzero(self.jumps).tolist():
            if good >= believed and (back := self._return(good)) and self.unasked[good:back].any():
                false += range(good + 1, back)
                believed = back
        return false

    def _return(self, good: int) -> int | None:
        """The sample at which the joint is back on the path that it left after `good`; or the log's end."""
        time, values, count = self.time, self.values, len(self.values)
        speed = 0.0
        if good and not self.jumps[good - 1]:
            speed = shortest(values[good] - values[good - 1]) / (time[good] - time[good - 1])
        found = []
        for back in range(good + 2, min(good + _MOST_IN_A_ROW + 2, count)):
            if not self.jumps[back - 1]:
                continue
            moved = values[back] - values[good]
            moved = abs(shortest(moved) if abs(moved) < 2 * np.pi + self.reach else moved)
            away = np.abs(values[good + 1 : back, None] - values[[good, back]]).min()
            if moved < min(self.reach, away / 2) + 1.5 * abs(speed) * (time[back] - time[good]):
                found.append((moved / away if away else np.inf, back))
        if found and min(found)[0] < np.inf:
            return next(back for share, back in found if share <= min(found)[0] + 0.25)
        return count if count - good - 1 <= _MOST_IN_A_ROW else None
