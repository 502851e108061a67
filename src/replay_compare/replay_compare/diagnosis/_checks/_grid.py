"""A search along one positive value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from replay_compare.diagnosis._checks._balance import Solution


@dataclass(frozen=True)
class Attempt:
    value: float
    cost: float
    solution: Solution


def cheapest(attempt: Callable[[float], Attempt], low: float, high: float, count: int) -> Attempt:
    """The best of a geometric grid, and then of ever closer neighbours."""
    best = min(map(attempt, np.geomspace(low, high, count).tolist()), key=lambda each: each.cost)
    step = (high / low) ** (1 / (count - 1))
    for _ in range(3):
        step **= 0.5
        best = min(best, attempt(best.value * step), attempt(best.value / step), key=lambda each: each.cost)
    return best
