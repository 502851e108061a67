"""Predicts how fits of one joint would come out, so that only the promising ones are run."""

import math
from collections.abc import Sequence

import numpy as np

from servotwin_core.units import Floats
from servotwin_identify.diagnosis.explanation import Hypotheses, charge, points_of, prior_spreads, problem_of
from servotwin_identify.engine import loss
from servotwin_identify.engine.faults import FAULT_OF
from servotwin_identify.engine.optimiser import DIFFERENCE
from servotwin_identify.engine.problem import Subject, Values

_FORECAST_ROWS = 400
_FAR_RAD = 1e3
"""A simulation that gets this far has diverged."""
_WHITE_S = 0.02
"""Errors that are unrelated after this long are noise."""
_WHITEST = 4.0
"""With more, chance differences between two fits of a joint that sticks and slips would be evidence."""


class Forecast:
    """Predicts the cost of fits near some values from the readings' slopes there, without running them."""

    def __init__(self, subject: Subject, values: Values) -> None:
        self._subject, self.values = subject, values
        self._problem = problem = problem_of(subject, FAULT_OF)
        self._names = [each.name for each in problem.variables]
        self._point = point = points_of(problem, [values])[0]
        steps = np.where(point + DIFFERENCE <= problem.upper, DIFFERENCE, -DIFFERENCE)
        simulated = problem.simulate(subject, np.vstack([point, point + np.diag(steps)]))
        simulated = np.clip(np.nan_to_num(simulated), -_FAR_RAD, _FAR_RAD)
        rows = np.flatnonzero(subject.data.training)
        self._rows, self._count = rows[:: -(-len(rows) // _FORECAST_ROWS)], len(rows)
        self._all_slopes = (simulated[1:] - simulated[0]) / steps[:, None]
        self._slopes = self._all_slopes[:, self._rows]
        self._products = self._slopes @ self._slopes.T
        self.readings = simulated[0]

    def fits(
        self, free: Hypotheses, starts: Sequence[Values], readings: Floats
    ) -> tuple[Floats, list[Values]]:
        """The cost and values to expect of a fit from each of `starts`, which give a row of `readings`."""
        costs, points = self._solve(free, points_of(self._problem, starts), readings)
        best = int(costs.argmin())
        return costs, [starts[best], self._problem.values(points[best])[self._subject.name]]

    def costs(self, free: Hypotheses, readings: Floats) -> Floats:
        """The cost to expect if the present values gave each row of `readings`, as under another load."""
        return self._solve(free, np.tile(self._point, (len(readings), 1)), readings)[0]

    def whiteness(self) -> float:
        """For `Subject.whiteness`, from how long those errors last that no parameter can remove."""
        rows = np.flatnonzero(self._subject.data.block >= 0)
        slopes = self._all_slopes[:, rows].T
        errors = np.clip(
            np.nan_to_num(self.readings - self._subject.data.track.measured)[rows], -math.pi, math.pi
        )
        left = errors - slopes @ np.linalg.lstsq(slopes, errors, rcond=1e-6)[0]
        apart = max(round(_WHITE_S * len(rows) / self._subject.data.seconds), 1)
        lasting = max(float(left[apart:] @ left[:-apart] / (left @ left + 1e-12)), 0.0)
        return min(1 / max(lasting, 1e-3) ** 2, _WHITEST)

    def _solve(self, free: Hypotheses, points: Floats, readings: Floats) -> tuple[Floats, Floats]:
        subject, spreads = self._subject, prior_spreads(self._subject, free)
        firmness = np.array([spreads.get(name, 1e-4) ** -2 for name in self._names])
        errors = readings[:, self._rows] - subject.data.track.measured[self._rows]
        errors = np.clip(np.nan_to_num(errors, nan=1.0), -math.pi, math.pi)
        away = points - self._problem.centre
        left, costs, best = errors, np.full(len(points), np.inf), points.copy()
        for _ in range(3):  # The prior weighs less as the error shrinks.
            weight = firmness * (np.square(left).sum(axis=1).min() + 1e-9) / subject.independent
            pull = errors @ self._slopes.T + away * weight
            steps = -np.linalg.solve(self._products + np.diag(weight), pull.T).T
            left = errors + steps @ self._slopes
            total = (loss.of_errors(left).mean(axis=1) + loss.LEAST_LOSS + subject.error_floor) * self._count
            found = subject.independent * np.log(total) + (away + steps) ** 2 @ firmness / 2
            best[found < costs] = (points + steps)[found < costs]
            costs = np.minimum(costs, found)
        return costs + charge(free), best
