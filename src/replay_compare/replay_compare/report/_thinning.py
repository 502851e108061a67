"""Fewer points to draw, with every peak and the gaps still there."""

import numpy as np
from numpy.typing import NDArray

from replay_compare._metrics.resampling import GAP_PERIODS, Track
from servotwin_core.units import Floats


def extremes(values: Floats, most: int) -> NDArray[np.intp]:
    """The indices, in order, of the ends and of the lowest and highest of each stretch: about `most`."""
    if len(values) <= most:
        return np.arange(len(values))
    width = -(-len(values) // max(most // 2, 1))
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(0, len(values), width)
    ends = [0, len(values) - 1]
    return np.unique(np.concatenate([ends, starts + stretches.argmin(1), starts + stretches.argmax(1)]))


def thinned(track: Track, most: int, focus: float | None = None, held: bool = False) -> tuple[Floats, Floats]:
    """Times and values of about `most` samples, with NaN in the gaps. All those near `focus` (s) are kept.

    Held values have no gaps. Of very many gaps, the longest are kept.
    """
    steps = np.diff(track.time)
    gaps = np.flatnonzero(steps > (np.inf if held else GAP_PERIODS * track.period))
    if len(track) + len(gaps) <= most:
        kept = np.arange(len(track))
    else:
        gaps = np.sort(gaps[np.argsort(-steps[gaps], kind="stable")[: most // 6]])
        middle, reach = (0, 0) if focus is None else (int(np.searchsorted(track.time, focus)), most // 12)
        near = np.arange(max(middle - reach, 0), min(middle + reach, len(track)))
        peaks = extremes(track.values, most - 3 * len(gaps) - len(near))
        kept = np.unique(np.concatenate([peaks, near, gaps, gaps + 1]))
    places = np.searchsorted(kept, gaps) + 1
    time = np.insert(track.time[kept], places, track.time[gaps] + steps[gaps] / 2)
    return time, np.insert(track.values[kept], places, np.nan)
