"""Fits all joints together on the whole logs, and checks the surrogate against the plant."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from mujoco_sim_node.params import Params
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine.optimiser import descend
from servotwin_identify.engine.parameters import PARAMETERS, TABLE, servo_of
from servotwin_identify.engine.problem import Map, Problem, Subject, Values, Variable
from servotwin_identify.engine.table import is_needless
from servotwin_identify.fit.acceleration_limits import with_own_limits
from servotwin_identify.fit.estimates import estimates
from servotwin_identify.fit.result import Estimate
from servotwin_identify.fit.rules import extras
from servotwin_identify.fit.selection import Candidate

_Replay = Callable[[Params], Mapping[str, Floats]]
"""The plant's readings along each joint's track."""

_TOLERANCE, _TOLERANCE_OF_MANY, _TOLERANCE_IF_LONG = 0.002, 0.01, 0.03
"""The share of each joint's loss that a step must gain: for one joint, for several, and for those in long
logs. On a real arm, smaller gains did not carry over to logs that were left out."""
_MOST_STEPS = 8
_CORRECTIONS = 2
_DEFECT = 0.5
"""The surrogate is corrected if it differs from the plant by more than this share of the plant's error."""


@dataclass(frozen=True)
class Refined:
    params: Params
    estimates: dict[str, dict[str, Estimate]]
    exact: list[Subject] | None
    """If the surrogate's own error mattered: the subjects without it, each for a fit on its own."""
    needless_table: bool


def refine(
    subjects: list[Subject], chosen: Sequence[Candidate], replay: _Replay, each: Map, stop: Event
) -> Refined:
    """If the plant differs from the surrogate, the difference is taken off the readings for more steps."""
    starts = {subject.name: subject.start for subject in subjects}
    subjects = [subject.with_start(found.centre) for subject, found in zip(subjects, chosen, strict=True)]
    variables = _variables(subjects, [_fitted(*pair) for pair in zip(subjects, chosen, strict=True)])
    as_replayed, long = with_own_limits(subjects, {}), any(each.data.is_long for each in subjects)
    tolerance = _TOLERANCE if len(subjects) == 1 else _TOLERANCE_IF_LONG if long else _TOLERANCE_OF_MANY

    def improved(aims: list[Subject], values: Mapping[str, Values]) -> dict[str, Values]:
        problem = Problem(aims, values, variables, each)
        found = descend(
            problem, problem.point[None], tolerance * len(subjects), _MOST_STEPS, stop, sparing=long
        )
        return problem.values(found.point)

    def errors(values: Mapping[str, Values]) -> Floats:
        plant = replay(_params(values))
        return np.array([_size(s, plant[s.name] - s.data.track.measured) for s in subjects])

    def defects(values: Mapping[str, Values], **changes: float) -> list[Floats]:
        plant, problem = replay(_params(values, **changes)), Problem(as_replayed, values, variables)
        return [plant[s.name] - problem.simulate(s, problem.point[None])[0] for s in as_replayed]

    aims, exact = subjects, None
    values = improved(aims, {s.name: found.values for s, found in zip(subjects, chosen, strict=True)})
    if sum(map(_size, subjects, defects(values))) > _DEFECT * errors(values).sum() and not stop.is_set():
        better = values
        for _ in range(_CORRECTIONS):
            # Rounding is no defect: taking it off would fit the ticks, and the intervals would not hold.
            found = zip(subjects, defects(better, encoder_step=0, encoder_noise=0), strict=True)
            corrected = [s.with_track(measured=s.data.track.measured - defect) for s, defect in found]
            better = improved(corrected, better)
        if np.log(errors(better) / errors(values)).sum() < 0:
            aims, values = corrected, better
        exact = [
            replace(_alone(s, Problem(corrected, better, variables)), start=starts[s.name]) for s in corrected
        ]

    others = _variables(subjects, [_unfitted(*pair) for pair in zip(subjects, chosen, strict=True)])
    problem = Problem(aims, values, variables + others, each)
    fitted = np.arange(len(problem.point)) < len(variables)
    estimated = estimates(problem, fitted)
    return Refined(_params(values), estimated, exact, subjects[0].has_table and is_needless(problem))


def _alone(subject: Subject, problem: Problem) -> Subject:
    """With what the other joints' biases do taken off the readings as well."""
    track, own = subject.data.track, problem.values(problem.point)[subject.name]
    others = problem.simulate(subject, problem.point[None])[0] - track.simulate(own)[0]
    return subject.with_track(measured=track.measured - others)


def _params(values: Mapping[str, Values], **changes: float) -> Params:
    return {joint: servo_of(own | changes) for joint, own in values.items()}


def _variables(subjects: list[Subject], names: Sequence[Collection[str]]) -> list[Variable]:
    variables = []
    for name in PARAMETERS:
        having = [subject for subject, own in zip(subjects, names, strict=True) if name in own]
        variables += [Variable(name, (each.name,)) for each in having if name not in each.rules.shared]
        if sharing := tuple(each.name for each in having if name in each.rules.shared):
            variables.append(Variable(name, sharing))
    return variables


def _fitted(subject: Subject, chosen: Candidate) -> set[str]:
    table = set(TABLE) - subject.rules.fixed if subject.has_table else set()
    return table.union(chosen.names - set(TABLE))


def _unfitted(subject: Subject, chosen: Candidate) -> set[str]:
    return {name for group in extras(subject) for name in group} - chosen.names


def _size(subject: Subject, errors: Floats) -> float:
    """The mean on the training blocks, and never quite 0."""
    return float(np.abs(errors[subject.data.training]).mean()) + TICK_RAD / 100
