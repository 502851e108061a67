"""Every clock offset at which two logs' targets might match, to about a sample."""

from collections.abc import Sequence

import numpy as np

from replay_compare._metrics.correlation import dips, moments
from replay_compare._metrics.resampling import Track, grid
from replay_compare._metrics.targets import Pair
from servotwin_core.units import TICK_RAD, Bools, Floats

_GRID_POINTS = 2**17
"""An hour is searched in steps of 27 ms."""
_LEAST_OVERLAP = 0.15
"""Of the shorter log. Any two smooth motions match over a short enough stretch."""
_OUTAGE_S = 0.2
"""Where a log has no target for this long, the recorder may have missed some."""
_TRIALS = 4
"""Offsets kept under each ranking."""


def _known(track: Track, time: Floats) -> Bools:
    return track.interval(time) <= max(_OUTAGE_S, 2 * track.period)


def search(pairs: Sequence[Pair]) -> list[float]:
    """Real's clock minus sim's, in s: the closest matches, and the longest of those nearly as close."""
    sim, real = (max(tracks, key=len) for tracks in zip(*pairs, strict=True))
    longest = max(float(np.ptp(track.time)) for track in (sim, real))
    period = max(min(sim.period, real.period), longest / _GRID_POINTS)
    a, b = (grid(track.time[0], track.time[-1], period, 2 * _GRID_POINTS) for track in (sim, real))
    a_known, b_known = _known(sim, a), _known(real, b)
    lags = np.arange(1 - len(a), len(b))
    signals = ((np.interp(a, s.time, s.values), np.interp(b, r.time, r.values)) for s, r in pairs)
    sums = moments(signals, a_known, b_known, lags)

    spread = sums.a_spread + sums.b_spread
    usable = sums.count >= max(_LEAST_OVERLAP * min(a_known.sum(), b_known.sum()), 4)
    usable &= spread > sums.count * (TICK_RAD / 2) ** 2
    mismatch = np.full(len(lags), np.inf)
    np.divide(spread - 2 * sums.shared + sums.offset, spread, out=mismatch, where=usable)
    index, value, rise = dips(mismatch)
    if not len(index):
        return []
    from_start = (index + lags[0]) * period
    longest_first = np.lexsort((np.abs(from_start), -sums.count[np.rint(index).astype(np.intp)]))
    chosen = {*np.argsort(value)[:_TRIALS], np.abs(from_start).argmin()}
    # A step that falls between grid points costs up to `rise`; a start-up ramp, a few per cent.
    for slack in (1e-4, rise + 1e-3, rise + 0.1):
        close = value <= 2 * value.min() + slack
        chosen.update(longest_first[close[longest_first]][:_TRIALS])
    return [float(b[0] - a[0] + from_start[i]) for i in sorted(chosen)]
