"""Confirms each finding in the plant, and measures how much of the gap it explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mujoco_sim_node.params import Params
from servotwin_core.units import Floats
from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.changes import Change, State
from servotwin_identify.diagnosis.joint_search import FELT_RAD
from servotwin_identify.diagnosis.result import Finding
from servotwin_identify.diagnosis.sizes import Size
from servotwin_identify.engine.faults import FAULT_OF
from servotwin_identify.engine.problem import Values

_LEAST_SAVED = 0.2
"""Of a joint's error."""
_LEAST_SHARE = 0.03
"""Of the gap that the other findings leave."""


@dataclass(frozen=True)
class Candidate:
    """A finding that the surrogate supports, and what puts it into the plant."""

    finding: Finding
    size: Size | None = None
    change: Change | None = None
    later_than_the_rest: bool = False
    """Whether it is a real joint's delay whose whole interval lies well beyond those of the other joints."""


@dataclass(frozen=True)
class Confirmed:
    """The findings that the plant bears out, and the plant with just those put in."""

    findings: dict[Finding, float]
    """Each with the radians of the joints' summed error that it saves."""
    case: Case
    params: Params
    readings: Floats
    errors: Floats


def confirm(mended: Case, state: State, candidates: Sequence[Candidate], unfitted: Floats) -> Confirmed:
    """Keep each candidate without which the plant is noticeably further from the log.

    Where the model is exact, that is tried with the servos' healthy differences in. Otherwise those could
    have been bent to suit a candidate. So it must then stand without them, remove a good part of its joints'
    error, and help on the blocks that no fit has seen. Only errors of calibration stay in, and the
    differences of a joint that is far later than the rest, since less friction would hide that lag.

    What the findings save together is divided in proportion to what each is missed by.
    """
    fitted = {name: each.values for name, each in state.explanations.items()}
    simulated = {name: each.subject.values for name, each in state.explanations.items()}
    unnamed = [each for each in state.changes if not state.is_notable(each)]
    background = fitted if state.is_exact else _as_calibrated(simulated, state)

    def replay(
        chosen: Sequence[Candidate], rest: dict[str, Values]
    ) -> tuple[Case, dict[str, Values], Floats]:
        """With the `chosen` candidates in, the others out, and all other parameters as in `rest`."""
        changes = [each.change for each in chosen]
        changes += [each for each in unnamed if rest is fitted or state.follows_from_offset(each)]
        case = mended
        for change in (each for each in state.changes if each in changes):
            case = change.applied_to(case)
        others = [each for each in candidates if each not in chosen]
        values = _taking(_taking(rest, simulated, others), fitted, chosen)
        return case, values, case.replay(values)

    @cache
    def errors(left_out: tuple[int, ...], as_fitted: tuple[str, ...]) -> Floats:
        """On all blocks and on the unseen ones, without some candidates and with some joints as fitted."""
        chosen = [each for number, each in enumerate(candidates) if number not in left_out]
        rest = background | {joint: fitted[joint] for joint in as_fitted}
        case, _, readings = replay(chosen, rest)
        return np.array([case.errors(readings), case.errors(readings, unseen=True)])

    def saving(numbers: tuple[int, ...]) -> float | None:
        """What these candidates of the same joints save together. None if that is too little."""
        first = candidates[numbers[0]]
        late = any(candidates[each].later_than_the_rest for each in numbers)
        as_fitted = first.size.joints if first.size and late else ()
        without = errors(numbers, as_fitted)
        own = [mended.robot.index(name) for name in first.size.joints] if first.size else slice(None)
        saved, unseen = np.minimum(without - errors((), as_fitted), math.pi)[:, own].sum(axis=1).tolist()
        part = float(without[0].mean() if first.change else without[0, own].sum())
        much = unseen > 0 and saved > max(_LEAST_SAVED * part, _LEAST_SHARE * float(without[0].sum()))
        certain = first.change and first.change.certain
        return max(saved, 0.0) if certain or (saved > FELT_RAD and (state.is_exact or much)) else None

    alone = {number: saved for number in range(len(candidates)) if (saved := saving((number,))) is not None}
    by_joints: dict[object, tuple[int, ...]] = {}
    for number in alone:
        key = size.joints if (size := candidates[number].size) else number
        by_joints[key] = (*by_joints.get(key, ()), number)
    # Two faults of one joint may each be needed only to cancel the other.
    kept = {
        candidates[each].finding: alone[each]
        for numbers in by_joints.values()
        if state.is_exact or len(numbers) == 1 or saving(numbers) is not None
        for each in numbers
    }
    case, values, readings = replay([each for each in candidates if each.finding in kept], simulated)
    left = case.errors(readings)
    # Findings that leave their joints no closer to an exact log only stood in for something else.
    worse = {name for name, more in zip(mended.robot.names, left - unfitted, strict=True) if more > -FELT_RAD}
    harmful = [each.finding for each in candidates if each.size and worse.issuperset(each.size.joints)]
    if state.is_exact and kept.keys() & harmful:
        kept = {each: saved for each, saved in kept.items() if each not in harmful}
        case, values, readings = replay([each for each in candidates if each.finding in kept], simulated)
        left = case.errors(readings)
    scale = max(float((unfitted - left).sum()), 0.0) / max(sum(kept.values()), 1e-12)
    findings = {each: scale * saved for each, saved in kept.items()}
    return Confirmed(findings, case, case.servos(values), readings, left)


def _as_calibrated(values: dict[str, Values], state: State) -> dict[str, Values]:
    """`values`, with each offset and scale that the search found, even if it is too small for a finding.

    One that moves a joint further than a fault does leaves the mean absolute error the same with and without
    that fault, and so would hide it.
    """
    return {
        joint: values[joint]
        | {name: own.values[name] for each in own.free if FAULT_OF[each].mistake for name in each}
        for joint, own in state.explanations.items()
    }


def _taking(
    values: dict[str, Values], other: dict[str, Values], candidates: Sequence[Candidate]
) -> dict[str, Values]:
    """`values`, with the candidates' parameters as `other` has them."""
    values = dict(values)
    for size in (each.size for each in candidates if each.size):
        for joint in size.joints:
            values[joint] = values[joint] | {name: other[joint][name] for name in size.fault.parameters}
    return values
