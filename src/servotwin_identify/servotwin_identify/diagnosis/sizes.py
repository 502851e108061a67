"""From explanations to the faults that are worth a finding: each with its size, interval and rivals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from servotwin_identify.diagnosis.explanation import Explanation, charge
from servotwin_identify.diagnosis.joint_search import AS_LIKELY, absorbed, is_rival, prune, substitutes
from servotwin_identify.diagnosis.result import Interval
from servotwin_identify.engine.faults import FAULTS, HEALTHY_SPREAD, Fault

_MOST = 0.75
"""Of the joints that move: a fault that so many have in a like size is one finding."""
_ALIKE = 0.15
"""Sizes within this share of each other are alike, whatever their intervals."""
_CLEAR = 0.4
"""The whole interval must be this far from healthy, on the scale of `Fault.distance`."""
_FEWEST_NEIGHBOURS = 3
_FINEST = 0.4
"""A fault is worth a finding from this distance on if all the other joints are just as simulated."""
_CONTESTED = 3
"""A rival to a fault that many joints share must fit this many of them."""


@dataclass(frozen=True)
class Size:
    """How large a fault is, on one joint or on several."""

    fault: Fault
    joints: tuple[str, ...]
    value: float
    interval: Interval
    distance: float
    rivals: tuple["Size", ...] = ()
    """Other faults that fit about as well."""
    everywhere: bool = False

    def agrees_with(self, value: float) -> bool:
        """Whether the fault could be of that size."""
        margin = _ALIKE * abs(value - (self.fault.unit == "ratio"))
        return self.interval[0] - margin <= value <= self.interval[1] + margin


def measure(found: Explanation, fault: Fault) -> Size:
    """The size of a fault on a joint whose explanation has it."""
    value = fault.size(found.values, found.subject)
    distance = abs(fault.distance(value, found.subject))
    return Size(fault, (found.subject.name,), value, found.interval(fault), distance)


def pooled(values: Sequence[float], intervals: Sequence[Interval]) -> tuple[float, Interval]:
    """One estimate from several that may share an error: no surer than the surest, nor than they agree."""
    halves = np.maximum(
        [max(high - value, value - low) for value, (low, high) in zip(values, intervals, strict=True)], 1e-9
    )
    known = np.isfinite(halves) & np.isfinite(values)
    if not known.any():
        return values[0], intervals[0]
    weights, own = halves[known] ** -2, np.array(values)[known]
    mean = float(np.average(own, weights=weights))
    half = math.hypot(halves[known].min(), math.sqrt(np.average((own - mean) ** 2, weights=weights)))
    return mean, (mean - half, mean + half)


def with_shared_faults(explanations: dict[str, Explanation]) -> dict[str, Explanation]:
    """Try a fault that two joints have on all the others, where it need not pay for itself again."""
    counts = {
        each: sum(bool(set(each.hypotheses) & own.free) for own in explanations.values())
        for each in FAULTS.values()
    }
    for fault in sorted(counts, key=lambda each: -counts[each]):
        having = [each for each in explanations.values() if set(fault.hypotheses) & each.free]
        if len(having) < 2:
            continue
        example = sorted(having, key=lambda each: fault.size(each.values, each.subject))[len(having) // 2]
        free = example.free & set(fault.hypotheses)
        start = {name: example.values[name] for each in free for name in each}
        tried, spare = {}, (1 - _MOST) * len(explanations)
        for name, own in explanations.items():
            if own in having:
                tried[name] = own
            elif spare >= 0:
                starts = [own.values | start, own.subject.values | start]
                richer = prune(Explanation(own.subject, own.free | free, starts), keep=free)
                fits = richer.cost - charge(free) < own.cost + 1
                if fits and measure(richer, fault).agrees_with(fault.size(example.values, example.subject)):
                    tried[name] = richer
                else:
                    spare -= 1
        if spare >= 0 and _common([measure(each, fault) for each in tried.values()], explanations):
            explanations = explanations | tried
    return explanations


def notable_sizes(explanations: dict[str, Explanation]) -> tuple[dict[str, Explanation], list[Size]]:
    """The faults that are worth a finding, and the explanations that they come from."""
    explanations, doubles = dict(explanations), {}
    for name, found in explanations.items():
        explanations[name], doubles[name] = _counted_once(found, explanations)
    shared = _shared(explanations)
    rivals: dict[tuple[str, Fault], tuple[Size, ...]] = {}
    for name in explanations:
        for fault in FAULTS.values():
            found = explanations[name]
            is_shared = fault in shared and name in shared[fault].joints
            if not is_shared and (name, fault) not in rivals and _stands_out(found, fault, explanations):
                explanations[name], kept, others = _contested(found, fault)
                rivals |= {(name, kept): others} if kept else {}
    shared = _shared(explanations) | shared  # The contests may have ended alike on most joints.
    sizes = [_with_rivals(size, explanations) for size in shared.values()]
    for (name, fault), others in rivals.items():
        if fault in shared and name in shared[fault].joints:
            continue
        size, least = measure(explanations[name], fault), _least_distance(name, fault, explanations)
        if _is_clear(size, explanations[name], least):
            double = doubles[name].get(fault)
            if double and all(each.fault.cause != double.fault.cause for each in others):
                others = (*others, double)
            sizes.append(replace(size, distance=size.distance / least, rivals=others))
    return explanations, sizes


def _shared(explanations: Mapping[str, Explanation]) -> dict[Fault, Size]:
    """The faults that most joints have in a like size."""
    shared = {}
    for fault in FAULTS.values():
        own = [measure(each, fault) for each in explanations.values() if set(fault.hypotheses) & each.free]
        if common := _common(own, explanations):
            shared[fault] = common
    return shared


def _counted_once(
    found: Explanation, explanations: Mapping[str, Explanation]
) -> tuple[Explanation, dict[Fault, Size]]:
    """With one fault for two that act alike, such as friction and a dead band, where one fits as well.

    A fit can split one fault between the two in any proportion. Also returns what each survivor took in.
    """
    taken = {}
    notable = [each for each in FAULTS.values() if _stands_out(found, each, explanations)]
    for fault, into in permutations(sorted(notable, key=lambda each: -each.cost), 2):
        both = _stands_out(found, fault, explanations) and _stands_out(found, into, explanations)
        if both and (one := absorbed(found, fault, into)):
            if set(fault.hypotheses) & found.free:
                taken[into] = measure(found, fault)
            found = one
    return found, taken


def _stands_out(found: Explanation, fault: Fault, explanations: Mapping[str, Explanation]) -> bool:
    distance = abs(fault.distance(fault.size(found.values, found.subject), found.subject))
    if set(fault.hypotheses) & found.free:
        return distance > _FINEST
    # The healthy prior holds a value back, so one that is nearly notable is set free to see.
    healthy = set(fault.parameters) <= HEALTHY_SPREAD.keys()
    return (
        healthy
        and distance > _FINEST
        and distance > 0.75 * _least_distance(found.subject.name, fault, explanations)
    )


def _contested(found: Explanation, fault: Fault) -> tuple[Explanation, Fault | None, tuple[Size, ...]]:
    """Hold a fault against its absence and against other faults. Returns the winner, and its rivals."""
    if not set(fault.hypotheses) & found.free:
        freed = min(
            (Explanation(found.subject, found.free | {each}, [found.values]) for each in fault.hypotheses),
            key=lambda each: each.cost,
        )
        absent = freed.without(fault.hypotheses, pinned=fault.parameters)
        if absent.cost < freed.cost or not freed.predicts_better(absent):
            return found, None, ()
        found = freed
    ranked = sorted([(found, fault), *_other_faults(found, fault)], key=lambda each: each[0].cost)
    best, winner = ranked[0]
    others = {own.cause: measure(each, own) for each, own in ranked[:0:-1] if is_rival(each, best)}
    if best is not found:  # A tie gave it a cost that holds only in this contest.
        best = best.on(best.subject)
    return best, winner, tuple(size for cause, size in others.items() if cause != winner.cause)


def _other_faults(found: Explanation, fault: Fault) -> Iterator[tuple[Explanation, Fault]]:
    for each in substitutes(found, fault):
        (hypothesis,) = each.free - found.free
        yield each, next(other for other in FAULTS.values() if hypothesis in other.hypotheses)


def _with_rivals(size: Size, explanations: Mapping[str, Explanation]) -> Size:
    """A fault of many joints, with the others that fit each of those that show it best."""
    surest = sorted(size.joints, key=lambda name: float(np.ptp(explanations[name].interval(size.fault))))
    rivals: dict[Fault, Size] | None = None
    for name in surest[:_CONTESTED]:
        if rivals != {}:
            own = {
                other: measure(each, other) for each, other in _other_faults(explanations[name], size.fault)
            }
            rivals = (
                own if rivals is None else {other: each for other, each in rivals.items() if other in own}
            )
    return replace(
        size, rivals=tuple(each for each in (rivals or {}).values() if each.fault.cause != size.fault.cause)
    )


def _common(sizes: Sequence[Size], explanations: Mapping[str, Explanation]) -> Size | None:
    """The one size that most joints agree with, if half of them show it."""
    if len(sizes) < max(2, _MOST * len(explanations)):
        return None
    middle = float(np.median([each.value for each in sizes]))
    alike = [each for each in sizes if each.agrees_with(middle)]
    showing = [each for each in alike if _is_clear(each, explanations[each.joints[0]], _FINEST)]
    if len(alike) < _MOST * len(explanations) or len(showing) < max(2, len(explanations) / 2):
        return None
    value, interval = pooled([each.value for each in alike], [each.interval for each in alike])
    distance = float(np.median([each.distance for each in showing]))
    joints = tuple(each.joints[0] for each in alike)
    return Size(sizes[0].fault, joints, value, interval, distance, everywhere=True) if distance >= 1 else None


def _is_clear(size: Size, found: Explanation, least: float) -> bool:
    ends = [
        size.fault.distance(max(each, 1e-9) if size.fault.unit == "ratio" else each, found.subject)
        for each in size.interval
    ]
    # A value that ran into the end of the search's range was not measured. Friction is at least that much.
    if size.fault.cause != "friction" and found.is_at_a_bound(size.fault):
        return False
    return size.distance >= least and ends[0] * ends[1] > 0 and min(map(abs, ends)) > _CLEAR * least


def _least_distance(joint: str, fault: Fault, explanations: Mapping[str, Explanation]) -> float:
    """From which a fault of this joint is worth a finding: less where its neighbours are as simulated."""
    others = [each for name, each in explanations.items() if name != joint and not each.free]
    if len(others) < _FEWEST_NEIGHBOURS:
        return 1.0
    # A joint that is not explained down to its rounding may hide any healthy difference.
    if np.median([each.room for each in others]) > AS_LIKELY * 2:
        return 1.0
    widest = max(abs(fault.distance(fault.size(each.values, each.subject), each.subject)) for each in others)
    return min(max(4 * widest, _FINEST), 1.0)
