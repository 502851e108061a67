"""A fast stand-in for the plant: each joint alone, loaded as the measured motion of the others loads it.

It serves searches. Contacts are left out, and a score to report comes from the plant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mujoco_sim_node import law
from mujoco_sim_node.params import Params, ServoParams, load_params
from replay_compare.fit._loads import Loads, measure_loads
from replay_compare.fit._rollout import RUN, SAMPLE, rollout
from replay_compare.replay import Stage, stage
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.units import Floats

__all__ = ["Loads", "Track", "join_tracks", "measure_loads", "tracks"]

Indices = NDArray[np.int64]

_LEAST_TILT = 1e-4
"""N m/rad. A joint that changes another's load by less does not concern it."""
_LOOK_BACK_S = 2.0
"""The longest delay."""


@dataclass(frozen=True)
class Track:
    """One joint through all logs, end to end. Arrays have an entry for each reading."""

    name: str
    measured: Floats
    """NaN where a reading is missing or false."""
    log: Indices
    """Which log each reading is from."""
    samples: law.Records
    """Fields: `time`, `angle`, `inertia`, `gravity`, `coriolis`, `coupling` and `enabled`; see `Loads`."""
    velocity: Floats
    tilt: dict[str, Floats]
    """How much the load rises for each radian that another joint is turned."""
    lift: dict[str, Floats]
    """The same for the height of what can touch a table, where that was worked out."""
    runs: law.Records
    sent: Floats
    goals: Floats
    step: float

    def simulate(self, *servos: ServoParams) -> Floats:
        """A row of readings for each of `servos`, running free, neither noisy nor rounded."""
        return self.simulate_records(law.servo_records(servos))

    def simulate_records(
        self, servos: law.Records, added_load: Floats | None = None, turns: Mapping[str, Floats] | None = None
    ) -> Floats:
        """The same for `law.SERVO` records. `added_load` is N m, in the shape of the result.

        `turns` has, by other joint, the radians that each record adds to its measured angle.
        """
        added = None
        if turns or added_load is not None:
            added = np.zeros((2, len(servos), len(self.measured)))
            added[0] += 0 if added_load is None else added_load
            for other, turn in (turns or {}).items():
                for part, slopes in zip(added, (self.tilt, self.lift), strict=True):
                    if other in slopes:
                        part += np.outer(turn, slopes[other])
        return rollout(servos, self.runs, self.samples, self.sent, self.goals, self.step, added)

    def mae(self, *servos: ServoParams) -> Floats:
        """The mean absolute error of each of `servos`, in radians."""
        return np.asarray(np.nanmean(np.abs(self.simulate(*servos) - self.measured), axis=1))

    def windows(self, spans: Sequence[tuple[int, int]]) -> Self:
        """Only these ranges of readings, each within one log. They start from the measured state."""
        firsts, stops = np.array(spans).T
        runs = self.runs[np.searchsorted(self.runs["first"], firsts, side="right") - 1]
        for run, first in zip(runs, firsts, strict=True):
            if first > run["first"]:
                sample, commands = self.samples[first], self.sent[run["first_command"] : run["stop_command"]]
                run["start"] += sample["angle"] - self.samples[run["first"]]["angle"]
                run["start_velocity"], run["midway"] = self.velocity[first], 1
                run["first_command"] += max(np.searchsorted(commands, sample["time"] - _LOOK_BACK_S) - 1, 0)
        runs["stop"] = np.cumsum(stops - firsts)
        runs["first"] = runs["stop"] - (stops - firsts)
        rows = np.concatenate([np.arange(*span) for span in spans])
        kept = {name: getattr(self, name)[rows] for name in ("measured", "log", "samples", "velocity")}
        tilt, lift = (
            {name: each[rows] for name, each in slopes.items()} for slopes in (self.tilt, self.lift)
        )
        return replace(self, runs=runs, tilt=tilt, lift=lift, **kept)


def tracks(logs: Sequence[Log], robot: Robot, params: Params | None = None) -> dict[str, Track]:
    """A track for each joint that the logs have. Of `params`, only the encoder biases matter."""
    fixed = robot.with_base("fixed")
    stages = [stage(log, fixed, params or load_params(robot)) for log in logs]
    return join_tracks(stages, [measure_loads(each) for each in stages])


def join_tracks(stages: Sequence[Stage], loads: Sequence[Loads]) -> dict[str, Track]:
    """The same, from logs that are staged and measured already."""
    joined = {}
    for place, name in enumerate(stages[0].plant.robot.names):
        logs = [
            number
            for number, each in enumerate(stages)
            if np.isfinite(each.positions.values[:, place]).sum() > 1
        ]
        if logs:
            joined[name] = _track(place, logs, [stages[n] for n in logs], [loads[n] for n in logs])
    return joined


def _track(place: int, logs: list[int], stages: list[Stage], loads: list[Loads]) -> Track:
    def joined(field: str) -> Any:
        return np.concatenate([getattr(each, field)[:, place] for each in loads])

    robot = stages[0].plant.robot
    name, tilt = robot.names[place], joined("tilt")
    times = [each.positions.time for each in stages]
    commands = [_known(each.targets, place) for each in stages]
    samples = np.zeros(len(tilt), SAMPLE)
    samples["time"] = np.concatenate([time - time[0] for time in times])
    samples["angle"] = joined("position") - stages[0].plant.params[name].encoder_bias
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
        lifts = {robot.names[other]: _concatenated(loads, "lift")[:, other].copy() for other in others}

    runs = np.concatenate([_run(each, place, load) for each, load in zip(stages, loads, strict=True)])
    for first, stop, parts in (("first", "stop", times), ("first_command", "stop_command", commands)):
        runs[stop] = np.cumsum([len(part) for part in parts])
        runs[first][1:] = runs[stop][:-1]
    measured = np.concatenate([each.positions.values[:, place] for each in stages])
    return Track(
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
    switches = _known(staged.torque_enabled, place)
    return np.append(1.0, switches.values != 0)[np.searchsorted(switches.time, time, side="right")]
