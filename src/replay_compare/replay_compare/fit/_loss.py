"""The robust loss, and its derivatives, summed by block."""

import math

import numpy as np
from numba import njit

from replay_compare.fit._surrogate import Indices
from servotwin_core.units import TICK_RAD, Floats

_KNEE = TICK_RAD
"""The loss is the square of smaller errors, which suits rounding, and the size of larger ones."""
_WORST = 10.0
"""Radians. A rollout that diverges counts as this far off."""
LEAST_LOSS = TICK_RAD / 200
"""An eighth of what rounding leaves. Gains below it mean nothing."""

_summing = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
"""Free to add in any order, so that sums use vector instructions."""


@_summing
def _stretches(block: Indices) -> list[tuple[int, int, int]]:
    """Each run of readings that count: its block, its first row and its end."""
    found, first = [], 0
    for stop in range(1, len(block) + 1):
        if stop == len(block) or block[stop] != block[first]:
            if block[first] >= 0:
                found.append((block[first], first, stop))
            first = stop
    return found


@_summing
def losses(simulated: Floats, measured: Floats, block: Indices, blocks: int) -> Floats:
    """For each row of `simulated` and each block."""
    total = np.zeros((len(simulated), blocks))
    for own, first, stop in _stretches(block):
        for lane in range(len(simulated)):
            ours, theirs, loss = simulated[lane, first:stop], measured[first:stop], 0.0
            for row in range(len(ours)):
                error = abs(ours[row] - theirs[row])
                error = error if error < _WORST else _WORST
                loss += math.sqrt(error**2 + _KNEE**2) - _KNEE
            total[lane, own] += loss
    return total


@_summing
def derivatives(
    simulated: Floats, steps: Floats, measured: Floats, block: Indices, blocks: int
) -> tuple[Floats, Floats, Floats]:
    """By block: the gradient, a curvature that bounds the loss from above, and the true curvature.

    The first row of `simulated` is at the point, and each other has one variable moved by its step.
    """
    size = len(steps)
    gradient = np.zeros((blocks, size))
    bounding, true = np.zeros((blocks, size, size)), np.zeros((blocks, size, size))
    for own, first, stop in _stretches(block):
        base, rows = simulated[0, first:stop], stop - first
        error = base - measured[first:stop]
        sane = np.abs(error) < _WORST
        error = np.where(sane, error, 0.0)
        weight = sane / np.sqrt(error**2 + _KNEE**2)
        flattened = weight * (_KNEE * weight) ** 2
        slope = np.empty((size, rows))
        for i in range(size):
            moved, pull = simulated[i + 1, first:stop], 0.0
            for row in range(rows):
                change = moved[row] - base[row]
                slope[i, row] = change / steps[i] if abs(change) < _WORST else 0.0
                pull += weight[row] * error[row] * slope[i, row]
            gradient[own, i] += pull
            for j in range(i + 1):
                above = exact = 0.0
                for row in range(rows):
                    above += weight[row] * slope[i, row] * slope[j, row]
                    exact += flattened[row] * slope[i, row] * slope[j, row]
                bounding[own, i, j] = bounding[own, j, i] = bounding[own, i, j] + above
                true[own, i, j] = true[own, j, i] = true[own, i, j] + exact
    return gradient, bounding, true
