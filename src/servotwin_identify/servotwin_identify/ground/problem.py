"""What is minimised on the ground: the same loss as for joints that hang, but of the whole plant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mujoco_sim_node.params import ServoParams
from servotwin_core.errors import ServotwinError
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine import blocks, loss
from servotwin_identify.engine.parameters import NEUTRAL, PARAMETERS, Axis, make_axis
from servotwin_identify.engine.problem import Objective, Rules, Slopes, Values, Variable
from servotwin_identify.engine.stage import Sources
from servotwin_identify.ground.stance import IMU_CHANNELS, Stance

Moves = Mapping[Variable, float]
"""How far each variable is from the start, on its parameter's axis. Those of one joint and of all add up."""

_DIFFERENCE = 0.1
"""Of an axis: long enough to see past a foot that lands a step sooner or later."""
_FLOOR = 0.15 * TICK_RAD
"""Added to each reading's loss, so that a joint which hardly moves cannot outweigh those that do."""
_INDEPENDENT_S = 0.3
_MOST_INDEPENDENT = 8.0
"""Fewer than for a joint that hangs, as the errors of all joints come from the same steps."""
_FAR_RAD = 10.0
WIDEST = 3.0
"""Standard deviations of its prior that a variable may move."""


@dataclass(frozen=True)
class Servo:
    """One joint as the simulator has it before a fit."""

    start: ServoParams
    stall_torque: float
    registers: Mapping[str, float]
    rules: Rules

    @cached_property
    def values(self) -> Values:
        """Of every parameter."""
        return NEUTRAL | dict(self.start)

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """By parameter."""
        bounds = {"armature": (self.start.armature / 2, PARAMETERS["armature"].high)} | self.rules.bounds
        return {name: make_axis(name, self.stall_torque, bounds.get(name)) for name in PARAMETERS}

    def register(self, name: str) -> float:
        """A gain or limiter."""
        return self.registers[name]

    def move_to(self, name: str, value: float) -> float:
        """The move that gives a parameter this value."""
        return self.axes[name].position(value) - self.axes[name].position(self.values[name])

    def moved(self, name: str, move: float) -> float:
        """A parameter's value after a move."""
        axis = self.axes[name]
        return float(axis.values(np.array([axis.position(self.values[name]) + move]))[0])


class Evidence:
    """Stances of one robot, and what has been simulated of them. A channel is a joint or an IMU's axis."""

    def __init__(
        self, stances: Sequence[Stance], rules: Mapping[str, Rules], hold_out: float, seed: int = 0
    ) -> None:
        self.stances, staged = stances, stances[0].staged
        self.robot = staged.plant.robot
        self.servos = {
            name: Servo(
                servo,
                servo.stall_torque(staged.voltage),
                staged.registers[self.robot.index(name)],
                rules[name],
            )
            for name, servo in staged.plant.params.items()
        }
        self.independent = min(
            max(sum(each.seconds for each in stances) / _INDEPENDENT_S, 3), _MOST_INDEPENDENT
        )
        self.held_out = blocks.held_out_blocks(hold_out, seed)
        self.block = np.concatenate(blocks.number_blocks([len(each.rows) for each in stances]))
        self._with_short_step = [each.over(each.spans) for each in stances]
        self._errors: dict[object, Floats] = {}
        self.columns: dict[Variable, Floats] = {}
        """The last slope of the errors with each variable. A fit reuses those that it does not move far."""
        self._known = ~np.isnan(first := self._simulate({}, {}))
        self._used = self._known.sum(axis=1) > len(self.block) / 4
        self._known = self._known[self._used]
        self.channels = [
            name for name, used in zip((*self.robot.names, *IMU_CHANNELS), self._used, strict=True) if used
        ]
        if np.isinf(first).any():
            raise ServotwinError(f"the simulation of {self.robot.name} diverged; check the servo parameters")
        self._defects: Floats | float = 0.0
        self._by_block = np.eye(blocks.BLOCKS)[self.block]

    @property
    def has_imu(self) -> bool:
        """Whether every stance has the base's tilt from one."""
        return all(each.attitude.has_tilt for each in self.stances)

    def values(self, moves: Moves) -> dict[str, Values]:
        """Every joint's parameters."""
        totals: dict[tuple[str, str], float] = {}
        for variable, move in moves.items():
            for joint in variable.joints if move else ():
                totals[joint, variable.name] = totals.get((joint, variable.name), 0.0) + move
        values = {name: dict(servo.values) for name, servo in self.servos.items()}
        for (joint, name), move in totals.items():
            values[joint][name] = self.servos[joint].moved(name, move)
        return values

    def errors(self, moves: Moves, sources: Sources) -> Floats:
        """Radians by channel and reading, with 0 where there is no reading."""
        key = frozenset((each, move) for each, move in moves.items() if move), frozenset(sources.items())
        if key not in self._errors:
            simulated = np.clip(self._simulate(moves, sources)[self._used], -_FAR_RAD, _FAR_RAD)
            self._errors[key] = np.where(self._known, simulated, 0)
        return self._errors[key] + (0 if _needs_short_step(moves) else self._defects)

    def correct_at(self, moves: Moves, sources: Sources) -> float:
        """From now on, add to all errors what the robot file's own, shorter step changes about these.

        Returns the size of that change, as a share of the errors.
        """
        if _needs_short_step(moves) or all(
            each.step <= self.robot.simulation.timestep for each in self.stances
        ):
            return 0.0
        values, self._defects = self.values(moves), 0.0
        fine = np.vstack([each.errors(values, sources) for each in self._with_short_step]).T[self._used]
        if np.isinf(fine).any():
            return 0.0
        self._defects = np.nan_to_num(fine) - self.errors(moves, sources)
        return float(np.abs(self._defects).sum() / np.nansum(np.abs(fine)))

    def losses(self, errors: Floats) -> Floats:
        """By channel and block."""
        return np.asarray((loss.of_errors(errors) + _FLOOR) @ self._by_block)

    def _simulate(self, moves: Moves, sources: Sources) -> Floats:
        values = self.values(moves)
        stances = self._with_short_step if _needs_short_step(moves) else self.stances
        return np.vstack([each.errors(values, sources) for each in stances]).T


def _needs_short_step(moves: Moves) -> bool:
    """Whether they change a play or a give, whose light hinges move otherwise with a longer step."""
    return any(move and each.name in ("backlash", "give") for each, move in moves.items())


class GroundProblem(Objective):
    """A point has a move for each variable."""

    def __init__(
        self,
        evidence: Evidence,
        spreads: Mapping[Variable, float],
        sources: Sources,
        fresh: Sequence[Variable] = (),
    ) -> None:
        """The slopes with the `fresh` variables are simulated at every step, and the others only once."""
        self.evidence, self.variables, self._sources, self._fresh = evidence, list(spreads), sources, fresh
        self.independent, self.training = evidence.independent, ~evidence.held_out
        self.centre, self.spreads = np.zeros(len(spreads)), np.array(list(spreads.values()))
        self.prior = 1 / (self.independent * self.spreads**2)
        ends = np.array([self._ends(each) for each in spreads]).reshape(-1, 2)
        # A healthy variable must not go so far that it stands in for a fault.
        self.lower, self.upper = np.clip(ends.T, -WIDEST * self.spreads, WIDEST * self.spreads)

    def point(self, moves: Moves) -> Floats:
        """Variables that `moves` lacks are at the start."""
        return np.clip([moves.get(each, 0.0) for each in self.variables], self.lower, self.upper)

    def moves(self, point: Floats) -> dict[Variable, float]:
        """The reverse of `point`."""
        return dict(zip(self.variables, point.tolist(), strict=True))

    def errors(self, point: Floats) -> Floats:
        """As `Evidence.errors`."""
        return self.evidence.errors(self.moves(point), self._sources)

    def losses(self, points: Floats) -> Floats:
        return np.stack([self.evidence.losses(self.errors(each)) for each in points], axis=1)

    def slopes(self, point: Floats, size: float) -> Slopes:
        """Only the sign of `size` counts."""
        errors, columns = self.errors(point), self._columns(point, np.sign(size))
        losses = self.evidence.losses(errors)
        totals = losses[:, self.training].sum(axis=1)
        zeros, ones, parts = np.zeros(errors.shape[1]), np.ones(len(point)), []
        for own, moved, total in zip(errors, columns.swapaxes(0, 1), totals, strict=True):
            simulated = np.vstack([own, own + moved])
            parts.append(
                [
                    each / total
                    for each in loss.derivatives(simulated, ones, zeros, self.evidence.block, blocks.BLOCKS)
                ]
            )
        gradient, bounding, true = map(np.sum, zip(*parts, strict=True), [0] * 3)
        return Slopes(gradient, bounding, true, losses, unexplained=1.0)

    def forecast(self, point: Floats, held: Sequence[Variable] = ()) -> tuple[float, Floats]:
        """The objective and point to expect of a fit from `point`, by the slopes, with `held` not moving."""
        free = np.array([each not in held for each in self.variables])
        training = self.training[self.evidence.block]
        columns = self._columns(point, 1.0, free)[:, :, training]
        errors, flat = self.errors(point)[:, training], columns.reshape(len(columns), -1)
        step, left = np.zeros(len(point)), errors
        for _ in range(4):
            each = loss.of_errors(left)
            weighted = flat / ((each + TICK_RAD) * (each + _FLOOR).sum(axis=1, keepdims=True)).ravel()
            pull = weighted @ errors.ravel() + (self.prior * point)[free]
            step[free] = -np.linalg.solve(weighted @ flat.T + np.diag(self.prior[free]), pull)
            step = np.clip(step, np.maximum(self.lower - point, -1.5), np.minimum(self.upper - point, 1.5))
            left = errors + np.tensordot(step[free], columns, 1)
        fit = np.log((loss.of_errors(left) + _FLOOR).sum(axis=1)).sum()
        return float(fit + self.prior @ (point + step) ** 2 / 2), point + step

    def refresh(self, point: Floats) -> None:
        """Simulate every slope anew."""
        for each in self.variables:
            self.evidence.columns.pop(each, None)
        self._columns(point, 1.0)

    def _columns(self, point: Floats, sign: float, wanted: Floats | None = None) -> Floats:
        """By variable, channel and reading."""
        columns = []
        for index, variable in enumerate(self.variables):
            if wanted is not None and not wanted[index]:
                continue
            if (column := self.evidence.columns.get(variable)) is None or (
                variable in self._fresh and wanted is None
            ):
                step = sign * _DIFFERENCE
                step = step if self.lower[index] <= point[index] + step <= self.upper[index] else -step
                column = (self.errors(point + step * np.eye(len(point))[index]) - self.errors(point)) / step
                if variable not in self._fresh:
                    self.evidence.columns[variable] = column
            columns.append(column)
        return np.array(columns)

    def _ends(self, variable: Variable) -> tuple[float, float]:
        servos = [self.evidence.servos[joint] for joint in variable.joints]
        ends = [
            np.subtract(
                each.axes[variable.name].ends, each.axes[variable.name].position(each.values[variable.name])
            )
            for each in servos
        ]
        return min(each[0] for each in ends), max(each[1] for each in ends)
