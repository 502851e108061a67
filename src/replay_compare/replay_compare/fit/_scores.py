"""Errors of free-running replay in the plant."""

from collections.abc import Sequence

import numpy as np

from replay_compare.fit.result import Score
from servotwin_core.units import Bools, Floats


def scores(
    joints: Sequence[str],
    before: Sequence[Floats],
    after: Sequence[Floats],
    rows: Sequence[Bools] | None = None,
) -> dict[str, Score]:
    """From each log's errors, with a column for each joint. `rows` picks some of each log's readings."""
    found = {}
    for place, joint in enumerate(joints):
        means = []
        for log, errors in enumerate(zip(before, after, strict=True)):
            known = np.isfinite(errors[0][:, place]) & (True if rows is None else rows[log])
            if known.any():
                means.append([np.abs(each[known, place]).mean() for each in errors])
        if means:
            found[joint] = Score(*map(float, np.mean(means, axis=0)))
    return found
