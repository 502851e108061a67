"""The search for the fewest hypotheses that explain a case, with the plant as the judge of the surrogate."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from servotwin_identify.diagnosis.case import Case
from servotwin_identify.diagnosis.change_search import with_best_changes
from servotwin_identify.diagnosis.changes import Change, State
from servotwin_identify.diagnosis.explanation import NOISE_ALONE, TOLERANCE, Explanation
from servotwin_identify.diagnosis.forecast import Forecast
from servotwin_identify.diagnosis.joint_search import explain, improve, prune, reconsidered
from servotwin_identify.diagnosis.sizes import with_shared_faults

_FEWEST_JOINTS = 4
"""From which to tell how alike a robot's servos are."""
_USUAL_BEND = 5.0
"""Of a sound servo, of whose differences a log shows about five."""
_EVENEST = 0.55
"""The least factor on the healthy spreads, however alike the servos are."""
_ROUNDS = 2
"""The surrogate's own error depends on the hypotheses, so it is measured again when they change."""


def search(case: Case, known: Iterable[Change] = ()) -> State:
    """Explain each joint alone, then the changes that concern several, then the faults that they share."""
    explanations: dict[str, Explanation] = {}
    hint = None
    for name, subject in case.subjects.items():
        hint = explanations[name] = explain(subject, hint)
    state = State(case, explanations)
    for change in known:
        state = state.changed(change)
    state = _corrected(with_best_changes(state), TOLERANCE)
    rounds = _ROUNDS if _deserves_thorough_search(state) else min(len(state.changes), 1)
    for _ in range(rounds):
        thorough = _deserves_thorough_search(state)
        better = _improved(state, thorough)
        better = with_best_changes(better) if thorough else better
        state, before = better, state
        if _hypotheses(state) == _hypotheses(before):
            break
        state = _corrected(state, TOLERANCE)
    return _corrected(replace(state, explanations=with_shared_faults(state.explanations)), TOLERANCE / 4)


def _deserves_thorough_search(state: State) -> bool:
    """Not where more than noise is left on each of several joints, as on a real robot: it would stay."""
    return state.any_leaves_only_noise or len(state.explanations) == 1


def _improved(state: State, thorough: bool) -> State:
    """What is left on all joints alike, such as a bus's jitter, is worth no thorough search of each."""
    lefts = [each.left for each in state.explanations.values()]
    usual = 2 * np.quantile(lefts, 0.25) if len(lefts) >= _FEWEST_JOINTS else -np.inf
    explanations = {
        name: reconsidered(each) if thorough and each.left > usual else improve(each)
        for name, each in state.explanations.items()
    }
    return replace(state, explanations=explanations)


def _hypotheses(state: State) -> object:
    return state.changes, [each.free for each in state.explanations.values()]


def _corrected(state: State, tolerance: float) -> State:
    """Fitted again, with what the plant and the surrogate differ by taken off the readings."""
    case = state.case
    values = {name: each.values | {"load_ratio": 1.0} for name, each in state.explanations.items()}
    plant, defects, whiteness = case.replay(values), np.zeros(case.measured.shape), {}
    if not np.isfinite(plant).all():
        return state
    for name, found in state.explanations.items():
        place, track = case.robot.index(name), found.subject.data.track
        defects[:, place] = plant[:, place] - track.simulate(values[name])[0]
        aim = np.where(np.isnan(track.measured), np.nan, case.measured[:, place] - defects[:, place])
        whiteness[name] = Forecast(found.subject.with_track(measured=aim), found.values).whiteness()
    case = case.reweighed(
        defects, whiteness, _unevenness(state, list(whiteness.values())), _error_floor(state)
    )
    explanations = {
        name: each.on(case.subjects[name], tolerance) for name, each in state.explanations.items()
    }
    doubted = {name: prune(explanations[name]) for name in case.error_floor}
    return replace(state, case=case, explanations=explanations | doubted)


def _error_floor(state: State) -> dict[str, float]:
    """`Subject.error_floor`, for the joints of a real robot that are fitted much more closely than most."""
    if len(state.explanations) < _FEWEST_JOINTS or state.is_exact:
        return {}
    losses = {name: each.mean_loss - each.subject.error_floor for name, each in state.explanations.items()}
    usual = float(np.median(list(losses.values())))
    return {name: usual - own for name, own in losses.items() if own < usual / 2}


def _unevenness(state: State, whiteness: list[float]) -> float:
    """How much this robot's servos differ, where enough of them are explained well enough to show it."""
    if len(whiteness) < _FEWEST_JOINTS or np.median(whiteness) < NOISE_ALONE:
        return 1.0
    usual = float(np.median([each.bend for each in state.explanations.values()]))
    return math.sqrt(min(max(usual / _USUAL_BEND, _EVENEST**2), 1.0))
