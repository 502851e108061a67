"""Finds the fewest changes of signs, zeros, ids, masses and surroundings that explain all joints."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from servotwin_core.units import TICK_RAD
from servotwin_identify.diagnosis.changes import COST, Change, State
from servotwin_identify.diagnosis.explanation import Explanation, reset
from servotwin_identify.diagnosis.joint_search import AS_LIKELY, FITTED, MUCH_LEFT
from servotwin_identify.diagnosis.screen import Screen
from servotwin_identify.engine.faults import FAULTS, equivalents

_MOST_CHANGES = 4
_STEPS = (0.12, 0.035)
"""Radians, or logarithms of a ratio: the steps in which the best size is sought."""
_MOST_STEPS = 5
_EDGE_COST = 3.0
"""What the end of a size's interval adds to the cost."""
_FAR_RAD = 0.06
_HEALTHY_LOAD = 0.13
"""A joint whose load is further off has more than that, since the prior holds it back."""
_WEAKER_MOTOR = set(FAULTS["strength"].hypotheses)


def with_best_changes(state: State) -> State:
    """Make the change that explains most, for as long as one pays for itself."""
    for _ in range(_MOST_CHANGES - len(state.changes)):
        tried = [state.changed(each) for each in _worth_fitting(state)]
        # One that is far behind at a rough size will not win at its best.
        hopeless = (state.cost + min((each.cost for each in tried), default=0)) / 2 + 4 * AS_LIKELY
        tried = [_sized(state, each) if each.cost < hopeless else each for each in tried]
        best, *others = sorted(
            [state, *tried, *_with_true_angles(state)], key=lambda each: _rank(state, each)
        )
        if best is state:
            break
        again = min(_carried_back(state, best), _with_other_windings(state, best), key=lambda each: each.cost)
        if again.cost < min(best.cost, state.cost - 1):
            state = again
            continue
        if _only_follows_rounding(state, best):
            break
        change, near = best.changes[-1], (each for each in others if each.cost < best.cost + AS_LIKELY)
        rivals = [
            each.changes[-1] for each in near if each is not state and each.is_notable(each.changes[-1])
        ]
        if change.kind == "masses" and _may_be_the_motors(state, best):
            rivals.append(replace(change, kind="motor"))
        state = replace(best, changes=(*state.changes, replace(change, rivals=tuple(rivals))))
        state = _without_stand_ins(state)
    return state


def _carried_back(state: State, changed: State) -> State:
    """Without the change, but with the fits that it led to: those alone may have been the gain."""
    moved = changed.changes[-1].sources(state.case)
    if not moved:
        return state
    afresh, explanations = state.changed(Change("offset", tuple(moved))).explanations, {}
    for name, found in changed.explanations.items():
        logged = moved[name][0] if name in moved else name
        explanations[logged] = min(
            afresh[logged], found.on(state.case.subjects[logged]), key=lambda each: each.cost
        )
    return replace(state, explanations=explanations)


def _without_stand_ins(state: State) -> State:
    """Without each earlier change that only stood in for the latest one."""
    for doubted in (each for each in state.changes[:-1] if not (each.certain or each.surface)):
        undone = state.changed(replace(doubted, size=-doubted.size))
        undone = replace(undone, changes=tuple(each for each in state.changes if each is not doubted))
        state = undone if undone.cost < state.cost else state
    return state


def _rank(state: State, found: State) -> float:
    """Masses that fit as well as weaker motors take their place, and name them as a rival."""
    return found.cost - AS_LIKELY * _replaces_motors(state, found)


def _replaces_motors(state: State, found: State) -> bool:
    return found is not state and found.changes[-1].kind == "masses" and bool(_motor_ratios(state))


def _only_follows_rounding(state: State, found: State) -> bool:
    """Whether a change pays for itself only by losses below the encoders' rounding, which are no evidence."""
    allowance = AS_LIKELY * _replaces_motors(state, found)
    return found.room + found.charge > state.room + state.charge + allowance


def _worth_fitting(state: State) -> list[Change]:
    """The changes with the best forecasts."""
    forecasts = Screen(state).candidates()
    # A forecast knows gravity alone. If some joints are explained exactly, the others deserve the doubt.
    left = sum(each.left for each in state.explanations.values())
    needed = 0.25 if state.any_leaves_only_noise and left > MUCH_LEFT else 0.75
    worth = [each for cost, each in forecasts if cost < min(-needed * COST[each.kind], forecasts[0][0] / 2)]
    worth = worth[:FITTED]
    if state.any_leaves_only_noise:
        # What moves a joint besides gravity changes most with its own sign or id.
        odd = [name for name, each in state.explanations.items() if each.room > MUCH_LEFT / 2]
        worst = sorted(odd, key=lambda name: -state.explanations[name].room)[:FITTED]
        own = (
            each
            for _, each in forecasts
            if each.kind in ("inverted", "swapped") and set(each.joints) <= set(worst)
        )
        untried = [each for each in own if each not in worth]
        worth += [each for each in untried if each.kind == "swapped"][:2]
        worth += [each for each in untried if each.kind == "inverted"][:1]
    loads = [each.values["load_ratio"] for each in state.explanations.values() if each.leaves_only_noise]
    ratios = _motor_ratios(state) or [each**1.5 for each in loads if abs(math.log(each)) > _HEALTHY_LOAD]
    if ratios and all(each.kind != "masses" for each in (*worth, *state.changes)):
        worth.append(Change("masses", state.case.robot.names, float(np.median(np.log(ratios)))))
    return worth


def _sized(state: State, found: State) -> State:
    """`found` is `state` with one more change. Returns it at the size that fits best, with its interval."""
    change = found.changes[-1]
    if change.kind != "offset" and change.cause != "model":
        return found
    tried = {round(change.size, 6): found}

    def cost(size: float) -> float:
        if (size := round(size, 6)) not in tried:
            tried[size] = state.changed(replace(change, size=size))
        return tried[size].cost

    for step in _STEPS:
        best = min(tried, key=cost)
        ends = []
        for way in (-step, step):  # Each way until it is clearly worse than the best so far.
            sizes = (best + way * count for count in range(1, _MOST_STEPS + 1))
            far = next(
                (each for each in sizes if cost(each) > min(map(cost, list(tried))) + _EDGE_COST), None
            )
            ends.append(best + way * _MOST_STEPS if far is None else far)
        if ends[1] - ends[0] > 3.5 * step:
            break  # It is flat, so finer steps would only follow chance.
    best = min(tried, key=cost)
    change = replace(change, size=best, half_width=max(best - ends[0], ends[1] - best))
    return replace(tried[best], changes=(*state.changes, change))


def _with_true_angles(state: State) -> Iterator[State]:
    """A joint that reads far from its target is probably on the target, so its loads are of that angle."""
    shifted = {each.joints[0] for each in state.changes if each.kind == "offset"}
    for name, found in state.explanations.items():
        if name in shifted or abs(offset := found.values["target_offset"]) < _FAR_RAD:
            continue
        for _ in range(3):  # The offset changes with the load, and the load with the offset.
            changed = state.changed(Change("offset", (name,), -offset))
            before, offset = offset, changed.explanations[name].values["target_offset"]
            if abs(offset - before) < 2 * TICK_RAD:
                break
        yield changed


def _motor_ratios(state: State) -> list[float]:
    """For each joint that is explained by another motor, the factor on its load that would do the same."""
    found = (each for each in state.explanations.values() if each.free & _WEAKER_MOTOR)
    return [each.values["R"] / each.subject.start.R for each in found]


def _with_other_windings(state: State, heavier: State) -> State:
    """Another gain under other masses moves a joint much as another winding does, which is one fault less."""
    gain, change, explanations = FAULTS["gain"], heavier.changes[-1], dict(state.explanations)
    for name, found in heavier.explanations.items() if change.kind == "masses" else ():
        if found.free.issuperset(gain.hypotheses):
            subject = state.case.subjects[name]
            ((winding, motor),) = equivalents(gain, found.values, subject).items()
            start = reset(subject, found.values, gain.hypotheses) | motor
            start["R"] *= math.exp(change.size)
            free = found.free.difference(gain.hypotheses) | {winding}
            explanations[name] = Explanation(subject, free, [start]).afresh()
    return replace(state, explanations=explanations)


def _may_be_the_motors(state: State, heavier: State) -> bool:
    """Whether weaker motors fit as well as heavier links. Only the servos' own inertia and friction tell."""
    factor, worse = math.exp(heavier.changes[-1].size), 0.0
    for name, found in heavier.explanations.items():
        start = found.values | {"R": found.values["R"] * factor}
        weaker = Explanation(state.case.subjects[name], found.free | _WEAKER_MOTOR, [start])
        worse += weaker.misfit - found.misfit
    return worse < AS_LIKELY * math.sqrt(len(heavier.explanations))
