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
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine import table as surface
from servotwin_identify.engine.loads import Loads
from servotwin_identify.engine.optimiser import descend
from servotwin_identify.engine.parameters import TABLE
from servotwin_identify.engine.problem import Problem, Subject, Values, Variable
from servotwin_identify.fit.estimates import Estimates, widened_to

_NEAR_M = 0.03
"""With wrong zeros, a pose can touch that seems this far above the table."""
_LEAD = 15
"""Readings before and after such poses, for the simulation to settle in."""
_LEAST_LEVER = 0.1
"""As a share of the longest. The table tells little of a joint with less."""
_SPREADS = {"encoder_bias": 2.0, "table_height": 2.5}
"""Of the priors, in their usual widths."""
_SERVO = ("error_gain_ratio", "friction_base", "load_friction_base")
"""Fitted as well, or the zeros would make up for them."""
_GAIN_IF_EXPECTED, _GAIN_IF_ANYWHERE = 0.1, 0.25
"""The share of the loss that other zeros must gain: with the table where the robot stands or the user
fixed it, and with any other."""
_SAME_HEIGHT_M = 0.005
_LEAST_ERROR = TICK_RAD / 2
"""Added to each reading's loss: gains that are small beside a tick say nothing about the zeros."""
_TOLERANCE, _MOST_STEPS = 0.01, 12


@dataclass(frozen=True)
class Placement:
    table: Values
    biases: dict[str, float] = field(default_factory=dict)
    """Of the joints whose zeros it moves."""
    tied: dict[str, Values] = field(default_factory=dict)
    """By joint: the values with the table that the robot stands on, if that fits about as well."""

    def widened(self, estimates: Estimates) -> Estimates:
        """With intervals that include the `tied` height and zeros."""
        changed = {joint: dict(own) for joint, own in estimates.items()}
        for joint, values in self.tied.items():
            for owner, name in [(joint, "encoder_bias"), *((each, "table_height") for each in changed)]:
                if name in changed[owner]:
                    changed[owner][name] = widened_to(changed[owner][name], name, values[name])
        return changed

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
    """By joint: the metres that the lowest point rises for each radian, on average over the stretches."""
    bends: dict[str, Floats]
    """By joint: for each of its readings, how the lever of each of these joints changes with each angle."""


@dataclass(frozen=True)
class _Candidate:
    """One explanation of the touches."""

    values: dict[str, Values]
    loss: float
    """The mean logarithm of the joints' losses, on the held-out blocks too."""

    @property
    def height(self) -> float:
        return next(iter(self.values.values()))["table_height"]

    def beats(self, other: "_Candidate", by: float) -> bool:
        """`by` is a share of the loss."""
        return self.loss < other.loss + math.log(1 - by)

    def moved(self, height: float, levers: Mapping[str, float]) -> dict[str, Values]:
        """With the table at `height`, and the least turns of the joints in `levers` that suit it."""
        slopes = np.array([[levers.get(joint, 0.0) for joint in self.values]])
        turns = np.linalg.lstsq(slopes, [height - self.height])[0].tolist()
        return {
            joint: own | {"table_height": height, "encoder_bias": own["encoder_bias"] - turn}
            for (joint, own), turn in zip(self.values.items(), turns, strict=True)
        }


def place(
    robot: Robot,
    start: Params,
    subjects: Sequence[Subject],
    loads: Sequence[Loads],
    sketches: Mapping[str, Values],
    stop: Event,
) -> Placement:
    """The subjects' table, with other zeros only if those clearly fit better. `sketches` are their servos."""
    rules, table = subjects[0].rules, {name: subjects[0].values[name] for name in TABLE}
    touches = _touches(robot, start, subjects, loads, table["table_height"])
    movable = [s.name for s in touches.subjects if "encoder_bias" not in s.rules.fixed | s.rules.shared]
    if not movable:
        return Placement(table)
    joints, zeros = tuple(touches.levers), [Variable("encoder_bias", (joint,)) for joint in movable]
    height, stiffness = (Variable(name, joints) for name in TABLE)
    in_every_fit = [] if stiffness.name in rules.fixed else [stiffness]
    in_every_fit += [
        Variable(name, (s.name,)) for s in touches.subjects for name in _SERVO if name not in s.rules.fixed
    ]

    def fitted(values: Mapping[str, Values], *variables: Variable) -> _Candidate:
        problem = _Pressing(touches, values, [*variables, *in_every_fit])
        best = descend(problem, problem.point[None], _TOLERANCE * len(joints), _MOST_STEPS, stop)
        return _Candidate(problem.values(best.point), float(np.log(best.losses.sum(axis=1)).mean()))

    low, high = rules.bounds.get(height.name, (-math.inf, math.inf))
    if height.name in rules.fixed:
        low = high = table[height.name]

    # With the zeros as they are, the table is where the encoders put it, or as near as the user allows.
    by_encoders = fitted({joint: sketches[joint] | table for joint in joints}, height)
    allowed = min(max(by_encoders.height, low), high)
    same_zeros = by_encoders if allowed == by_encoders.height else fitted(by_encoders.moved(allowed, {}))
    possible = all(map(_starts_within_bounds, touches.subjects))
    best, tied = same_zeros if possible else replace(same_zeros, loss=math.inf), {}

    # With other zeros, it is most likely where the robot stands.
    if (expected := min(max(Clearance(robot).table_height, low), high)) > surface.FAR_BELOW_M:
        levers = {joint: touches.levers[joint] for joint in movable}
        as_expected = fitted(by_encoders.moved(expected, levers), *zeros)
        if as_expected.beats(best, _GAIN_IF_EXPECTED):
            best = as_expected
        elif abs(expected - allowed) > _SAME_HEIGHT_M and not best.beats(as_expected, _GAIN_IF_EXPECTED):
            tied = as_expected.values

    anywhere = fitted(best.values, height, *zeros)
    if low <= anywhere.height <= high and anywhere.beats(best, _GAIN_IF_ANYWHERE):
        best, tied = anywhere, {}
    biases = {} if best is same_zeros else {joint: best.values[joint]["encoder_bias"] for joint in movable}
    return Placement({name: best.values[joints[0]][name] for name in TABLE}, biases, tied)


def _starts_within_bounds(subject: Subject) -> bool:
    allowed = subject.axes["encoder_bias"]
    return allowed.low <= subject.start.encoder_bias <= allowed.high


def _touches(
    robot: Robot, start: Params, subjects: Sequence[Subject], loads: Sequence[Loads], height: float
) -> _Touches:
    near = [maximum_filter1d(np.asarray(each.height) < height + _NEAR_M, 2 * _LEAD + 1) for each in loads]
    if not any(rows.any() for rows in near):
        return _Touches([], {}, {})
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
            # Until the zeros are right, the height may seem to be outside the user's bounds.
            part = replace(subject, data=subject.data.windows(spans), error_floor=_LEAST_ERROR)
            windows.append(surface.at_any_height(part))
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


class _Pressing(Problem):
    """A fit that holds for large biases: they change the table's levers, and the height to second order."""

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
