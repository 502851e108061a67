"""A stretch of a log in which the robot was on its feet, ready to be replayed with any parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.params import Params
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.guide import Guided
from mujoco_sim_node.scene.legs import Legs
from mujoco_sim_node.scene.mjcf import added_parts
from mujoco_sim_node.servo.parameters import IMU_TURN
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.samples.series import held, interpolated
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine.blocks import liveliest
from servotwin_identify.engine.parameters import DRIFT, NEUTRAL
from servotwin_identify.engine.problem import Values
from servotwin_identify.engine.rollout import LOOK_BACK_S
from servotwin_identify.engine.stage import Sources, Stage, as_wired, stage
from servotwin_identify.engine.surrogate import Indices
from servotwin_identify.ground.attitude import Attitude

IMU_CHANNELS = ("tilt_x", "tilt_y", "rate_x", "rate_y", "rate_z")
_RATE_S = 0.03
"""An error of 1 rad/s in the gyro counts as one of this many radians."""
_SETTLE_S = 0.2
"""After a start in mid-stride, whose speeds and forces are a guess, this much is not scored."""
_KEPT_PLANTS = 6
_LONGEST_PIECE_S = 8.0
SEARCH_STEP_S = 0.005
"""What walking policies are trained at."""


@dataclass(frozen=True)
class Stance:
    """Arrays have a row for each reading of the `spans`, end to end, and a column for each joint."""

    staged: Stage
    """The whole log, with a free base."""
    legs: Legs
    attitude: Attitude
    poses: Floats
    """All of the log's readings, with the missing ones filled in."""
    counts: Bools
    """For each of those, whether it is scored."""
    spans: Sequence[slice]
    """Each is replayed from its first readings, and sees no later ones."""
    step: float = 0.0
    """Seconds. If it is longer than the robot file's, a replay takes this step, and is quicker."""
    _plants: dict[tuple[object, ...], Plant] = field(default_factory=dict, repr=False)

    @property
    def robot(self) -> Robot:
        """The robot that is simulated."""
        return self.staged.plant.robot

    @cached_property
    def rows(self) -> Indices:
        """The numbers of its readings in the log."""
        return np.concatenate([np.arange(each.start, each.stop) for each in self.spans])

    @property
    def time(self) -> Floats:
        """Of its readings."""
        return np.asarray(self.staged.positions.time[self.rows])

    @property
    def seconds(self) -> float:
        """Of all spans together."""
        return float(sum(np.ptp(self.staged.positions.time[each]) for each in self.spans))

    @cached_property
    def measured(self) -> Floats:
        """The readings, with NaN where one does not count."""
        return np.where(self.counts, self.staged.positions.values, np.nan)[self.rows]

    def over(self, spans: Sequence[slice], step: float = 0.0) -> Self:
        """Other spans of the same log. One that starts later than this stance does has to settle."""
        time, counts = self.staged.positions.time, self.counts.copy()
        for span in spans:
            if span.start > self.spans[0].start:
                counts[span.start : np.searchsorted(time, time[span.start] + _SETTLE_S)] = False
        return replace(self, spans=spans, counts=counts, step=step)

    def liveliest(self, seconds: float, step: float = 0.0) -> Self:
        """All of a short stance, and of a longer one about this many seconds, in lively pieces."""
        pieces, spans = max(round(seconds / _LONGEST_PIECE_S), 3), []
        for span in self.spans:
            own = max(round(pieces / len(self.spans)), 1)
            found = liveliest(self.staged.targets, self.staged.positions.time[span], own, seconds / pieces)
            spans += [slice(span.start + each.start, span.start + each.stop) for each in found]
        return self.over(spans, step)

    def for_search(self, seconds: float) -> Self:
        """The `liveliest`, with a step that is quicker to simulate."""
        return self.liveliest(seconds, SEARCH_STEP_S)

    def restaged(self, log: Log, robot: Robot, params: Params, recorded_settings: bool = False) -> Self:
        """The same stretch of its `log`, with another supply, other registers or other parameters."""
        staged = stage(log, robot.with_base("free"), params, self.staged.plant.seed, recorded_settings)
        return replace(self, staged=staged, _plants={})

    def reference(self, values: Values) -> Series:
        """The base's true attitude, if the IMU has the delay, turn and drift among `values`."""
        own = self.attitude
        if not (own.has_tilt or own.has_gyro):
            return Series(own.time, np.hstack([own.up, own.rate]))
        up = own.up
        if any(drift := [values.get(name, 0.0) for name in DRIFT]):
            level = up[:, :2] - np.outer(own.time - own.time[0], drift)
            up = np.column_stack([level, np.sqrt(np.maximum(1 - (level**2).sum(axis=1), 0))])
        turn = Rotation.from_euler("xyz", [values[name] for name in IMU_TURN]).as_matrix()
        age = self.robot.simulation.imu_delay + values["imu_delay"]
        return Series(own.time - age, np.hstack([up @ turn.T if own.has_tilt else up, own.rate @ turn.T]))

    def replay(self, params: Params) -> Guided:
        """The plant's readings with these parameters. Raises `DivergedError`."""
        return self._replay(params, {name: NEUTRAL | dict(servo) for name, servo in params.items()}, {})

    def errors(self, values: Mapping[str, Values], sources: Sources) -> Floats:
        """Simulated less measured radians, for the joints and then the `IMU_CHANNELS`. NaN where unknown.

        The plant's readings are neither noisy nor rounded. They are infinite if it diverges.
        """
        exact = {"encoder_step": 0.0, "encoder_noise": 0.0}
        params = {
            name: servo.model_copy(update={key: values[name][key] for key, _ in servo} | exact)
            for name, servo in self.staged.plant.params.items()
        }
        try:
            guided = self._replay(params, values, sources)
        except DivergedError:
            return np.full((len(self.rows), len(params) + len(IMU_CHANNELS)), math.inf)
        apart = guided.attitudes - interpolated(self.reference(values[self.robot.names[0]]), self.time)
        tilt, gyro = (1.0 if each else np.nan for each in (self.attitude.has_tilt, self.attitude.has_gyro))
        apart = apart[:, [0, 1, 3, 4, 5]] * (tilt, tilt, *[gyro * _RATE_S] * 3)
        apart[~np.isfinite(self.measured).any(axis=1)] = np.nan
        return np.hstack([guided.positions - self.measured, apart])

    @cached_property
    def drift(self) -> Floats:
        """As `Attitude.drift`, from its first reading to its last."""
        return self.attitude.drift(slice(self.spans[0].start, self.spans[-1].stop))

    @cached_property
    def _pieces(self) -> list[tuple[Floats, Series, Floats, Floats]]:
        """Of each span: its times, the targets that can act in it, its first pose and its first speeds."""
        time, targets, pieces = self.staged.positions.time, held(self.staged.targets), []
        for span in self.spans:
            first, stop = np.searchsorted(targets.time, time[span][[0, -1]] - (LOOK_BACK_S, 0), "right")
            rows, before = slice(max(first - 1, 0), stop), max(span.start - 1, 0)
            speeds = (self.poses[span.start] - self.poses[before]) / (time[span.start] - time[before] or 1.0)
            pieces.append(
                (time[span], Series(targets.time[rows], targets.values[rows]), self.poses[span.start], speeds)
            )
        return pieces

    def _replay(self, params: Params, values: Mapping[str, Values], sources: Sources) -> Guided:
        plant, names = self._plant(params), self.robot.names
        order, sign, shift = as_wired(self.robot, sources)
        for index, logged in enumerate(order):
            plant.set_firmware(index, **self.staged.registers[logged])
        scale, offset = (
            np.array([values[name][key] for name in names]) for key in ("target_scale", "target_offset")
        )
        # A longer step runs early, as `Surrogate.coarser` says.
        more = plant.model.opt.timestep - self.robot.simulation.timestep
        ramped = (
            min(params[names[0]].max_acceleration, self.staged.registers[0]["max_acceleration"]) < math.inf
        )
        attitudes, switches, parts = self.reference(values[names[0]]), self.staged.torque_enabled, []
        for time, targets, pose, speeds in self._pieces:
            sent = Series(
                targets.time + more * (0.5 + ramped),
                sign * (targets.values * scale + offset)[:, order] + shift,
            )
            near = slice(*np.searchsorted(attitudes.time, (time[0] - 1, time[-1] + 1)))
            parts.append(
                plant.rollout_guided(
                    sent,
                    time,
                    sign * pose[order] + shift,
                    sign * speeds[order],
                    Series(attitudes.time[near], attitudes.values[near]),
                    switches and Series(switches.time, switches.values[:, order]),
                )
            )
        whole = Guided(*map(np.concatenate, zip(*parts, strict=True)))
        return whole._replace(positions=(sign * (whole.positions - shift))[:, np.argsort(order)])

    def _plant(self, params: Params) -> Plant:
        """With these parameters. One is kept for each set of added parts, which needs a model of its own."""
        simulation = self.robot.simulation
        step = max(self.step, simulation.timestep)
        key = step, *added_parts(params).values()
        if plant := self._plants.pop(key, None):
            plant.set_params(params)
        elif other := next((each for known, each in self._plants.items() if known[0] == step), None):
            plant = other.sibling(params, other.seed)
        elif step == simulation.timestep:
            plant = self.staged.plant.sibling(params, seed=self.staged.plant.seed)
        else:
            robot = self.robot.model_copy(
                update={"simulation": simulation.model_copy(update={"timestep": step})}
            )
            plant = Plant(robot, params, drawn=False)
        self._plants[key] = plant
        if len(self._plants) > _KEPT_PLANTS:
            del self._plants[next(iter(self._plants))]
        return plant
