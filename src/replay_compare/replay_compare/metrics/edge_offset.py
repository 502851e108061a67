"""The clock offset of stepwise targets: the same changes, found in both logs.

A change happened at its stamp if the log is the sender's, and otherwise at some time since the sample
before. Stamps are believed as far as the two logs agree with that.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from replay_compare.metrics.curve_offset import Offset
from replay_compare.metrics.resampling import DROP_PERIODS, thin
from replay_compare.metrics.targets import Pair, Targets
from servotwin_core.units import TICK_RAD, Floats

_REACH_S = 0.1
"""How far from the guess a change is looked for: a coarse grid's step, plus a stall."""
_SAME_SHARE = 0.02
"""Of a change's size: values this close are one command, rounded differently."""
_BEAT_S = 4e-4
"""How well a log's beat can be found from a dozen jittered stamps."""
_STRAY = 1e-3
"""The chance that a change is stamped outside the interval in which it happened."""


def edge_offset(pairs: Sequence[Pair], guess: float, *, stamped_when_sent: bool) -> Offset | None:
    """Refine `guess`, or return None if the logs do not hold the same commands."""
    sign = 1 if pairs[0][0].stepwise else -1
    pairs = [pair if sign > 0 else (pair[1], pair[0]) for pair in pairs]
    found = [_found(ours, theirs, sign * guess) for ours, theirs in pairs]
    rows = np.hstack([rows for rows, _ in found])
    if rows.shape[1] <= 0.4 * sum(sought for _, sought in found):
        return None
    # Joints that change in the same message are one piece of evidence.
    _, once = np.unique(rows[0], return_index=True)
    _, apart, steady, our_wait, their_wait, size = rows[:, once]
    if stamped_when_sent:
        mean = np.average(apart, weights=size**2)
        return Offset(sign * float(mean), float(2 * apart.std() / np.sqrt(len(apart))))

    ours, theirs = pairs[0]
    if theirs.stepwise:
        seconds, doubt = _likeliest(apart, steady, our_wait, their_wait, ours.period, theirs.period)
    else:
        seconds, doubt = _common(apart, apart + our_wait)
    steady = steady[(our_wait < DROP_PERIODS * ours.period) & (their_wait < DROP_PERIODS * theirs.period)]
    if len(steady) and np.ptp(np.quantile(steady, [0.05, 0.95])) < 0.45 * min(ours.period, theirs.period):
        mean = float(steady.mean())
        same_rate = abs(ours.period - theirs.period) < 0.1 * ours.period
        jitter = float(2 * np.std(apart[abs(apart - mean) < ours.period]) / np.sqrt(len(steady)))
        return Offset(sign * mean, jitter if same_rate else abs(mean - seconds) + doubt)
    return Offset(sign * seconds, doubt)


def _found(ours: Targets, theirs: Targets, shift: float) -> tuple[Floats, int]:
    """A column for each of our edges that they have too, and the number that they could have had."""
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
        time,
        theirs.time[match] - ours.time[edges],
        _without_jitter(theirs, match) - _without_jitter(ours, edges),
        ours.time[edges] - ours.time[edges - 1],
        theirs.time[match] - theirs.time[match - 1],
        size,
    ]
    return np.array(rows)[:, distance.min(axis=0) < _REACH_S + ours.period + theirs.period], len(edges)


def _without_jitter(track: Targets, index: NDArray[np.intp]) -> Floats:
    """The stamps of these samples, moved onto the beat that their neighbours keep."""
    reach = np.minimum(np.minimum(index, len(track) - 1 - index), 6)
    away = track.time[index + np.clip(np.arange(-6, 7)[:, None], -reach, reach)] - track.time[index]
    beat = np.exp(2j * np.pi * away / track.period).sum(axis=0)
    return np.asarray(track.time[index] + np.angle(beat) * track.period / (2 * np.pi))


def _common(low: Floats, high: Floats) -> tuple[float, float]:
    """The middle of the range that lies least outside the intervals, and how far off it may be."""
    first, last = np.sort(np.concatenate([low, high]))[len(low) - 1 : len(low) + 1]
    return float(first + last) / 2, float(max((last - first) / 2, low.std() / np.sqrt(len(low))))


def _likeliest(
    apart: Floats,
    steady: Floats,
    our_wait: Floats,
    their_wait: Floats,
    our_period: float,
    their_period: float,
) -> tuple[float, float]:
    """The posterior mean and 95 % half-width, with even odds that we, they or neither sent the steps."""
    centre, _ = _common(apart - their_wait, apart + our_wait)
    offsets = centre + max(our_period, their_period) * np.linspace(-1, 1, 401)
    apart, our_wait, their_wait = (thin(x, 200)[:, None] for x in (apart, our_wait, their_wait))
    late = apart - offsets
    # Each is the chance that a step falls in both logs' intervals, up to a common factor.
    neither = np.maximum(np.minimum(late, 0) - np.maximum(late - their_wait, -our_wait), 0)
    we = np.where(our_wait < DROP_PERIODS * our_period, our_wait * (late >= 0) * (late < their_wait), neither)
    they = their_wait * (late <= 0) * (-late < our_wait)
    they = np.where(their_wait < DROP_PERIODS * their_period, they, neither)
    evidence = np.log(np.array([neither, we, they]) + _STRAY * min(our_period, their_period)).sum(axis=1)
    chance = np.exp(evidence - evidence.max()).sum(axis=0)
    # Even odds, too, that the logs sample on one beat of the motion, if they keep a common beat at all.
    beat = min(our_period, their_period)
    phase = np.exp(2j * np.pi * steady / beat).mean()
    if abs(phase) > 0.8:
        off_beat = np.angle(np.exp(2j * np.pi * offsets / beat) / phase) * beat / (2 * np.pi)
        on_beat = np.exp(-0.5 * (off_beat / _BEAT_S) ** 2)
        chance *= 1 + on_beat / on_beat.mean()
    mean = np.average(offsets, weights=chance)
    doubt = np.quantile(abs(offsets - mean), 0.95, weights=chance, method="inverted_cdf")
    return float(mean), float(doubt + offsets[1] - offsets[0])
