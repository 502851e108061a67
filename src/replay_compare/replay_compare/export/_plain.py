"""Runs an MJCF's own actuators in plain MuJoCo, with none of our servo model."""

from collections.abc import Mapping
from itertools import pairwise

import mujoco
import mujoco.rollout
import numpy as np

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.pendulum import pendulum_plant
from mujoco_sim_node.plant import Plant
from replay_compare.export._mjcf import actuators_of, set_servos
from replay_compare.export._native import Extra, natives
from replay_compare.export._servos import Servos
from replay_compare.replay import Stage
from servotwin_core.errors import ServotwinError
from servotwin_core.log import Log, Pendulum, Series
from servotwin_core.robot import Robot
from servotwin_core.units import Floats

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
                if other.id == hinge.id or (aligned and other.name not in robot.joints):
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
            if not np.all(np.diff(states[:, 0], prepend=state[0]) > 0):  # MuJoCo gave up, and time stopped.
                raise ServotwinError(
                    f"the exported MJCF of {self._robot.name} diverges; check the servo "
                    f"parameters, or shorten simulation.timestep from {step:g}"
                )
            state = states[-1]
            angles.append(states[:, 1 : 1 + model.nq] @ self._encoders)
        model.actuator_gainprm[self._actuators], model.actuator_biasprm[self._actuators] = gain, bias
        return np.column_stack([np.interp(times, grid, column) for column in np.concatenate(angles).T])


def plain_for(log: Log, servos: Servos, extras: Mapping[str, Extra]) -> PlainMuJoCo:
    """The robot's MJCF with native servos. A BAM log brings its own load, gain and voltage."""
    robot, bench = servos.robot, log.pendulum
    spec = _bench_spec(bench, robot) if bench else mujoco.MjSpec.from_file(str(robot.model))
    set_servos(spec, robot, natives(servos, extras, bench))
    return PlainMuJoCo(robot, spec)


def _bench_spec(bench: Pendulum, robot: Robot) -> mujoco.MjSpec:
    """The pendulum of a BAM log, with a bare hinge."""
    model = pendulum_plant(bench, robot).model
    arm, spec = model.body(1), mujoco.MjSpec()
    spec.option.gravity = model.opt.gravity
    body = spec.worldbody.add_body(
        mass=arm.mass[0], ipos=arm.ipos, inertia=arm.inertia, explicitinertial=True
    )
    body.add_joint(name=robot.names[0], axis=model.jnt_axis[0])
    return spec


def _held(series: Series | None, times: Floats, before: Floats) -> Floats:
    """Each column's last value that is not missing, at each of `times`."""
    held = np.tile(before, (len(times), 1))
    if series is not None:
        for index, column in enumerate(series.values.T):
            known = ~np.isnan(column)
            values = np.append(before[index], column[known])
            held[:, index] = values[np.searchsorted(series.time[known], times, side="right")]
    return held
