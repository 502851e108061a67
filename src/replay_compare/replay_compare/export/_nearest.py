"""The constant friction and damping with which plain MuJoCo moves most like the full servo model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay_compare.export._motions import synthetic
from replay_compare.export._native import READOUT, Extra, mechanical_steps, natives
from replay_compare.export._plain import plain_for
from replay_compare.export._servos import Servos, dropping
from replay_compare.replay import Stage, stage
from servotwin_core.log import Log, Series
from servotwin_core.units import TICK_RAD, Floats

_MULTISINE_S = 8.0
_MOST_S = 120.0
"""Of motion to search on, shared between the logs."""
_ROUNDS = 4
_REWEIGHTS = 10
_PROBE_SHARE = 0.1
"""Of the damping."""
_WORTHWHILE = 0.98
"""A change is kept only if it leaves at most this share of the error, so exact values stay exact."""


def nearest(servos: Servos, logs: Sequence[Log]) -> dict[str, Extra]:
    """Gauss-Newton on the logs' targets, or a multisine. Joints hardly interact, so a run probes them all."""
    robot = servos.robot
    logs = logs or [synthetic("multisine", robot, _MULTISINE_S)]
    mechanics = servos.changed(dropping([*READOUT, "table_height"]))
    reduced = [mechanics.changed(step.change).params for step in mechanical_steps()]
    lacking = np.array(
        [any(each[name] != mechanics.params[name] for each in reduced) for name in robot.names]
    )
    stages = [_opening(stage(log, robot, mechanics.params), _MOST_S / len(logs)) for log in logs]
    lacking &= [any(place in each.places for each in stages) for place in range(len(lacking))]
    wanted = np.concatenate([each.run()[0] for each in stages])
    plains = [plain_for(log, servos, {}) for log in logs]

    def run(added: Floats) -> Floats:
        return np.concatenate([plain.run(each, added) for plain, each in zip(plains, stages, strict=True)])

    own = natives(servos, {}).values()
    friction, damping, stiffness = np.array([(e.frictionloss, e.viscous_damping, e.stiffness) for e in own]).T
    floor = -np.column_stack([friction, damping]) / 2
    best, now, least = np.zeros_like(floor), np.zeros_like(floor), np.full(len(floor), np.inf)
    for remaining in range(_ROUNDS, -1, -1):
        left = wanted - (moved := run(now))
        error = np.abs(left).mean(axis=0)
        better = error < _WORTHWHILE * least
        best[better], least[better] = now[better], error[better]
        if not (remaining and lacking.any()):
            break
        if (better & lacking).any():
            # The torque of half the error: a smaller probe is lost in sticking.
            probes = np.column_stack([stiffness * np.maximum(error / 2, TICK_RAD), damping * _PROBE_SHARE])
            slopes = np.stack([run(now + probes * one) - moved for one in np.eye(2)], axis=-1)
        for index in np.flatnonzero(better & lacking):
            change = _least_absolute(slopes[:, index], left[:, index]) * probes[index]
            now[index] = np.maximum(now[index] + change, floor[index])
        now[~better] = (now[~better] + best[~better]) / 2
    return {name: Extra(*map(float, added)) for name, added in zip(robot.names, best, strict=True)}


def _least_absolute(slopes: Floats, left: Floats) -> Floats:
    """The change that leaves the least absolute error, by reweighted least squares."""
    weights = np.ones_like(left)
    for _ in range(_REWEIGHTS):
        change = np.linalg.lstsq(slopes * weights[:, None], left * weights)[0]
        weights = np.maximum(np.abs(left - slopes @ change), TICK_RAD / 4) ** -0.5
    return np.asarray(change, dtype=float)


def _opening(staged: Stage, seconds: float) -> Stage:
    readings = staged.positions
    kept = readings.time <= readings.time[0] + seconds
    return replace(staged, positions=Series(readings.time[kept], readings.values[kept]))
