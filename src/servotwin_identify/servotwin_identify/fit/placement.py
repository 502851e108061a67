"""Places a table that the first look found: its height, and the zeros of the joints that reach it.

Wrong zeros make a table seem higher or lower than it is, and give its force the wrong levers. An arm that was
calibrated by hand can be 0.15 rad off, which is further than the refinement's straight lines hold.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from threading import Event

import numpy as np
from scipy.ndimage import maximum_filter1d

from mujoco_sim_node.params import Params
from mujoco_sim_node.scene.clearance import Clearance
from mujoco_sim_node.servo.law import Records
from servotwin_core.robot import Robot
from servotwin_core.units import Floats
from servotwin_identify.engine import table as surface
from servotwin_identify.engine.loads import Loads
from servotwin_identify.engine.optimiser import descend
from servotwin_identify.engine.parameters import TABLE
from servotwin_identify.engine.problem import Problem, Subject, Values, Variable

_NEAR_M = 0.03
"""With wrong zeros, a pose can touch that seems this far above the table."""
_LEAD = 15
"""Readings before and after such poses, for the simulation to settle in."""
_LEAST_LEVER = 0.1
"""As a share of the longest. The table tells little of a joint with less."""
_SPREADS = {"encoder_bias": 2.0, "table_height": 2.5}
"""Of the priors, in their usual widths."""
_GAIN_IF_STANDING, _GAIN_IF_ANYWHERE = 0.05, 0.25
"""The share of the loss that other zeros must gain, with the table that the robot stands on or with any."""
_TOLERANCE, _MOST_STEPS = 0.01, 12


@dataclass(frozen=True)
class Placement:
    table: Values
    biases: dict[str, float] = field(default_factory=dict)
    """Of the joints whose zeros it moves."""

    def applied_to(self, start: Params) -> Params:
        """With those biases, but no table."""
        return start | {
            joint: start[joint].model_copy(update={"encoder_bias": bias})
            for joint, bias in self.biases.items()
        }


@dataclass(frozen=True)
class _Touches:
    """The stretches of the logs that come near the table, for the joints that feel it."""

    subjects: list[Subject]
    levers: dict[str, float]
    """By joint: the mean of `Loads.lift`."""
    bends: dict[str, Floats]
    """By joint: for each of its readings, how the lever of each of these joints changes with each angle."""


def place(
    robot: Robot,
    start: Params,
    subjects: Sequence[Subject],
    loads: Sequence[Loads],
    sketches: Mapping[str, Values],
    stop: Event,
) -> Placement:
    """The subjects' table, with other zeros only if those clearly fit better. `sketches` are their servos."""
    found = {name: subjects[0].values[name] for name in TABLE}
    touches = _touches(robot, start, subjects, loads, found["table_height"])
    movable = [s.name for s in touches.subjects if "encoder_bias" not in s.rules.fixed | s.rules.shared]
    if not movable:
        return Placement(found)
    first, names = touches.subjects[0], tuple(touches.levers)
    table = [Variable(name, names) for name in TABLE if name not in first.rules.fixed]
    zeros = [Variable("encoder_bias", (joint,)) for joint in movable]

    def fitted(values: Mapping[str, Values], variables: list[Variable]) -> tuple[float, dict[str, Values]]:
        """With the mean logarithm of the joints' losses, on the held-out blocks too."""
        problem = _Pressing(touches, values, variables)
        best = descend(problem, problem.point[None], _TOLERANCE * len(names), _MOST_STEPS, stop)
        return float(np.log(best.losses.sum(axis=1)).mean()), problem.values(best.point)

    loss, best = plain = fitted({joint: sketches[joint] | found for joint in names}, table)
    foot, heights = Clearance(robot).table_height, first.axes["table_height"]
    if heights.low <= foot <= heights.high:
        level = [each for each in table if each.name != "table_height"]
        standing = fitted(
            _moved(best, foot, {joint: touches.levers[joint] for joint in movable}), level + zeros
        )
        if standing[0] < loss + math.log(1 - _GAIN_IF_STANDING):
            loss, best = standing
    anywhere = fitted(best, table + zeros)
    if anywhere[0] < loss + math.log(1 - _GAIN_IF_ANYWHERE):
        loss, best = anywhere
    biases = {} if best is plain[1] else {joint: best[joint]["encoder_bias"] for joint in movable}
    return Placement({name: best[first.name][name] for name in TABLE}, biases)


def describe(placement: Placement, fitted: Params) -> str:
    biases = ", ".join(f"{joint} {fitted[joint].encoder_bias:+.2f}" for joint in placement.biases)
    return (
        f"the presses on the surface fit best if these encoders are off, in rad: {biases}. One can stand in "
        "for another, so check the calibration; to keep the zeros as they are, add --fix encoder_bias"
    )


def _touches(
    robot: Robot, start: Params, subjects: Sequence[Subject], loads: Sequence[Loads], height: float
) -> _Touches:
    near = [maximum_filter1d(np.asarray(each.height) < height + _NEAR_M, 2 * _LEAD + 1) for each in loads]
    lowest = surface.lowest_by_readings(robot, start)
    _, lifts, bends = zip(
        *(lowest(each.position[rows]) for each, rows in zip(loads, near, strict=True)), strict=True
    )
    lift = np.concatenate(lifts)
    reach = np.abs(lift).mean(axis=0)
    windows = []
    for subject in subjects:
        log = subject.data.track.log
        kept = np.where(np.concatenate([near[each] for each in np.unique(log)]), log, -1)
        edges = np.flatnonzero(np.diff(kept, prepend=-1, append=-1))
        spans = [span for span in pairwise(edges.tolist()) if kept[span[0]] >= 0]
        if spans and reach[robot.index(subject.name)] > _LEAST_LEVER * reach.max():
            windows.append(replace(subject, data=subject.data.windows(spans)))
    places = [robot.index(each.name) for each in windows]
    among = [each[:, places][:, :, places] for each in bends]
    return _Touches(
        windows,
        {each.name: float(lift[:, place].mean()) for each, place in zip(windows, places, strict=True)},
        {
            each.name: np.concatenate([among[log] for log in np.unique(each.data.track.log)])
            for each in windows
        },
    )


def _moved(values: Mapping[str, Values], height: float, levers: Mapping[str, float]) -> dict[str, Values]:
    """With the table at `height`, and the least changes of zero that keep the same poses pressing on it."""
    rise = height - next(iter(values.values()))["table_height"]
    turns = dict(zip(levers, np.linalg.lstsq([list(levers.values())], [rise])[0].tolist(), strict=True))
    return {
        joint: own | {"table_height": height, "encoder_bias": own["encoder_bias"] - turns.get(joint, 0.0)}
        for joint, own in values.items()
    }


class _Pressing(Problem):
    """In which the biases change the table's levers too, and the height to second order."""

    def __init__(
        self, touches: _Touches, values: Mapping[str, Values], variables: Sequence[Variable]
    ) -> None:
        spreads = [_SPREADS.get(each.name, 1.0) for each in variables]
        super().__init__(touches.subjects, values, variables, spreads=spreads)
        self._bends = touches.bends

    def _added(self, subject: Subject, servos: Records, turns: Mapping[str, Floats]) -> Floats:
        own, bend = list(self._bends).index(subject.name), self._bends[subject.name]
        every = np.array([turns.get(joint, np.zeros(len(servos))) for joint in self._bends])
        every[own] = subject.start.encoder_bias - servos["encoder_bias"]
        added = np.zeros((3, len(bend), len(servos)))
        if turns:
            added[:2] = subject.data.track.turned(turns)
        added[2] = bend[:, own] @ every
        # The rollout itself adds this joint's turn times its new lever.
        products = (every[:, None] * every).reshape(-1, len(servos))
        added[1] += bend.reshape(len(bend), -1) @ products / 2 - added[2] * every[own]
        return added
