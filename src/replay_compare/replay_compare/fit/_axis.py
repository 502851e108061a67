"""The coordinate in which the search moves one parameter: 1 is the width of its prior."""

import math
from dataclasses import dataclass

import numpy as np

from replay_compare.fit._parameters import PARAMETERS
from servotwin_core.units import Floats


@dataclass(frozen=True)
class Axis:
    knee: float | None
    width: float
    limit: bool
    low: float
    high: float
    tries: tuple[float, ...]

    def position(self, value: float) -> float:
        """Of the nearest value within the bounds."""
        value = min(max(value, self.low), self.high)
        if self.knee is None:
            return value / self.width
        return math.log((1 / value if self.limit else value) + self.knee) / self.width

    def values(self, positions: Floats) -> Floats:
        if self.knee is None:
            return np.clip(positions * self.width, self.low, self.high)
        size = np.exp(positions * self.width) - self.knee
        size[size < 1e-9 * self.knee] = 0  # Rounding must not switch a term on.
        if self.limit:
            size = np.divide(1, size, out=np.full_like(size, np.inf), where=size > 0)
        return np.clip(size, self.low, self.high)

    @property
    def ends(self) -> list[float]:
        return sorted((self.position(self.low), self.position(self.high)))


def make_axis(name: str, stall_torque: float, bounds: tuple[float, float] | None = None) -> Axis:
    parameter = PARAMETERS[name]
    unit = stall_torque**parameter.per_stall
    knee = None if parameter.knee is None else parameter.knee * unit
    low, high = bounds or (parameter.low, parameter.high)
    return Axis(
        knee, parameter.width, parameter.limit, low, high, tuple(unit * each for each in parameter.tries)
    )
