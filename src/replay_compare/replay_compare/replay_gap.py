"""Compares a log with its own replay in the simulator."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mujoco_sim_node.params import Params, load_params
from replay_compare.comparison import Comparison, compare, mean_figures
from replay_compare.replay import as_replay, replay
from replay_compare.sent_targets import as_sent
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.sections.simulation import Base
from servotwin_core.support import Support
from servotwin_identify.engine.stage import fine_times
from servotwin_identify.ground.support import find_footing

_EARLY_MS = -20.0
"""The mean delay from which a second replay is worth its time. An SO-101 without its limit has -60."""
_DECISIVE = 0.6
"""Of the error with a limiter: the most that a replay without it may leave, to show that there was none."""


def replay_gap(
    log: Log,
    robot: Robot,
    params: Path | Params | None = None,
    overrides: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    recorded_settings: bool = False,
    base: Base | None = None,
) -> Comparison:
    """Measure `log` against a `replay` of the targets that it was sent. The result's `sim` has its times.

    Of a robot that stood, that stretch alone is replayed. `base` settles whether it did.
    Without `params`, the robot's `unknown_limiters` are left open if the log shows that it had none.
    """
    servos = load_params(robot, params, overrides)
    log = as_sent(log, robot.with_base("fixed"), servos, recorded_settings)
    footing = find_footing(log, robot, servos, base, seed, recorded_settings)
    log = log.warned(*footing.warnings)
    if stance := footing.stance:
        replayed = stance.replay(servos)
        sim = as_replay(
            log, stance.robot, stance.staged, stance.time, replayed.positions, replayed.velocities
        )
        real = replace(log, positions=Series(stance.time, log.positions.values[stance.rows]))
        support = footing.support(log, replayed)
        return replace(compare(sim, real, same_clock=True), support=support, robot=stance.robot, uncut=log)
    gap = _gap(log, robot, servos, seed, recorded_settings)
    chosen = {name.rpartition(".")[2] for name in overrides or ()}
    assumed = [name for name in robot.simulation.unknown_limiters if name not in chosen]
    if params is not None or not assumed or (mean_figures([*gap.joints.values()]).delay_ms or 0) > _EARLY_MS:
        return gap
    opened = load_params(robot, None, {**(overrides or {}), **dict.fromkeys(assumed, np.inf)})
    other = _gap(log, robot, opened, seed, recorded_settings)
    if _error(other) > _DECISIVE * _error(gap):
        return gap
    warning = (
        f"{log.source}: its servos moved as if they had no {' or '.join(assumed)}, so the replay has none; "
        f"--set {assumed[0]}=VALUE insists on one"
    )
    return replace(other, warnings=(*other.warnings, warning))


def _error(gap: Comparison) -> float:
    """The joints' mean RMS error, in rad."""
    return mean_figures([*gap.joints.values()]).rmse_rad or 0.0


def _gap(log: Log, robot: Robot, servos: Params, seed: int, recorded_settings: bool) -> Comparison:
    sim = replay(
        log,
        robot.with_base("fixed"),
        servos,
        None,
        seed,
        recorded_settings=recorded_settings,
        times=fine_times(log),
    )
    rows = np.searchsorted(sim.positions.time, log.positions.time)

    def at_readings(series: Series) -> Series:
        return Series(series.time[rows], series.values[rows])

    velocities = sim.velocities and at_readings(sim.velocities)
    return replace(
        compare(sim, log, same_clock=True),
        sim=replace(sim, positions=at_readings(sim.positions), velocities=velocities),
        support=Support("hanging"),
        robot=robot,
    )
