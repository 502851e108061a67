"""What is minimised: the logarithm of each joint's loss, summed, plus a prior round the start."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any, Protocol

import numpy as np
from scipy.linalg import eigh

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.servo.law import Records
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine import loss
from servotwin_identify.engine.blocks import BLOCKS, SEARCH_STEP_S, Blocked
from servotwin_identify.engine.parameters import NEUTRAL, PARAMETERS, Axis, make_axis
from servotwin_identify.engine.surrogate import records

Values = dict[str, float]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_INDEPENDENT_S = 0.5
"""Errors this far apart in time count as independent. A fit's prior weighs as much as one of them."""
_MOST_INDEPENDENT = 24.0
"""For each P gain. What the model lacks comes back all through such logs, so longer ones prove no more."""


@dataclass
class Rules:
    """What the user asks for one joint, by parameter."""

    model: str = "auto"
    fixed: set[str] = field(default_factory=set)
    free: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)


class Simulated(Protocol):
    """One joint as the simulator has it before a fit. `Subject` says what each is."""

    @property
    def start(self) -> ServoParams: ...
    @property
    def values(self) -> Values: ...
    @property
    def stall_torque(self) -> float: ...
    def register(self, name: str) -> float: ...


@dataclass(frozen=True)
class Subject:
    """One joint to fit."""

    data: Blocked
    start: ServoParams
    rules: Rules = field(default_factory=Rules)
    whiteness: float = 1.0
    """Times as many independent errors as usual. It is above 1 where a model leaves little but noise."""
    unevenness: float = 1.0
    """Times the usual differences between sound servos. It is below 1 where its neighbours are much alike."""
    error_floor: float = 0.0
    """Radians added to each reading's loss, so that a joint which happens to fit closely proves no more."""

    @property
    def name(self) -> str:
        return self.data.track.name

    @property
    def has_table(self) -> bool:
        return self.start.table_height > -np.inf

    @cached_property
    def stall_torque(self) -> float:
        """N m of the motor at full duty."""
        return self.start.stall_torque(float(self.data.track.runs["supply"].mean()))

    @property
    def stiffness(self) -> float:
        """N m for each radian of error."""
        runs = self.data.track.runs
        return self.start.stiffness(float(runs["supply"].mean()), float(runs["p"].mean()))

    @cached_property
    def values(self) -> Values:
        """Of every parameter, at the start."""
        return NEUTRAL | dict(self.start)

    @property
    def independent(self) -> float:
        """How many independent errors its logs hold. Times a logarithm of the loss, it is a likelihood's."""
        gains = len(set(self.data.track.runs["p"]))
        return self.whiteness * min(self.data.seconds / _INDEPENDENT_S, _MOST_INDEPENDENT * gains)

    def register(self, name: str) -> float:
        """The highest value that a gain or limiter had in the logs."""
        return float(self.data.track.runs[name].max())

    def with_start(self, changes: Values) -> "Subject":
        return replace(self, start=self.start.model_copy(update=changes))

    def coarser(self, step: float) -> "Subject":
        """As `Surrogate.coarser`."""
        return replace(self, data=replace(self.data, track=self.data.track.coarser(step, self.values)))

    def with_track(self, **changes: Any) -> "Subject":
        return replace(self, data=replace(self.data, track=replace(self.data.track, **changes)))

    @cached_property
    def axes(self) -> dict[str, Axis]:
        start = self.start
        # A lighter rotor would make each step overshoot, and the fit would use that chatter against friction.
        lightest = min(2 * start.kt**2 / start.R * max(self.data.track.step, SEARCH_STEP_S), start.armature)
        bounds = {"armature": (lightest, PARAMETERS["armature"].high)} | self.rules.bounds
        return {name: make_axis(name, self.stall_torque, bounds.get(name)) for name in PARAMETERS}


@dataclass(frozen=True)
class Variable:
    name: str
    joints: tuple[str, ...]
    """More than one if it is shared."""


@dataclass(frozen=True)
class Slopes:
    """Of the data's part of the objective. The first axis is the block, held out or not."""

    gradient: Floats
    bounding: Floats
    curvature: Floats
    losses: Floats
    """At the point itself, by joint and block."""
    unexplained: float
    """The share of the loss that is more than the encoders' rounding leaves."""


class Objective(ABC):
    """What the optimiser and the intervals work on. A point has a coordinate for each variable."""

    centre: Floats
    spreads: Floats
    prior: Floats
    """The weight of each variable's squared distance from `centre`."""
    lower: Floats
    upper: Floats
    independent: float
    training: Bools
    """For each block."""

    @abstractmethod
    def losses(self, points: Floats) -> Floats:
        """By joint, point and block."""

    @abstractmethod
    def slopes(self, point: Floats, size: float) -> Slopes:
        """By finite differences."""

    def objective(self, points: Floats, losses: Floats) -> Floats:
        fit = np.log(losses[:, :, self.training].sum(axis=2)).sum(axis=0)
        return np.asarray(fit + np.sum(self.prior / 2 * (points - self.centre) ** 2, axis=1))


class Problem(Objective):
    """Of joints that hang, each in the surrogate. Other parameters stay at `values`, by joint."""

    def __init__(
        self,
        subjects: Sequence[Subject],
        values: Mapping[str, Values],
        variables: Sequence[Variable],
        each: Map = map,
        spreads: Sequence[float] | None = None,
    ) -> None:
        """`spreads` are the standard deviations of the variables' priors, in widths. A fit has 1 for each."""
        self.subjects, self.variables = subjects, variables
        self._by_name = by_name = {subject.name: subject for subject in subjects}
        self._values, self._each = values, each
        self.axes = [by_name[variable.joints[0]].axes[variable.name] for variable in variables]
        self.point = self._locate(values)
        self.centre = self._locate({name: subject.values for name, subject in by_name.items()})
        self.lower, self.upper = np.array([axis.ends for axis in self.axes]).reshape(-1, 2).T
        self.independent = max(subject.independent for subject in subjects)
        self.spreads = np.ones(len(variables)) if spreads is None else np.array(spreads)
        self.prior = 1 / (self.independent * self.spreads**2)
        self.training = ~subjects[0].data.held_out

    def values(self, point: Floats) -> dict[str, Values]:
        values = {joint: dict(own) for joint, own in self._values.items()}
        for index, (variable, axis) in enumerate(zip(self.variables, self.axes, strict=True)):
            for joint in variable.joints:
                values[joint][variable.name] = float(axis.values(point[index : index + 1])[0])
        return values

    def simulate(self, subject: Subject, points: Floats) -> Floats:
        """A row of readings for each point."""
        servos, turns = records([self._values[subject.name]]).repeat(len(points)), {}
        for index in self._concerning(subject):
            variable, values = self.variables[index], self.axes[index].values(points[:, index])
            if subject.name in variable.joints:
                servos[variable.name] = values
            for other in self._tilting(subject, variable):
                turns[other] = self._by_name[other].start.encoder_bias - values
        return subject.data.track.simulate_records(servos, self._added(subject, servos, turns))

    def losses(self, points: Floats) -> Floats:
        return np.array(list(self._each(lambda s: block_losses(s, self.simulate(s, points)), self.subjects)))

    def slopes(self, point: Floats, size: float) -> Slopes:
        """By finite differences, turned round at a bound."""
        return self.summed(self.slopes_by_joint(point, size))

    def slopes_by_joint(self, point: Floats, size: float) -> dict[str, Slopes]:
        """Each with a column for each variable that concerns the joint."""
        found = self._each(lambda subject: self._slopes_of(subject, point, [size]), self.subjects)
        return dict(zip(self._by_name, found, strict=True))

    def two_sided_by_joint(self, point: Floats, size: float, variables: Bools) -> dict[str, Slopes]:
        """For the joints that `variables` concern, with the curvature that a step each way agrees on."""
        subjects = [each for each in self.subjects if variables[self._concerning(each)].any()]
        found = self._each(lambda subject: _agreed(self._slopes_of(subject, point, [size, -size])), subjects)
        return {subject.name: slopes for subject, slopes in zip(subjects, found, strict=True)}

    def _slopes_of(self, subject: Subject, point: Floats, sizes: Sequence[float]) -> Slopes:
        """Of one joint. Each size has a column for each variable that concerns it."""
        own, data = self._concerning(subject), subject.data
        steps = np.concatenate(
            [np.where((self.lower <= point + s) & (point + s <= self.upper), s, -s)[own] for s in sizes]
        )
        moved = np.tile(point, (1 + len(steps), 1))
        moved[1 + np.arange(len(steps)), own * len(sizes)] += steps
        simulated = self.simulate(subject, moved)
        (here,) = block_losses(subject, simulated[:1])
        total = here[self.training].sum()
        sums = loss.derivatives(simulated, steps, data.track.measured, data.block, BLOCKS)
        gradient, bounding, true = (each / total for each in sums)
        rounding = float(loss.ROUNDING_LOSS * data.training.sum() / total)
        return Slopes(gradient, bounding, true, here[None], max(1 - rounding, 0.0))

    def summed(self, by_joint: Mapping[str, Slopes]) -> Slopes:
        """Of all joints together."""
        size, found = len(self.variables), [by_joint[subject.name] for subject in self.subjects]
        gradient, (bounding, true) = np.zeros((BLOCKS, size)), np.zeros((2, BLOCKS, size, size))
        for subject, part in zip(self.subjects, found, strict=True):
            own = np.array(self._concerning(subject), int)
            gradient[:, own] += part.gradient
            bounding[:, own[:, None], own] += part.bounding
            true[:, own[:, None], own] += part.curvature
        losses = np.concatenate([part.losses for part in found])
        return Slopes(gradient, bounding, true, losses, max(part.unexplained for part in found))

    def _added(self, subject: Subject, servos: Records, turns: Mapping[str, Floats]) -> Floats | None:
        """What the other joints' biases do to this one, as `Surrogate.simulate_records` takes it."""
        return subject.data.track.turned(turns) if turns else None

    def _locate(self, values: Mapping[str, Values]) -> Floats:
        """A shared variable is at the median of its joints."""
        return np.array(
            [
                median([axis.position(values[joint][variable.name]) for joint in variable.joints])
                for variable, axis in zip(self.variables, self.axes, strict=True)
            ]
        )

    def _concerning(self, subject: Subject) -> list[int]:
        return [
            index
            for index, variable in enumerate(self.variables)
            if subject.name in variable.joints or self._tilting(subject, variable)
        ]

    @staticmethod
    def _tilting(subject: Subject, variable: Variable) -> list[str]:
        """Another joint's bias changes how gravity loads this one."""
        if variable.name != "encoder_bias":
            return []
        return [joint for joint in variable.joints if joint in subject.data.track.tilt]


def _agreed(both_ways: Slopes) -> Slopes:
    """What slopes with a column for each step forward, and then for each step back, agree on.

    The error of one finite difference passes for information, most of all where parameters trade against
    each other. The errors of two opposite ones cancel in their product.
    """
    size = both_ways.gradient.shape[1] // 2
    gradient = both_ways.gradient.reshape(BLOCKS, 2, size).mean(axis=1)
    bounding, curvature = (
        each.reshape(BLOCKS, 2, size, 2, size) for each in (both_ways.bounding, both_ways.curvature)
    )
    agreed = (bounding[:, 0, :, 1] + bounding[:, 1, :, 0]).sum(axis=0) / 2
    bounding, curvature = bounding.mean(axis=(1, 3)), curvature.mean(axis=(1, 3))
    shares, directions = eigh(agreed, bounding.sum(axis=0) + 1e-9 * np.eye(size))
    back = np.linalg.inv(directions)
    shrink = back.T @ (np.sqrt(np.clip(shares, 0, 1))[:, None] * directions.T)
    bounding, curvature = (shrink @ each @ shrink.T for each in (bounding, curvature))
    return replace(both_ways, gradient=gradient @ shrink.T, bounding=bounding, curvature=curvature)


def block_losses(subject: Subject, simulated: Floats) -> Floats:
    data = subject.data
    floor = (loss.LEAST_LOSS + subject.error_floor) * len(data.block) / BLOCKS
    return np.asarray(loss.losses(simulated, data.track.measured, data.block, BLOCKS) + floor)
