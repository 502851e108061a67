"""Finds the simplest model of one joint that its data supports."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from threading import Event

import numpy as np

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.servo import friction
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine.intervals import predicts_better, unseen_losses
from servotwin_identify.engine.optimiser import descend
from servotwin_identify.engine.parameters import PARAMETERS, TABLE
from servotwin_identify.engine.problem import Problem, Subject, Values, Variable, block_losses
from servotwin_identify.fit.rules import PACE, SKETCH, extras

_TOLERANCE = 0.004
_MOST_STEPS = 15
_MOST_STARTS = 16
_LAGS = ("delay", "armature", "friction_viscous", "error_gain_ratio")
_SPLITS = {
    "load_friction_base": ("load_friction_motor", "load_friction_external"),
    "load_friction_stribeck": ("load_friction_motor_stribeck", "load_friction_external_stribeck"),
}
"""A term of M4 is the two of M5 with equal coefficients."""
_MISFIT = 5 * TICK_RAD
"""A mean loss above this is far more than rounding leaves."""
_MOTOR = ("kt", "R", "resistance_rise")
_PLAIN_SHAPE = {name: ServoParams.model_fields[name].default for name in ("dtheta_stribeck", "alpha")}


@dataclass(frozen=True)
class Candidate:
    names: frozenset[str]
    """What was fitted."""
    values: Values
    unseen: Floats
    """Each block's loss, under a fit that did not see it."""
    readings: int
    centre: Values = field(default_factory=dict)
    """Where its prior is not round the start."""

    def beats(self, simpler: "Candidate") -> bool:
        return predicts_better(self.unseen, simpler.unseen, self.readings)


def sketch(subject: Subject, stop: Event) -> Candidate:
    """A quick fit of what matters most, with and without an acceleration limit, which can pass for delay."""
    search, start = _Search(subject, stop), subject.values
    without, limited = (
        search.fit(names, start, new=names, tolerance=5 * _TOLERANCE)
        for names in (set(SKETCH) - {"max_acceleration"}, set(SKETCH))
    )
    return limited if limited.beats(without) else without


def select(subject: Subject, stop: Event) -> Candidate:
    """Add what helps, one group at a time, and then drop what later groups made needless."""
    search, rules = _Search(subject, stop), subject.rules
    names = {*PACE, *rules.free}
    values = subject.values
    if rules.model in friction.MODELS:
        names |= set(friction.MODELS[rules.model])
        values = search.with_friction(values, rules.model)
    best = search.fit(names, values, new=names)
    if rules.model == "pace":
        return best
    groups = [group for group in extras(subject) if not set(group) <= rules.free]
    best = search.grow(best, groups)
    if rules.model == "auto":
        best = search.choose_friction(best)
    best = search.prune(search.grow(best, groups), groups)
    if rules.model != "auto":
        return best
    best = search.simplify_friction(best)
    inherited = any(getattr(subject.start, name) for name in friction.TERMS)
    if inherited and best.unseen.sum() > _MISFIT * best.readings and not stop.is_set():
        fresh = _afresh(subject, groups, stop)
        return best if best.beats(fresh) or stop.is_set() else fresh
    return best


def _afresh(subject: Subject, groups: list[tuple[str, ...]], stop: Event) -> Candidate:
    """Motor and friction fitted at once, and never pruned: what the start has there is no safer.

    Growing a model on another servo's friction terms bends the gain and the motor to suit them. No single
    change then helps, and the result holds only at the gains and loads that were recorded.
    """
    rules = subject.rules
    shape = {name: value for name, value in _PLAIN_SHAPE.items() if name not in rules.fixed}
    search = _Search(subject.with_start(shape), stop)
    names = {*PACE, *_MOTOR, *friction.MODELS["m5"], *rules.free}
    values = search.with_friction(subject.values | shape, "m5")
    if "resistance_rise" not in rules.fixed:
        values["resistance_rise"] = PARAMETERS["resistance_rise"].tries[-1]
    others = [group for group in groups if not names & set(group)]
    best = search.grow(search.fit(names, values, new=names), others)
    return replace(search.prune(best, others), centre=shape)


class _Search:
    def __init__(self, subject: Subject, stop: Event) -> None:
        self._subject, self._stop, self._rules = subject, stop, subject.rules
        # A joint alone would use its bias to move the table.
        self._later = {*TABLE, "encoder_bias"} if subject.has_table else set(TABLE)
        self._refused: dict[tuple[str, ...], Candidate] = {}
        self._seen, self._unseen = _apart(subject)

    def fit(
        self, names: Iterable[str], values: Values, new: Collection[str] = (), tolerance: float = _TOLERANCE
    ) -> Candidate:
        """`new` parameters start from the best of their tries."""
        subject, joint, free = self._subject, self._subject.name, frozenset(names) - self._rules.fixed
        variables = [Variable(name, (joint,)) for name in PARAMETERS if name in free - self._later]
        problem = Problem([self._seen], {joint: values}, variables)
        starts = _starts(problem, new)
        minimum = descend(problem, starts, tolerance, _MOST_STEPS, self._stop, sparing=subject.data.is_long)
        found, unseen = problem.values(minimum.point)[joint], unseen_losses(problem, minimum)
        if self._unseen:
            (losses,) = block_losses(self._unseen, self._unseen.data.track.simulate(found))
            unseen = np.where(problem.training, unseen, losses)
        return Candidate(free, found, unseen, len(subject.data.block))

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
        for model in sorted(friction.MODELS, key=lambda model: len(friction.MODELS[model])):
            values = self.with_friction(lowest.values, model)
            if self._stop.is_set() or (not friction.MODELS[model] and values == base.values):
                continue
            tried = self.fit(
                base.names | set(friction.MODELS[model]), values, set(friction.MODELS[model]) - lowest.names
            )
            chosen = tried if tried.beats(chosen) else chosen
            lowest = tried if tried.unseen.sum() < lowest.unseen.sum() else lowest
        return chosen

    def simplify_friction(self, best: Candidate) -> Candidate:
        """The richer model may have won only because the search had gone on for longer."""
        terms = best.names & set(friction.MODELS["m4"] + friction.MODELS["m6"]) - self._rules.free
        for model in ("m1", "m3", "m2"):
            if len(friction.MODELS[model]) < len(terms) and not self._stop.is_set():
                simpler = self.fit(
                    best.names - terms | set(friction.MODELS[model]), self.with_friction(best.values, model)
                )
                if not best.beats(simpler):
                    return simpler
        return best

    def with_friction(self, values: Values, model: str) -> Values:
        """The nearest values that have only the model's terms, and those that the user has set."""
        changed = dict(values)
        for whole, parts in _SPLITS.items():
            if whole in friction.MODELS[model]:
                changed[whole] += sum(values[part] for part in parts) / 2
            else:
                changed |= {part: values[part] + values[whole] for part in parts}
        changed |= {name: 0.0 for name in friction.TERMS if name not in friction.MODELS[model]}
        return changed | {name: values[name] for name in self._rules.fixed | self._rules.free}


def _apart(subject: Subject) -> tuple[Subject, Subject | None]:
    """Of long logs, the windows to fit and those held out, which need simulating only once for each fit."""
    data = subject.data
    parts = data.training, (data.block >= 0) & ~data.training
    if not (data.is_long and all(each.any() for each in parts)):
        return subject, None
    seen, unseen = (replace(subject, data=data.runs_with(each)) for each in parts)
    return seen, unseen


def _starts(problem: Problem, new: Collection[str]) -> Floats:
    """The tries of the new parameters: all combinations if they are few, or else one at a time."""
    tries = {
        index: [axis.position(value) for value in axis.tries]
        for index, (variable, axis) in enumerate(zip(problem.variables, problem.axes, strict=True))
        if variable.name in new and axis.tries
    }
    for index, own in tries.items():
        # Where a term is off, the error is flat in the parameters that shape it. Delay has no such trap.
        if problem.point[index] > problem.lower[index] or problem.variables[index].name == "delay":
            own.append(problem.point[index])
    if math.prod(map(len, tries.values())) <= _MOST_STARTS:
        changes = [dict(zip(tries, each, strict=True)) for each in product(*tries.values())]
    else:
        changes = [{index: each} for index, own in tries.items() for each in own]
    # A missing limit is first made up for by delay, inertia and damping, so each try also has those put back.
    bases = [
        problem.point,
        np.where([each.name in _LAGS for each in problem.variables], problem.centre, problem.point),
    ]
    starts = (
        tuple(change.get(index, each) for index, each in enumerate(base.tolist()))
        for base in bases
        for change in changes
    )
    return np.array(list(dict.fromkeys(starts)))
