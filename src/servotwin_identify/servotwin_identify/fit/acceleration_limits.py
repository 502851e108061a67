"""Finds logs that were recorded with another acceleration limit than the rest.

An STS3215 keeps that register in RAM, so it holds whatever the last program wrote, or 0 after a power cycle.
One value for all such logs would bend every other parameter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from servotwin_core.units import Floats
from servotwin_identify.engine import loss
from servotwin_identify.engine.problem import Subject, Values

LIMITS = np.append(np.inf, np.geomspace(160, 5, 31))
"""rad/s^2, from open to tight."""
_CLEAR = 0.15
"""A log prefers a limit, or none, if that lowers its loss by this share."""
_ALIKE = 1.5
"""Limits within this ratio are taken for the same."""


def losses_by_limit(subject: Subject, values: Values, logs: int) -> Floats:
    """By limit and log, on the training blocks."""
    data = subject.data
    runs = data.track.runs.copy()
    runs["own_acceleration"] = 0
    servos = (values | {"max_acceleration": limit} for limit in LIMITS)
    log = np.where(data.training, data.track.log, -1)
    simulated = replace(data.track, runs=runs).simulate(*servos)
    floor = loss.LEAST_LOSS * np.bincount(data.track.log, minlength=logs)
    return np.asarray(loss.losses(simulated, data.track.measured, log, logs) + floor)


def odd_logs(losses: Floats) -> dict[int, float]:
    """The logs that clearly want another limit than the best one for the rest, each with its own."""
    # A log that can have its own limit must not outvote the others, however much it minds theirs.
    minded = np.minimum(losses, losses.min(axis=0) / (1 - _CLEAR))
    common = int(np.argmin(np.log(minded + 1e-300).sum(axis=1)))
    return {
        log: float(LIMITS[best])
        for log, best in enumerate(np.argmin(losses, axis=0))
        if losses[best, log] < (1 - _CLEAR) * losses[common, log]
        and not math.isclose(LIMITS[best], LIMITS[common], rel_tol=1 - 1 / _ALIKE)
    }


def with_own_limits(subjects: Sequence[Subject], odd: dict[int, float]) -> list[Subject]:
    changed = []
    for subject in subjects:
        track = subject.data.track
        runs = track.runs.copy()
        runs["own_acceleration"] = [odd.get(log, 0) for log in track.log[runs["first"]]]
        changed.append(subject.with_track(runs=runs))
    return changed


def describe(source: str, limit: float) -> str:
    had = (
        "no acceleration limit"
        if limit == math.inf
        else f"an acceleration limit of about {limit:.0f} rad/s^2"
    )
    return (
        f"{source}: seems recorded with {had}, unlike the other logs. The fit allows for that; "
        f"the scores do not. To replay it, add --set max_acceleration={limit:.0f}"
    )
