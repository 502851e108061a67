"""The clock offset of stepwise targets: the same changes, found in both logs."""

from collections.abc import Sequence

import numpy as np

from replay_compare.metrics.curve_offset import Offset
from replay_compare.metrics.resampling import DROP_PERIODS
from replay_compare.metrics.targets import Pair, Targets
from servotwin_core.units import TICK_RAD, Floats

_REACH_S = 0.1
"""How far from the guess a change is looked for: a coarse grid's step, plus a stall."""
_SAME_SHARE = 0.02
"""Of a change's size: values this close are one command, rounded differently."""


def _found(ours: Targets, theirs: Targets, shift: float) -> tuple[Floats, int]:
    """Rows of their stamp minus ours, the interval before ours and theirs, and size; and the number sought."""
    time = ours.time[ours.edges] + shift
    inside = (time > theirs.time[0]) & (time <= theirs.time[-1])
    edges, time = ours.edges[inside], time[inside]
    size = ours.values[edges] - ours.values[edges - 1]
    nearest = np.searchsorted(theirs.changes, theirs.before(time))
    near = theirs.changes[np.clip(nearest + np.arange(-4, 6)[:, None], 0, len(theirs.changes) - 1)]
    same = np.abs(theirs.values[near] - ours.values[edges]) <= np.minimum(_SAME_SHARE * abs(size), TICK_RAD)
    same &= (theirs.values[near] - theirs.values[near - 1]) / size > 0.2
    distance = np.where(same, np.abs(theirs.time[near] - time), np.inf)
    match = near[distance.argmin(axis=0), np.arange(len(edges))]
    rows = [
        theirs.time[match] - ours.time[edges],
        ours.time[edges] - ours.time[edges - 1],
        theirs.time[match] - theirs.time[match - 1],
        size,
    ]
    return np.array(rows)[:, distance.min(axis=0) < _REACH_S + ours.period + theirs.period], len(edges)


def _agreed(low: Floats, high: Floats) -> tuple[float, float]:
    """The middle and half-width of the range that lies least outside the intervals: their common part."""
    ends = np.sort(np.concatenate([low, high]))
    first, last = ends[len(low) - 1 : len(low) + 1]
    return float(first + last) / 2, float(last - first) / 2


def edge_offset(pairs: Sequence[Pair], guess: float, *, stamped_when_sent: bool) -> Offset | None:
    """Refine `guess`, or return None if the logs do not hold the same commands.

    A change happened at its stamp if the log is the sender's, and otherwise at some time since the
    sample before. Stamps are believed as far as the two logs agree with that.
    """
    flip = not pairs[0][0].stepwise
    sign = -1 if flip else 1
    pairs = [(real, sim) for sim, real in pairs] if flip else pairs
    found = [_found(ours, theirs, sign * guess) for ours, theirs in pairs]
    apart, our_wait, their_wait, size = np.hstack([rows for rows, _ in found])
    if len(apart) <= 0.4 * sum(sought for _, sought in found):
        return None
    ours, theirs = pairs[0]
    longest = max(ours.period, theirs.period) if theirs.stepwise else ours.period
    prompt = (our_wait < DROP_PERIODS * ours.period) & (their_wait < DROP_PERIODS * theirs.period)
    same_rate = abs(ours.period - theirs.period) < 0.1 * longest
    seconds, doubt = _agreed(apart - their_wait * theirs.stepwise, apart + our_wait)

    if stamped_when_sent or (prompt.any() and np.ptp(np.quantile(apart[prompt], [0.05, 0.95])) < longest / 2):
        believed = prompt | stamped_when_sent
        mean = float(np.average(apart[believed], weights=size[believed] ** 2))
        jitter = float(2 * apart[believed].std() / np.sqrt(len(np.unique(apart[believed]))))
        unseen = 0.0 if stamped_when_sent or (same_rate and prompt.all()) else abs(mean - seconds) + doubt
        return Offset(sign * mean, max(jitter, unseen))
    if theirs.stepwise:
        for low, high in ((apart - their_wait, apart), (apart, apart + our_wait)):
            if 0 <= high.min() - low.max() < longest / 5:
                exact, _ = _agreed(low, high)
                return Offset(sign * exact, abs(exact - seconds) + doubt)
    return Offset(sign * seconds, max(doubt, float(apart.std() / np.sqrt(len(apart)))))
