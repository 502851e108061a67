"""Finds the fewest hypotheses that explain one joint."""

import math
from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from servotwin_core.units import TICK_RAD
from servotwin_identify.diagnosis.explanation import FAR_BENT, Explanation, Hypotheses, reset
from servotwin_identify.diagnosis.forecast import Forecast
from servotwin_identify.engine.faults import FAULT_OF, FAULTS, Fault, Hypothesis, equivalents
from servotwin_identify.engine.problem import Subject, Values

FITTED = 3
"""How many of the hypotheses with the best forecasts are fitted in each round."""
_MOST_HYPOTHESES = 4
_MOST_MOVES = 6
_LEAST_GAIN = 0.5
"""Of cost. Two runs of one fit differ by as much."""
_OPTIMISM = 2.5
"""By how much a fit may beat its forecast."""
AS_LIKELY = 2.5
"""Explanations whose costs differ by less, which is odds of 12 to 1, are not told apart."""
MUCH_LEFT = 30.0
"""Of cost: about what a joint has whose error is half as much again as its rounding."""
_SILENT = {("max_speed",), ("max_acceleration",), ("max_pwm",), ("backlash",)}
"""The hypotheses that change nothing until they bite."""
FELT_RAD = 0.3 * TICK_RAD
"""What moves a joint by less than this on average is nothing to it."""
_CHEAPEST = min(fault.cost for fault in FAULTS.values())
_OTHER_WINDING = 1.85
"""Times `kt` and `R`: about the step from a 7.4 V winding to a 12 V one."""


def explain(subject: Subject, hint: Explanation | None = None) -> Explanation:
    """From scratch. `hint` is of another joint or load, and its hypotheses are tried first."""
    found = [Explanation(subject, (), [subject.values])]
    if found[0].room > _CHEAPEST and hint and hint.free:
        freed = {name: hint.values[name] for each in hint.free for name in each}
        found.append(Explanation(subject, hint.free, [subject.values | freed]))
    best = min(found, key=_cost)
    if not best.free and best.room > _CHEAPEST:
        # A large fault bends the healthy fit, so the first hypotheses start from the simulator instead.
        best = min([best, *_with_one_more(subject, frozenset(), subject.values, best.cost)], key=_cost)
    return improve(best)


def improve(best: Explanation, thorough: bool = False) -> Explanation:
    """Drop, add and exchange hypotheses, one at a time, for as long as that lowers the cost.

    If `thorough`, a joint that no good forecast explains has every hypothesis fitted.
    """
    best = prune(best.afresh()) if best.free else best
    for _ in range(_MOST_MOVES):
        others = _neighbours(best, thorough)
        if (better := next((each for each in others if _beats(each, best)), None)) is None:
            break
        best = better
    return best


def _beats(other: Explanation, best: Explanation) -> bool:
    """By its cost, and also by its `room`, in which a loss below the encoder's rounding gains nothing."""
    return other.cost < best.cost - _LEAST_GAIN and other.room < best.room


def reconsidered(best: Explanation) -> Explanation:
    """A thorough search, which starts anew if much is left.

    A limit, a delay and inertia each mimic the other two, so adding one at a time can miss all three.
    """
    best, subject = improve(best, thorough=True), best.subject
    if best.bend > FAR_BENT and len(best.free) < _MOST_HYPOTHESES:
        unbent = subject.values | {name: best.values[name] for each in best.free for name in each}
        other = min(_with_one_more(subject, best.free, unbent, math.inf, every=True), key=_cost, default=best)
        best = improve(other) if _beats(other, best) else best
    if best.left <= MUCH_LEFT or not best.free & _SILENT:
        return best
    tried, delay, inertia = trials(subject, subject.values), ("delay",), ("armature",)
    lags = [
        {"delay": late, "armature": heavier * subject.start.armature}
        for late, heavier in product((0.0, *FAULTS["delay"].tries[::2]), (1, 4))
    ]
    fresh = (
        Explanation(subject, {limit, delay, inertia}, [own | lag for own, lag in product(tried[limit], lags)])
        for limit in sorted(_SILENT)
    )
    other = improve(min(fresh, key=_cost))
    return improve(other, thorough=True) if other.cost < best.cost else best


def _neighbours(best: Explanation, thorough: bool) -> Iterator[Explanation]:
    """The best explanation with a narrower hypothesis, with one more, and then with each one exchanged."""
    subject, left = best.subject, best.left
    for wide, narrow in product(best.free, FAULT_OF):
        if set(narrow) < set(wide):
            start = reset(subject, best.values, [wide]) | {name: best.values[name] for name in narrow}
            yield Explanation(subject, best.free - {wide} | {narrow}, [start])
    gain, both = FAULTS["gain"], {*FAULTS["gain"].hypotheses, *FAULTS["strength"].hypotheses}
    if both <= best.free:  # Together they are another winding.
        ((winding, motor),) = equivalents(gain, best.values, subject).items()
        start = reset(subject, best.values, gain.hypotheses) | motor
        yield Explanation(subject, best.free - both | {winding}, [start])
    reaches = [best.cost] * (left > _CHEAPEST) + [math.inf] * (thorough and left > MUCH_LEFT)
    for to_beat in reaches if len(best.free) < _MOST_HYPOTHESES else ():
        others = _with_one_more(subject, best.free, best.values, to_beat)
        if richer := min(others, key=_cost, default=None):
            yield prune(richer.afresh(), keep=richer.free - best.free)
    if (best.leaves_only_noise or thorough) and (len(best.free) > 1 or left > _CHEAPEST):
        for hypothesis in _dearest_first(best.free):
            rest = best.without([hypothesis]).afresh()
            others = _with_one_more(subject, rest.free, rest.values, best.cost + AS_LIKELY, [hypothesis])
            if other := min(others, key=_cost, default=None):
                yield prune(other.afresh(), keep=other.free - rest.free)


def _dearest_first(hypotheses: Collection[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda each: (-FAULT_OF[each].cost, each))


def prune(best: Explanation, keep: Collection[Hypothesis] = ()) -> Explanation:
    """Without each hypothesis that does not pay for itself on the parts that were not fitted."""
    for hypothesis in _dearest_first(best.free - set(keep)):
        simpler = best.without([hypothesis])
        if simpler.cost < best.cost or simpler.room < best.room or simpler.predicts_better(best):
            best = simpler
    return best


def substitutes(best: Explanation, fault: Fault) -> list[Explanation]:
    """Fits in which another fault takes the place of this one about as well or better."""
    free = best.free - set(fault.hypotheses)
    start = reset(best.subject, best.values, fault.hypotheses)
    alike = {
        each: own for each, own in equivalents(fault, best.values, best.subject).items() if each not in free
    }
    near = [
        Explanation(best.subject, free | {each}, [start | own]).afresh().tied_with(best)
        for each, own in alike.items()
    ]
    others = _with_one_more(
        best.subject, free, start, best.cost + 2 * AS_LIKELY, [*fault.hypotheses, *alike], every=True
    )
    near += [each.afresh() for each in others if each.misfit < best.misfit + 10 * AS_LIKELY]
    return [each for each in near if is_rival(each, best)]


def is_rival(other: Explanation, best: Explanation) -> bool:
    """Whether the log does not tell them apart, or not by enough to outweigh that `other` is the commoner."""
    return other.misfit < best.misfit + AS_LIKELY or other.cost < best.cost + AS_LIKELY


def absorbed(best: Explanation, fault: Fault, into: Fault) -> Explanation | None:
    """The fit in which `into` does the work of `fault` as well, if they are equivalent and it is as good."""
    free, start = best.free - set(fault.hypotheses), reset(best.subject, best.values, fault.hypotheses)
    for hypothesis, own in equivalents(fault, best.values, best.subject).items():
        if hypothesis in into.hypotheses:
            one = Explanation(best.subject, free | {hypothesis}, [start | own]).afresh()
            if one.tied_with(best).misfit < best.misfit + AS_LIKELY:
                return prune(one, keep=[hypothesis])
    return None


def trials(subject: Subject, values: Values) -> dict[Hypothesis, list[Values]]:
    """For each hypothesis, `values` with the sizes that it starts from."""
    found = {}
    for hypothesis, fault in FAULT_OF.items():
        changes = [{hypothesis[0]: each} for each in fault.tries]
        if fault is FAULTS["winding"]:
            factors = _OTHER_WINDING, 1 / _OTHER_WINDING
            changes = [{name: factor * subject.values[name] for name in hypothesis} for factor in factors]
        found[hypothesis] = [values | each for each in changes]
    return found


def _with_one_more(
    subject: Subject,
    free: Hypotheses,
    values: Values,
    to_beat: float,
    but: Collection[Hypothesis] = (),
    every: bool = False,
) -> Iterator[Explanation]:
    """Fits of the hypotheses whose forecasts are best, and near `to_beat` or better.

    Once one fits down to the rounding, only a likelier one can beat it. The others are left, unless `every`.
    """
    forecast = Forecast(subject, values)
    tried = {each: own for each, own in trials(subject, values).items() if each not in {*free, *but}}
    everything = [values, *(each for own in tried.values() for each in own)]
    readings = subject.data.track.simulate(*everything)
    expected, first = [], 1
    for hypothesis, own in tried.items():
        rows = list(range(first, first + len(own)))
        first += len(own)
        if hypothesis in _SILENT:  # Where it changes nothing, it has no slope to follow.
            rows = [row for row in rows if not np.abs(readings[row] - readings[0]).mean() < FELT_RAD]
        else:
            rows.append(0)
        if rows:
            costs, starts = forecast.fits(
                free | {hypothesis}, [everything[row] for row in rows], readings[rows]
            )
            expected.append((float(costs.min()), hypothesis, starts))
    floor = math.inf
    expected.sort(key=lambda each: each[0])
    for cost, hypothesis, starts in expected if to_beat == math.inf else expected[:FITTED]:
        if cost < to_beat + _OPTIMISM and (every or FAULT_OF[hypothesis].cost < floor):
            yield (found := Explanation(subject, free | {hypothesis}, starts))
            floor = min(floor, found.left)


def _cost(explanation: Explanation) -> float:
    return explanation.cost
