"""Finds the simplest model of one joint that its data supports."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from threading import Event

import numpy as np

from replay_compare.fit._descent import Minimum, descend
from replay_compare.fit._problem import Problem, Subject, Values, Variable
from replay_compare.fit.parameters import FRICTION, FRICTION_TERMS, PACE, PARAMETERS, SKETCH, TABLE
from servotwin_core.units import Floats

_TOLERANCE = 0.004
_MOST_STEPS = 15
_LEAST_GAIN = 0.01
"""A richer model must lower the error on unseen data by this share, and by `_ERRORS` standard errors."""
_ERRORS = 1.0
_SPLITS = {
    "load_friction_base": ("load_friction_motor", "load_friction_external"),
    "load_friction_stribeck": ("load_friction_motor_stribeck", "load_friction_external_stribeck"),
}
"""A term of M4 is the two of M5 with equal coefficients."""


@dataclass(frozen=True)
class Candidate:
    names: frozenset[str]
    """What was fitted."""
    values: Values
    unseen: Floats
    """Each block's loss, under a fit that did not see it."""

    def beats(self, simpler: "Candidate") -> bool:
        gains = simpler.unseen - self.unseen
        error = _ERRORS * np.std(gains, ddof=1) * np.sqrt(len(gains))
        return bool(gains.sum() > max(error, _LEAST_GAIN * simpler.unseen.sum()))


def sketch(subject: Subject, stop: Event) -> Candidate:
    """One quick fit of the parameters that matter most."""
    return _Search(subject, stop).fit(SKETCH, dict(subject.start), new=SKETCH, tolerance=5 * _TOLERANCE)


def select(subject: Subject, stop: Event) -> Candidate:
    """Add what helps, one group at a time, and then drop what later groups made needless."""
    search, rules = _Search(subject, stop), subject.rules
    names = {*PACE, *rules.free}
    values = dict(subject.start)
    if rules.model in FRICTION:
        names |= set(FRICTION[rules.model])
        values = search.with_friction(values, rules.model)
    best = search.fit(names, values, new=names)
    if rules.model == "pace":
        return best
    groups = [group for group in subject.extras if not set(group) <= rules.free]
    best = search.grow(best, groups)
    if rules.model == "auto":
        best = search.choose_friction(best)
    return search.prune(search.grow(best, groups), groups)


class _Search:
    def __init__(self, subject: Subject, stop: Event) -> None:
        self._subject, self._stop, self._rules = subject, stop, subject.rules
        # A joint alone would use its bias to move the table.
        self._later = {*TABLE, "encoder_bias"} if subject.has_table else set(TABLE)
        self._refused: dict[tuple[str, ...], Candidate] = {}

    def fit(
        self, names: Iterable[str], values: Values, new: Collection[str] = (), tolerance: float = _TOLERANCE
    ) -> Candidate:
        """`new` parameters start from the best of their tries."""
        subject, joint, free = self._subject, self._subject.name, frozenset(names) - self._rules.fixed
        variables = [Variable(name, (joint,)) for name in PARAMETERS if name in free - self._later]
        problem = Problem([subject], {joint: values}, variables)
        starts = [problem.point]
        for index, (variable, axis) in enumerate(zip(variables, problem.axes, strict=True)):
            for value in axis.tries if variable.name in new else ():
                starts.append(problem.point.copy())
                starts[-1][index] = axis.position(value)
        minimum = descend(problem, np.array(starts), tolerance, _MOST_STEPS, self._stop)
        return Candidate(free, problem.values(minimum.point)[joint], _unseen(problem, minimum))

    def grow(self, best: Candidate, groups: list[tuple[str, ...]]) -> Candidate:
        for group in groups:
            if not (self._stop.is_set() or best.names & set(group) or self._refused.get(group) is best):
                richer = self.fit(best.names | set(group), best.values, new=group)
                if richer.beats(best):
                    best = richer
                else:
                    self._refused[group] = best
        return best

    def prune(self, best: Candidate, groups: list[tuple[str, ...]]) -> Candidate:
        for group in groups:
            if best.names & set(group) and not self._stop.is_set():
                start = {name: getattr(self._subject.start, name) for name in group}
                simpler = self.fit(best.names - set(group), best.values | start)
                best = best if best.beats(simpler) else simpler
        return best

    def choose_friction(self, base: Candidate) -> Candidate:
        """Each model starts from the best fit so far, and must beat the one chosen so far."""
        chosen = lowest = base
        for model in sorted(FRICTION, key=lambda model: len(FRICTION[model])):
            values = self.with_friction(lowest.values, model)
            if self._stop.is_set() or (not FRICTION[model] and values == base.values):
                continue
            tried = self.fit(base.names | set(FRICTION[model]), values, set(FRICTION[model]) - lowest.names)
            chosen = tried if tried.beats(chosen) else chosen
            lowest = tried if tried.unseen.sum() < lowest.unseen.sum() else lowest
        return chosen

    def with_friction(self, values: Values, model: str) -> Values:
        """The nearest values that have only the model's terms, and those that the user has set."""
        changed = dict(values)
        for whole, parts in _SPLITS.items():
            if whole in FRICTION[model]:
                changed[whole] += sum(values[part] for part in parts) / 2
            else:
                changed |= {part: values[part] + values[whole] for part in parts}
        changed |= {name: 0.0 for name in FRICTION_TERMS if name not in FRICTION[model]}
        return changed | {name: values[name] for name in self._rules.fixed | self._rules.free}


def _unseen(problem: Problem, minimum: Minimum) -> Floats:
    """Held-out blocks as they are. Each other gets what leaving it out of the fit would add, to first order."""
    slopes, training = minimum.slopes, problem.training
    curvature = (slopes.curvature + slopes.bounding)[training] / 2
    without = curvature.sum(axis=0) - curvature + problem.prior * np.eye(len(minimum.point))
    gradient = slopes.gradient[training] - slopes.gradient[training].mean(axis=0)
    optimism = np.sum(gradient * np.linalg.solve(without, gradient[:, :, None])[:, :, 0], axis=1)
    unseen: Floats = minimum.losses[0].copy()
    unseen[training] += np.minimum(optimism * unseen[training].sum(), unseen[training])
    return unseen
