"""Lays the logs end to end, as a track for each joint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mujoco_sim_node.servo import law
from servotwin_core.log import Series
from servotwin_core.samples.series import held_at
from servotwin_core.units import Floats
from servotwin_identify.engine.loads import Loads
from servotwin_identify.engine.rollout import RUN, SAMPLE
from servotwin_identify.engine.stage import Stage
from servotwin_identify.engine.surrogate import Surrogate

_LEAST_TILT = 1e-4
"""N m/rad. A joint that changes another's load by less does not concern it."""


def join_tracks(stages: Sequence[Stage], loads: Sequence[Loads]) -> dict[str, Surrogate]:
    """A track for each joint that the logs have."""
    joined = {}
    for place, name in enumerate(stages[0].plant.robot.names):
        logs = [
            number
            for number, each in enumerate(stages)
            if np.isfinite(each.positions.values[:, place]).sum() > 1
            and np.isfinite(each.targets.values[:, place]).any()
        ]
        if logs:
            joined[name] = _track(place, logs, [stages[n] for n in logs], [loads[n] for n in logs])
    return joined


def _track(place: int, logs: list[int], stages: list[Stage], loads: list[Loads]) -> Surrogate:
    def joined(field: str, column: int = place) -> Any:
        return np.concatenate([getattr(each, field)[:, column] for each in loads])

    robot = stages[0].plant.robot
    name, tilt = robot.names[place], joined("tilt")
    times = [each.positions.time for each in stages]
    commands = [_known(each.targets, place) for each in stages]
    samples = np.zeros(len(tilt), SAMPLE)
    samples["time"] = np.concatenate([time - time[0] for time in times])
    samples["angle"] = joined("position") - stages[0].plant.params[name].encoder_bias
    samples["others"] = _concatenated(loads, "effort").sum(axis=1) - joined("effort")
    samples["tilt"] = tilt[:, place]
    samples["enabled"] = np.concatenate([_enabled(each, place) for each in stages])
    for field in ("inertia", "gravity", "coriolis", "coupling"):
        samples[field] = joined(field)
    others = [
        other
        for other in range(len(robot.names))
        if other != place and np.abs(tilt[:, other]).max() > _LEAST_TILT
    ]
    lifts = {}
    if loads[0].lift is not None:
        samples["height"], samples["lift"] = _concatenated(loads, "height"), joined("lift")
        lifts = {robot.names[other]: joined("lift", other) for other in others}

    runs = np.concatenate([_run(each, place, load) for each, load in zip(stages, loads, strict=True)])
    for first, stop, parts in (("first", "stop", times), ("first_command", "stop_command", commands)):
        runs[stop] = np.cumsum([len(part) for part in parts])
        runs[first][1:] = runs[stop][:-1]
    measured = np.concatenate([each.positions.values[:, place] for each in stages])
    return Surrogate(
        name=name,
        measured=np.where(joined("false"), np.nan, measured),
        log=np.repeat(logs, [len(time) for time in times]),
        samples=samples,
        velocity=joined("velocity"),
        tilt={robot.names[other]: tilt[:, other].copy() for other in others},
        lift=lifts,
        runs=runs,
        sent=np.concatenate([each.time - time[0] for each, time in zip(commands, times, strict=True)]),
        goals=np.concatenate([each.values for each in commands]),
        step=robot.simulation.timestep,
    )


def _concatenated(loads: list[Loads], field: str) -> Floats:
    return np.concatenate([getattr(each, field) for each in loads])


def _run(staged: Stage, place: int, loads: Loads) -> law.Records:
    model, robot, start = staged.plant.model, staged.plant.robot, loads.position[0, place]
    hinge = model.joint(robot.names[place])
    lower, upper = hinge.range if hinge.limited else (-np.inf, np.inf)
    (time_constant, _), (grip, firmest, *_) = (
        model.dof_solref[hinge.dofadr[0]],
        model.dof_solimp[hinge.dofadr[0]],
    )
    values = staged.registers[place] | {
        "start": start,
        "supply": staged.voltage,
        "sag": robot.supply.sag,
        "floor": min(robot.supply.floor, staged.voltage),
        "lower": lower,
        "upper": upper,
        "grip_rate": 2 / (firmest * time_constant),
        "grip": grip,
    }
    return np.array([tuple(values.get(field, 0) for field in RUN.names or ())], RUN)


def _known(series: Series, place: int) -> Series:
    known = np.isfinite(series.values[:, place])
    return Series(series.time[known], series.values[known, place])


def _enabled(staged: Stage, place: int) -> Floats:
    time = staged.positions.time
    if staged.torque_enabled is None:
        return np.ones(len(time))
    return np.where(held_at(staged.torque_enabled, time)[:, place] == 0, 0.0, 1.0)
