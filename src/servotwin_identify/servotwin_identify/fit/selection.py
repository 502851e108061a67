"""Chooses which parameters of one joint to fit."""

import math
from collections.abc import Collection, Iterable, Sequence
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

_TOLERANCE, _ROUGH_TOLERANCE = 0.004, 0.02
_MOST_STEPS = 15
_MOST_STARTS = 16
_LAGS = ("delay", "armature", "friction_viscous", "error_gain_ratio")
_SPLITS = {
    "load_friction_base": ("load_friction_motor", "load_friction_external"),
    "load_friction_stribeck": ("load_friction_motor_stribeck", "load_friction_external_stribeck"),
}
"""A term of M4 is the two of M5 with equal coefficients."""
_EXPLAINED = TICK_RAD / 2
"""The most mean loss that rounding and an encoder's noise leave. Real servos in motion leave more."""
_LIMITS = (("max_acceleration",), ("max_speed",))
_OPTIONAL = (*_LIMITS, ("backlash",))
"""What a servo may well lack, so that even the full model has it only where the logs show it."""
_CLEAR_GAIN = 0.1
"""A share of the loss. On real logs, a term can gain less just by standing in for something else."""
_LARGE_GAIN = 0.4
"""A share of the loss. On a real arm's windows, smaller gains of many terms did not hold in other logs."""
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

    @property
    def explains(self) -> bool:
        """Whether it leaves little but the encoder's own errors."""
        return bool(self.unseen.sum() <= _EXPLAINED * self.readings)

    def beats(self, simpler: "Candidate", by: float = 0.0) -> bool:
        """`by` is a share of the loss that it must gain in any case."""
        return predicts_better(self.unseen, simpler.unseen, self.readings) and bool(
            self.unseen.sum() <= (1 - by) * simpler.unseen.sum()
        )


def sketch(subject: Subject, stop: Event) -> Candidate:
    """A quick fit of what matters most, with and without an acceleration limit, which can pass for delay."""
    search, start = _Search(subject, stop, _ROUGH_TOLERANCE), subject.values
    without, limited = (
        search.fit(names, start, new=names) for names in (set(SKETCH) - {"max_acceleration"}, set(SKETCH))
    )
    return limited if limited.beats(without) else without


def select(subject: Subject, stop: Event) -> Candidate:
    """The simplest model that explains the joint's readings or, if none does, the full one."""
    search, rules = _Search(subject, stop), subject.rules
    names, values = {*PACE, *rules.free}, subject.values
    if rules.model == "pace":
        return search.fit(names, values, new=names)
    if rules.model in friction.MODELS:
        names |= set(friction.MODELS[rules.model])
        values = search.with_friction(values, rules.model)
    best = search.choose_limits(names, values)
    if not (best.explains or stop.is_set()):
        full, has_own_friction = _full(subject, best, stop)
        if not full.explains and (has_own_friction or full.beats(best)):
            return full
    # Add what helps, one group at a time, and then drop what later groups made needless.
    groups = [group for group in extras(subject) if not set(group) <= rules.free]
    best = search.grow(best, groups)
    if rules.model == "auto":
        best = search.choose_friction(best)
    best = search.prune(search.grow(best, groups), groups)
    return search.simplify_friction(best) if rules.model == "auto" else best


def _full(subject: Subject, basic: Candidate, stop: Event) -> tuple[Candidate, bool]:
    """A fit of every term of motor, firmware and friction, and whether it began with the start's friction.

    What a real servo leaves unexplained lasts for seconds, so chance decides which of two similar terms wins
    a test, and the winner is then bent to stand in for the other. All of them together predict better.
    They join in stages: fitted at once from a distant start, they end in a poor minimum.
    """
    rules, long, groups = subject.rules, subject.data.is_long, extras(subject)
    model, shape = _full_friction(subject)
    search = _Search(subject.with_start(shape), stop, _ROUGH_TOLERANCE if long else _TOLERANCE)
    optional = [group for group in groups if group in _OPTIONAL]
    terms = set(friction.MODELS[model]).union(*(group for group in groups if group not in optional))
    motor, gain = terms & set(_MOTOR), terms & {"error_gain_ratio"}

    values = search.with_friction(subject.values | shape, model)
    if not (has_own_friction := values == subject.values):
        basic = search.choose_limits({*PACE, *rules.free}, values)
    early = search.fit(basic.names | motor, basic.values, new=motor)
    best = search.fit(early.names | (terms - gain), early.values, new=terms - early.names)
    # Short logs seldom tell the gain from the motor, and a wrong split shows at another P.
    best = search.grow(best, [(name,) for name in gain])
    had = [group for group in optional if best.names & set(group) - rules.free]
    best = search.prune(search.grow(best, optional, _CLEAR_GAIN), had, _CLEAR_GAIN)
    if long and not best.explains:
        # The refinement fits every term on the whole logs, and is misled by what suits only the windows.
        if not best.beats(early, _LARGE_GAIN):
            changed = {name: best.values[name] for name in (best.names ^ early.names) - terms}
            best = replace(best, values=early.values | changed)
        best = replace(best, names=best.names | (terms - rules.fixed))
    return replace(best, centre=shape), has_own_friction


def _full_friction(subject: Subject) -> tuple[str, Values]:
    """The full model's friction, which has room for the user's terms, and a Stribeck shape to start from."""
    rules = subject.rules
    held = {name for name in rules.fixed & set(friction.TERMS) if subject.values[name]}
    wanted = held | (rules.free & set(friction.TERMS))
    fitting = (model for model in ("m5", "m4", "m6") if wanted <= set(friction.MODELS[model]))
    model = next(fitting, "m5") if rules.model == "auto" else rules.model
    # Another servo's shape is a worse guess than a plain one, unless the user relies on it.
    names = set() if held else set(friction.MODELS[model]) - rules.fixed - rules.free
    return model, {name: value for name, value in _PLAIN_SHAPE.items() if name in names}


class _Search:
    def __init__(self, subject: Subject, stop: Event, tolerance: float = _TOLERANCE) -> None:
        self._subject, self._stop, self._rules, self._tolerance = subject, stop, subject.rules, tolerance
        # A joint alone would use its bias to move the table.
        self._later = {*TABLE, "encoder_bias"} if subject.has_table else set(TABLE)
        self._refused: dict[tuple[str, ...], Candidate] = {}
        self._seen, self._unseen = _apart(subject)

    def fit(self, names: Iterable[str], values: Values, new: Collection[str] = ()) -> Candidate:
        """`new` parameters start from the best of their tries."""
        subject, joint, free = self._subject, self._subject.name, frozenset(names) - self._rules.fixed
        variables = [Variable(name, (joint,)) for name in PARAMETERS if name in free - self._later]
        problem = Problem([self._seen], {joint: values}, variables)
        starts = _starts(problem, new)
        minimum = descend(
            problem, starts, self._tolerance, _MOST_STEPS, self._stop, sparing=subject.data.is_long
        )
        found, unseen = problem.values(minimum.point)[joint], unseen_losses(problem, minimum)
        if self._unseen:
            (losses,) = block_losses(self._unseen, self._unseen.data.track.simulate(found))
            unseen = np.where(problem.training, unseen, losses)
        return Candidate(free, found, unseen, len(subject.data.block))

    def choose_limits(self, names: Collection[str], values: Values) -> Candidate:
        """A first fit of `names`, with the limits on speed and acceleration that the logs show.

        Each is tried from `values`: once other terms have made up for a limit, it no longer seems to help.
        """
        limits = [group for group in _LIMITS if not set(group) <= {*names, *self._rules.fixed}]
        best = plain = self.fit(names, values, new=names)
        alone = [self.fit({*names, *group}, values, new={*names, *group}) for group in limits]
        for tried in alone:
            best = tried if tried.beats(best) else best
        best = best if best is plain else self.grow(best, limits)
        if limits == list(_LIMITS):
            # Where a servo has both, neither may help much alone.
            slowed = values | {"max_speed": alone[-1].values["max_speed"]}
            both = self.fit(set(names).union(*limits), slowed, new={"max_acceleration"})
            best = both if both.beats(best) else best
        return best

    def grow(self, best: Candidate, groups: Sequence[tuple[str, ...]], by: float = 0.0) -> Candidate:
        for group in groups:
            if not (self._stop.is_set() or best.names & set(group) or self._refused.get(group) is best):
                richer = self.fit(best.names | set(group), best.values, new=group)
                if richer.beats(best, by):
                    best = richer
                else:
                    self._refused[group] = best
        return best

    def prune(self, best: Candidate, groups: Sequence[tuple[str, ...]], by: float = 0.0) -> Candidate:
        for group in groups:
            if best.names & set(group) and not self._stop.is_set():
                start = {name: getattr(self._subject.start, name) for name in group}
                simpler = self.fit(best.names - set(group), best.values | start)
                best = best if best.beats(simpler, by) else simpler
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
