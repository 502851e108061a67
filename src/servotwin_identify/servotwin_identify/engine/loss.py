"""The robust loss, and its derivatives, summed by block."""

import math

import numpy as np

from mujoco_sim_node.servo.law import compiled
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine.surrogate import Indices

_KNEE = TICK_RAD
"""The loss is the square of smaller errors, which suits rounding, and the size of larger ones."""
_WORST = 10.0
"""Radians. A rollout that diverges counts as this far off."""
ROUNDING_LOSS = TICK_RAD / 20
"""What a perfect model leaves of readings in whole ticks, with `LEAST_LOSS` and a little to spare."""
LEAST_LOSS = TICK_RAD / 200
"""An eighth of what rounding leaves. Gains below it mean nothing."""


def of_errors(errors: Floats) -> Floats:
    """The loss of each error."""
    return np.sqrt(errors**2 + _KNEE**2) - _KNEE


@compiled
def losses(simulated: Floats, measured: Floats, block: Indices, blocks: int) -> Floats:
    """For each row of `simulated` and each block."""
    total, each = np.zeros((len(simulated), blocks)), np.empty(len(measured))
    for lane in range(len(simulated)):
        for row in range(len(measured)):  # Apart from the sums, so that it compiles to vector instructions.
            error = abs(simulated[lane, row] - measured[row])
            error = error if error < _WORST else _WORST
            each[row] = math.sqrt(error**2 + _KNEE**2) - _KNEE
        for row in range(len(measured)):
            if block[row] >= 0:
                total[lane, block[row]] += each[row]
    return total


@compiled
def derivatives(
    simulated: Floats, steps: Floats, measured: Floats, block: Indices, blocks: int
) -> tuple[Floats, Floats, Floats]:
    """By block: the gradient, a curvature that bounds the loss from above, and the true curvature.

    The first row of `simulated` is at the point, and each other has one variable moved by its step.
    """
    size = len(steps)
    gradient, slope = np.zeros((blocks, size)), np.empty(size)
    bounding, true = np.zeros((blocks, size, size)), np.zeros((blocks, size, size))
    for row in range(len(measured)):
        error, own = simulated[0, row] - measured[row], block[row]
        if own < 0 or not abs(error) < _WORST:
            continue
        weight = 1 / math.sqrt(error**2 + _KNEE**2)
        flattening = (_KNEE * weight) ** 2
        for i in range(size):
            change = simulated[i + 1, row] - simulated[0, row]
            slope[i] = change / steps[i] if abs(change) < _WORST else 0.0
        for i in range(size):
            weighted = weight * slope[i]
            gradient[own, i] += weighted * error
            for j in range(size):
                bounding[own, i, j] += weighted * slope[j]
                true[own, i, j] += flattening * weighted * slope[j]
    return gradient, bounding, true
