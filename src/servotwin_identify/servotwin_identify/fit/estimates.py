"""Each fitted parameter with its interval, and whether the logs identify it."""

from dataclasses import replace

import numpy as np

from mujoco_sim_node.params import ServoParams
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine.intervals import half_widths
from servotwin_identify.engine.parameters import PARAMETERS
from servotwin_identify.engine.problem import Problem, Slopes
from servotwin_identify.fit.result import Estimate
from servotwin_identify.fit.rules import PACE

Estimates = dict[str, dict[str, Estimate]]
"""By joint and parameter."""

IDENTIFIED = 0.2
"""The widest half interval of an identifiable parameter, in widths of its prior: about 20 %."""
_STEP = IDENTIFIED / 2
"""For the slopes. Over a shorter one, a rough loss seems to pin down even values that trade with others."""
_MOTOR = ("error_gain_ratio", "kt", "R")
"""If the logs show one of these to differ from the start, the intervals do not take the others as right."""


def estimates(problem: Problem, fitted: Bools) -> Estimates:
    """A variable that was not fitted gets the interval that it would have if it joined those that were."""
    point = problem.point
    slopes = problem.slopes_by_joint(point, _STEP)
    half = _half_widths(problem, problem.summed(slopes), fitted)
    # The error of a step one way can pass for information too, so a claim must hold with both.
    if checked := problem.two_sided_by_joint(point, _STEP, fitted & (half < IDENTIFIED)):
        half = _half_widths(problem, problem.summed(slopes | checked), fitted)
    found: Estimates = {subject.name: {} for subject in problem.subjects}
    for index, (variable, axis) in enumerate(zip(problem.variables, problem.axes, strict=True)):
        value, *ends = map(float, axis.values(point[index] + half[index] * np.array([0, -1, 1])))
        known = bool(half[index] < IDENTIFIED)
        advice = None if known else PARAMETERS[variable.name].motion
        for joint in variable.joints:
            found[joint][variable.name] = Estimate(
                value, min(ends), max(ends), known, advice, bool(fitted[index])
            )
    return found


def widened(delay: Estimate, doubt: float) -> Estimate:
    """A delay's estimate from logs that show only to within `doubt` seconds when their targets were sent."""
    if not doubt:
        return delay
    known = delay.identifiable and doubt < IDENTIFIED * (delay.value + (PARAMETERS["delay"].knee or 0))
    advice = None if known else delay.advice or "a smooth motion, with every cycle logged"
    low, high = max(delay.low - doubt, 0.0), delay.high + doubt
    return replace(delay, low=low, high=high, identifiable=known, advice=advice)


def widened_to(estimate: Estimate, name: str, value: float) -> Estimate:
    """With an interval that includes `value`, which another fit has that is as good."""
    if estimate.low <= value <= estimate.high:
        return estimate
    low, high = min(estimate.low, value), max(estimate.high, value)
    return replace(estimate, low=low, high=high, identifiable=False, advice=PARAMETERS[name].motion)


def unknown(servo: ServoParams) -> dict[str, Estimate]:
    """For a joint that did not move."""
    return {
        name: Estimate(getattr(servo, name), each.low, each.high, False, each.motion, fitted=False)
        for name, each in PARAMETERS.items()
        if name in PACE
    }


def _half_widths(problem: Problem, slopes: Slopes, fitted: Bools) -> Floats:
    half, doubted = np.zeros(len(fitted)), fitted.copy()
    of_motor = np.array([each.name in _MOTOR for each in problem.variables], bool)
    for index in np.flatnonzero(fitted & of_motor).tolist():
        doubted |= of_motor & _neighbours(problem, index)
    half[doubted] = half_widths(problem, slopes, doubted)
    for index in np.flatnonzero(~doubted).tolist():
        joined = _neighbours(problem, index) & doubted
        joined[index] = True
        half[index] = half_widths(problem, slopes, joined)[joined[:index].sum()]
    return half


def _neighbours(problem: Problem, index: int) -> Bools:
    joints = set(problem.variables[index].joints)
    return np.array([not joints.isdisjoint(variable.joints) for variable in problem.variables])
