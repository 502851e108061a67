"""Levenberg-Marquardt within bounds, on a loss that sticking and slipping make rough."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np

from servotwin_core.units import Floats
from servotwin_identify.engine.problem import Objective, Slopes

DIFFERENCE = 0.02
"""Of a prior's width: long enough to see past the roughness."""
_TRIALS = ((0.1, 2), (1, 1), (1, 2), (1, 4), (10, 1), (10, 3), (100, 2), (1000, 2))
"""Factors on the damping and on the step, tried side by side. Reweighted least squares steps short."""
FEW_TRIALS = ((0.3, 1.5), (1, 3), (30, 0.7))
"""For a problem whose points are simulated one after another."""
_LIKELY_CURVATURE = 0.5
"""As a share of the one that bounds the loss. With it, a real arm's steps gain about what they promise."""
_LONGEST_STEP = 1.0
_FIRST_DAMPING, _MOST_DAMPING = 0.01, 1.0


@dataclass(frozen=True)
class Minimum:
    point: Floats
    objective: float
    losses: Floats
    """By joint and block."""
    slopes: Slopes
    """From the last step's start."""


Trials = Sequence[tuple[float, float]]


def descend(
    problem: Objective,
    starts: Floats,
    tolerance: float,
    most_steps: int,
    stop: Event,
    trials: Trials = _TRIALS,
    sparing: bool = False,
) -> Minimum:
    """From the best of `starts`, until a step gains less than `tolerance`, as a share of the loss.

    If `sparing`, a step that promises less is not even tried. Where a model leaves little but rounding, the
    intervals are narrow enough for such a step to matter, so there it must promise far less.
    """
    point = _best(problem, starts)[0] if len(starts) > 1 else np.clip(starts[0], problem.lower, problem.upper)
    damping, failures = _FIRST_DAMPING, 0
    for count in range(most_steps):
        slopes = problem.slopes(point, DIFFERENCE * (-1) ** count)
        losses, objective = slopes.losses, float(problem.objective(point[None], slopes.losses[:, None])[0])
        steps, promise = _trials(problem, point, slopes, damping, trials)
        if stop.is_set() or (sparing and promise < tolerance * slopes.unexplained):
            break
        found, reached, its_losses, which = _best(problem, point + steps)
        gain = objective - reached
        if gain > 0:
            point, objective, losses = found, reached, its_losses
            damping = min(damping * trials[which][0] / 2, _MOST_DAMPING)
        else:
            failures += 1  # The next slopes look the other way.
        if 0 < gain < tolerance or (gain <= 0 and failures > 1):
            break
    return Minimum(point, objective, losses, slopes)


def _best(problem: Objective, points: Floats) -> tuple[Floats, float, Floats, int]:
    points = np.clip(points, problem.lower, problem.upper)
    losses = problem.losses(points)
    objectives = problem.objective(points, losses)
    which = int(np.argmin(objectives))
    return points[which], float(objectives[which]), losses[:, which], which


def _trials(
    problem: Objective, point: Floats, slopes: Slopes, damping: float, trials: Trials
) -> tuple[Floats, float]:
    """The steps to try, and what the best of them should gain."""
    gradient = slopes.gradient[problem.training].sum(axis=0) + problem.prior * (point - problem.centre)
    curvature = slopes.bounding[problem.training].sum(axis=0)
    least, most = problem.lower - point, problem.upper - point
    damped = np.array([curvature / far + np.diag(problem.prior + damping * more) for more, far in trials])
    steps = _steps(gradient, damped, least, most)
    likely = curvature * _LIKELY_CURVATURE + np.diag(problem.prior)
    return steps, float(np.max(-steps @ gradient - np.sum(steps @ likely * steps, axis=1) / 2))


def _steps(gradient: Floats, curvatures: Floats, least: Floats, most: Floats) -> Floats:
    """One for each curvature. A variable that would pass a bound stops there, and the others adapt."""
    steps = np.zeros(curvatures.shape[:2])
    held = np.tile(((least >= 0) & (gradient > 0)) | ((most <= 0) & (gradient < 0)), (len(steps), 1))
    while True:
        equations = np.where(held[:, :, None], np.eye(len(gradient)), curvatures)
        free = np.linalg.solve(equations, np.where(held, steps, -gradient)[:, :, None])[:, :, 0]
        steps = np.clip(free, least, most)
        if not (outside := (steps != free) & ~held).any():
            break
        held |= outside
    return np.asarray(
        steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True, initial=0) / _LONGEST_STEP, 1)
    )
