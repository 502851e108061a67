"""Runs an MJCF's own actuators in plain MuJoCo, and finds the friction and damping closest to our model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import mujoco
import mujoco.rollout
import numpy as np

from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.mjcf import drop_keyframes
from mujoco_sim_node.scene.pendulum import pendulum_spec
from policy_node.motions import make_motion
from replay_compare.export.mechanics import Mechanics
from replay_compare.export.mjcf import (
    READOUT,
    Extra,
    Variant,
    actuators_of,
    mechanical_steps,
    natives,
    set_variant,
)
from replay_compare.export.servos import Servos, dropping
from servotwin_core.backend import Reading
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.samples.series import held_at
from servotwin_core.units import TICK_RAD, Floats
from servotwin_identify.engine.stage import Stage, stage

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_STEPS_PER_CALL = 10_000
"""Bounds the memory, and how long Ctrl-C waits."""


class PlainMuJoCo:
    def __init__(self, robot: Robot, spec: mujoco.MjSpec) -> None:
        """A `Plant` only holds the base and sets the first pose, as for the fit. It is never stepped."""
        self._robot = robot
        hinges = [spec.joint(name) for name in robot.names]
        as_written = {
            hinge.name: ServoParams(
                **dict.fromkeys(("kt", "R", "error_gain"), 1.0),
                armature=hinge.armature,
                friction_viscous=float(hinge.damping[0]),
                friction_base=hinge.frictionloss,
            )
            for hinge in hinges
        }
        self._rig = Plant(robot, as_written, spec=spec)
        model = self._rig.model
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self._actuators = np.array([actuators_of(spec, name)[0].id for name in robot.names])
        self._dofs = model.jnt_dofadr[[hinge.id for hinge in hinges]]
        self._friction = np.column_stack([model.dof_frictionloss, model.dof_damping])[self._dofs]
        self._encoders = np.zeros((model.nq, len(hinges)))
        """Sums each servo's hinge and any backlash hinge on its axis."""
        for index, hinge in enumerate(hinges):
            for other in hinge.parent.joints:
                aligned = np.allclose([other.axis, other.pos], [hinge.axis, hinge.pos])
                if other.id == hinge.id or (
                    aligned and other.name not in {*robot.joints, f"{hinge.name}_give"}
                ):
                    self._encoders[model.jnt_qposadr[other.id], index] = 1
        self.loose = [
            name for name, count in zip(robot.names, self._encoders.sum(0), strict=True) if count > 1
        ]
        """The joints that have a backlash hinge."""

    def run(self, log: Stage, added: Floats | None = None) -> Floats:
        """Positions at the log's times, from its first pose.

        `added` tries more (frictionloss, damping) at each joint.
        """
        model, data = self._rig.model, self._rig.data
        start = log.start
        self._rig.reset(start)
        friction = np.maximum(self._friction + (0 if added is None else added), 0)
        model.dof_frictionloss[self._dofs], model.dof_damping[self._dofs] = friction.T
        for actuator, angle in zip(self._actuators, start, strict=True):
            if samples := model.actuator_history[actuator, 0]:
                mujoco.mj_initCtrlHistory(model, data, actuator, None, np.full((samples, 1), angle))
        state = np.empty(mujoco.mj_stateSize(model, _STATE))
        mujoco.mj_getState(model, data, state, _STATE)

        times, step = log.positions.time, model.opt.timestep
        grid = times[0] + step * np.arange(int((times[-1] - times[0]) / step) + 2)
        middles = grid[:-1] + step / 2
        controls = np.zeros((len(middles), model.nu))
        controls[:, model.actuator_ctrladr[self._actuators]] = _held(log.targets, middles, start)
        powered = _held(log.torque_enabled, middles, np.ones_like(start))
        switches = np.flatnonzero(np.diff(powered, axis=0).any(axis=1)) + 1
        gain, bias = model.actuator_gainprm[self._actuators], model.actuator_biasprm[self._actuators]
        angles = [start[None]]
        for first, end in pairwise(
            sorted({*range(0, len(middles), _STEPS_PER_CALL), *switches, len(middles)})
        ):
            model.actuator_gainprm[self._actuators] = gain * powered[first, :, None]
            model.actuator_biasprm[self._actuators] = bias * powered[first, :, None]
            states = mujoco.rollout.rollout(model, data, state, controls[first:end])[0][0]
            model.actuator_gainprm[self._actuators], model.actuator_biasprm[self._actuators] = gain, bias
            if not np.all(np.diff(states[:, 0], prepend=state[0]) > 0):  # MuJoCo gave up, and time stopped.
                raise DivergedError(
                    f"the exported MJCF of {self._robot.name} diverges; check the servo "
                    f"parameters, or shorten simulation.timestep from {step:g}"
                )
            state = states[-1]
            angles.append(states[:, 1 : 1 + model.nq] @ self._encoders)
        return np.column_stack([np.interp(times, grid, column) for column in np.concatenate(angles).T])


def plain_for(log: Log, servos: Servos, extras: Mapping[str, Extra], variant: Variant) -> PlainMuJoCo:
    """The robot's MJCF with native servos. A BAM log brings its own load, gain and voltage."""
    robot, bench = servos.robot, log.pendulum
    spec = pendulum_spec(bench, robot.names[0]) if bench else mujoco.MjSpec.from_file(str(robot.model))
    drop_keyframes(spec)
    set_variant(spec, robot, Mechanics(spec, servos), natives(servos, extras, bench), variant)
    return PlainMuJoCo(robot, spec)


def _held(series: Series | None, times: Floats, before: Floats) -> Floats:
    """The values in force at each of `times`, which are `before` until the first."""
    values = held_at(series, times) if series else np.full((len(times), len(before)), np.nan)
    return np.where(np.isnan(values), before, values)


def synthetic(name: str, robot: Robot, duration: float) -> Log:
    """A test motion's targets. Its readings are all missing."""
    motion = make_motion(name, robot, duration=duration)
    times = np.arange(0, duration, robot.period)
    unused = Reading(0.0, robot.home, np.zeros_like(robot.home), robot.supply.voltage)
    targets = np.array([motion.step(time, unused, np.zeros(3)) for time in times])
    return Log(
        source=f"a {duration:g} s {name}",
        joints=robot.names,
        targets=Series(times, targets),
        positions=Series(times, np.full_like(targets, np.nan)),
    )


# The constant friction and damping with which plain MuJoCo moves most like the full servo model.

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
    # Logs of the robot itself share one model.
    models = {log.pendulum: log for log in logs}
    made = {bench: plain_for(log, servos, {}, Variant(delay=True)) for bench, log in models.items()}
    plains = [made[log.pendulum] for log in logs]

    def run(added: Floats) -> Floats:
        return np.concatenate([plain.run(each, added) for plain, each in zip(plains, stages, strict=True)])

    own = natives(servos, {}).values()
    friction, damping, stiffness = np.array([(e.frictionloss, e.viscous_damping, e.stiffness) for e in own]).T
    floor = -np.column_stack([friction, damping]) / 2
    best, now, least = np.zeros_like(floor), np.zeros_like(floor), np.full(len(floor), np.inf)
    for remaining in range(_ROUNDS, -1, -1):
        try:
            left = wanted - (moved := run(now))
        except DivergedError:
            if not now.any():
                raise
            now = (now + best) / 2  # Damping that is integrated explicitly can be too much for the step.
            continue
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
