"""When the findings of many joints are one."""

import numpy as np

from servotwin_core.units import Bools

_ALIKE = 0.25
"""Sizes within this share of their median are alike. One that is twice as far off stays its own finding."""
MOST = 0.75
NEARLY_ALL = 0.9
"""A cause is common if nearly all joints that moved have it, and most of their sizes are alike."""
ALIKE_DELAY_S = 0.012
"""Delays this close are alike too: a real joint's is known no better."""


def common(sizes: list[tuple[float | None, str]], joints: int) -> tuple[int, Bools]:
    """The median of `sizes`, and those that it stands for: none, unless it is common to so many `joints`."""
    units = {unit for _, unit in sizes}
    amounts = np.array([size or 0.0 for size, _ in sizes])
    amounts = np.log(amounts) if units == {"ratio"} else amounts
    middle = int(np.argsort(amounts)[len(amounts) // 2])
    least = ALIKE_DELAY_S / _ALIKE if units == {"s"} else 1e-12
    off = np.abs(amounts - amounts[middle]) / max(abs(amounts[middle]), least)
    if units == {"s"}:  # One bus delays all, but on some joint another change may stand in for that.
        enough = (off <= _ALIKE).sum() >= MOST * joints
    else:
        enough = len(units) == 1 and len(sizes) >= NEARLY_ALL * joints and (off <= _ALIKE).mean() >= MOST
    return middle, (off <= 2 * _ALIKE) & (enough and len(sizes) > 1)
