"""Fits all joints together on the whole logs, and checks the surrogate against the plant."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np

from mujoco_sim_node.params import Params, ServoParams
from replay_compare.fit import _intervals
from replay_compare.fit._descent import DIFFERENCE, descend
from replay_compare.fit._problem import Map, Problem, Subject, Values, Variable
from replay_compare.fit._registers import with_own_limits
from replay_compare.fit._selection import Candidate
from replay_compare.fit.parameters import PARAMETERS, TABLE
from replay_compare.fit.result import Estimate
from servotwin_core.units import TICK_RAD, Floats

Replay = Callable[[Params], Mapping[str, Floats]]
"""The plant's readings along each joint's track."""

_TOLERANCE = 0.002
_MOST_STEPS = 8
_MOST_CORRECTIONS = 3
_DEFECT = 0.5
"""The surrogate is corrected if it differs from the plant by more than this share of the plant's error."""


@dataclass(frozen=True)
class Refined:
    params: Params
    estimates: dict[str, dict[str, Estimate]]


def refine(
    subjects: list[Subject], chosen: Sequence[Candidate], replay: Replay, each: Map, stop: Event
) -> Refined:
    """Where the plant differs from the surrogate, the difference is taken off the readings for a new round."""
    values = {subject.name: candidate.values for subject, candidate in zip(subjects, chosen, strict=True)}
    variables = _variables(subjects, [_fitted(*pair) for pair in zip(subjects, chosen, strict=True)])
    corrected = subjects
    lowest, best = np.inf, (corrected, values)
    for _ in range(_MOST_CORRECTIONS + 1):
        problem = Problem(corrected, values, variables, each)
        point = descend(problem, problem.point[None], _TOLERANCE * len(subjects), _MOST_STEPS, stop).point
        values = problem.values(point)
        plant = replay(_params(values))
        errors = np.array([_size(s, plant[s.name] - s.data.track.measured) for s in subjects])
        if np.log(errors).sum() >= lowest:
            break
        lowest, best = np.log(errors).sum(), (corrected, values)
        defects = {
            s.name: plant[s.name] - problem.simulate(s, point[None])[0] for s in with_own_limits(subjects, {})
        }
        if stop.is_set() or np.all([_size(s, defects[s.name]) for s in subjects] < _DEFECT * errors):
            break
        corrected = [s.with_track(measured=s.data.track.measured - defects[s.name]) for s in subjects]

    corrected, values = best
    others = _variables(subjects, [_unfitted(*pair) for pair in zip(subjects, chosen, strict=True)])
    problem = Problem(corrected, values, variables + others, each)
    fitted = np.arange(len(problem.point)) < len(variables)
    return Refined(
        _params(values), _intervals.estimates(problem, problem.slopes(problem.point, DIFFERENCE), fitted)
    )


def _params(values: Mapping[str, Values]) -> Params:
    return {joint: ServoParams(**own) for joint, own in values.items()}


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
    return {name for group in subject.extras for name in group} - chosen.names


def _size(subject: Subject, errors: Floats) -> float:
    """The mean on the training blocks, and never quite 0."""
    return float(np.abs(errors[subject.data.training]).mean()) + TICK_RAD / 100
