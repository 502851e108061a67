"""Small operations on `Series` that several formats need."""

from collections.abc import Sequence

import numpy as np

from servotwin_core.log import Series


def side_by_side(parts: Sequence[Series]) -> Series:
    """The columns of all `parts` on the union of their timestamps, with NaN where one has no sample."""
    time = np.unique(np.concatenate([part.time for part in parts]))
    values = np.full((len(time), sum(part.values.shape[1] for part in parts)), np.nan)
    column = 0
    for part in parts:
        width = part.values.shape[1]
        values[np.searchsorted(time, part.time), column : column + width] = part.values
        column += width
    return Series(time, values)


def held(series: Series) -> Series:
    """`series` with each missing value replaced by the last one before it, if there is one."""
    rows = np.where(np.isnan(series.values), 0, np.arange(len(series))[:, None])
    return Series(series.time, np.take_along_axis(series.values, np.maximum.accumulate(rows), axis=0))
