"""A robot in MuJoCo, moved by modelled servos. See docs/simulator.md."""

import math
from collections.abc import Mapping
from functools import partial

import mujoco
import numpy as np

from mujoco_sim_node import _inertial, _loop, _native, law
from mujoco_sim_node._commands import Commands
from mujoco_sim_node._feet import Feet
from mujoco_sim_node._imu import LONGEST_DELAY_S, ImuState, as_sample
from mujoco_sim_node._mjcf import Mechanism, read_spec, take_over
from mujoco_sim_node._placement import Placement
from mujoco_sim_node.params import Params, load_params
from servotwin_core.backend import ImuSample, Reading
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.log import Series
from servotwin_core.robot import Robot
from servotwin_core.units import Bools, Floats

_LONGEST_ROLLOUT_H = 24
_NO_IMU = np.empty((0, _inertial.WIDTH))


class Plant:
    """Arrays follow the robot file's joints, in the encoders' radians. Not for two threads at once.

    Physics runs on a fixed grid of steps, so results do not depend on how time is cut into calls.
    """

    def __init__(
        self, robot: Robot, params: Params | None = None, *, seed: int = 0, spec: mujoco.MjSpec | None = None
    ) -> None:
        """`spec` stands in for the robot's MJCF, and is changed."""
        _keep_no_log_file()
        self.robot = robot
        self.params = load_params(robot) if params is None else params
        mechanism = take_over(read_spec(robot) if spec is None else spec, robot, self.params)
        self.model = model = mechanism.model
        self.data = data = mujoco.MjData(model)
        self._seed = seed
        self._placement = Placement(mechanism, data, free=robot.simulation.base == "free")
        self._imu = ImuState(robot, robot.imu, model, data) if robot.imu else None
        self._feet = Feet(robot, model, data) if robot.feet else None
        self._world = _world_record(robot, model, data, self._imu)
        self._joints = _joint_records(robot, mechanism)
        self._servos = law.servo_records([self.params[name] for name in robot.names])
        self._firmware = np.zeros(len(robot.joints), law.FIRMWARE)
        self._commands = Commands(self._joints["cursor"])
        self._noisy = bool(self._servos["encoder_noise"].any())

        oldest = np.max(self._servos["sensor_delay"] + self._servos["velocity_delay"])
        remembered = math.ceil(oldest / model.opt.timestep) + 3
        self._history = np.zeros((1 << remembered.bit_length(), len(robot.joints), 2))
        self._now = np.zeros(1)
        self._sample = np.zeros((1, 2, len(robot.joints)))
        self._imu_sample = np.zeros((1, _inertial.WIDTH)) if self._imu else _NO_IMU
        self._advance = partial(
            _loop.advance,
            *(self._world, self._servos, self._firmware, self._joints, self._history),
            self._imu.history if self._imu else _NO_IMU,
            *(data.qpos, data.qvel, data.qfrc_applied, model.dof_frictionloss),
            *(data.qfrc_bias, data.qfrc_constraint, data.warning.number),
        )
        for index, joint in enumerate(robot.joints.values()):
            self.set_firmware(index, **dict(joint.gains), **dict(joint.limiters))
        self.reset()
        self.sense()  # Compiles now what would otherwise stall a running loop.
        self.reset()

    @property
    def time(self) -> float:
        """Seconds since the reset. `data` is at the last whole step before it."""
        return float(self._now[0])

    @property
    def duty(self) -> Floats:
        """Each servo's PWM, from -1 to 1, positive towards larger angles."""
        return np.array(self._joints["duty"], dtype=float)

    @property
    def current(self) -> Floats:
        """Amperes through each motor, signed as its torque. The supply gives `duty * current`."""
        return np.array(self._joints["current"], dtype=float)

    @property
    def imu_delay(self) -> float:
        """Seconds by which the IMU's readings are old. It may be set at any time, and outlasts a reset."""
        return float(self._world["imu_delay"][0])

    @imu_delay.setter
    def imu_delay(self, delay: float) -> None:
        if not 0 <= delay <= LONGEST_DELAY_S:
            raise InputError(f"imu_delay must be from 0 to {LONGEST_DELAY_S:g} s, got {delay:g}")
        self._world["imu_delay"] = delay
        self._refresh()

    def reset(self, pose: Floats | None = None) -> None:
        """Time 0, at rest, with torque on and `pose` (or home) as goal. Firmware and supply stay as set."""
        pose = self.robot.home if pose is None else np.asarray(pose, dtype=float)
        if not np.isfinite(pose).all():
            missing = [
                name for name, each in zip(self.robot.names, pose, strict=True) if not np.isfinite(each)
            ]
            raise InputError(f"the simulation has no position to start from for {', '.join(missing)}")
        joints = self._joints
        self.model.dof_frictionloss[joints["dof"]] = self._servos["friction_base"] + _loop.LEAST_FRICTION
        self._placement.place(pose - self._servos["encoder_bias"])
        joints[["duty", "current", "torque"]] = 0
        joints["enabled"] = 1
        joints["load"] = -self.data.qfrc_bias[joints["dof"]]
        joints["goal"] = self._history[:, :, 0] = pose
        self._history[:, :, 1] = 0
        for firmware, position in zip(self._firmware, pose, strict=True):
            law.restart(firmware, position)
        self._world["steps"] = self._now[0] = 0
        self._world["volts"] = self._world["supply"]
        self._commands.clear()
        self._random = np.random.default_rng(self._seed)
        if self._imu:
            self._imu.rest()
        self._refresh()

    def place(self, angles: Mapping[int, float]) -> None:
        """Put joints, by index, at rest at these angles, as a hand would. Time and goals stay.

        Nothing holds them there: a load beyond their friction moves them on, as does a motor that is on.
        """
        if not all(map(math.isfinite, angles.values())):
            raise InputError(f"a joint can only be placed at a finite angle, got {dict(angles)}")
        for index, angle in angles.items():
            self._placement.turn(index, angle - self._servos["encoder_bias"][index])
            self._history[:, index] = angle, 0
        self._refresh()

    def hold_base(self, held: bool) -> None:
        """Hold a free base still, with the feet just touching the floor, or let it go. A reset lets go."""
        self._placement.hold(held)

    def command(self, targets: Floats, at: float | None = None) -> None:
        """Send targets at plant time `at` (or now). Each acts after its servo's delay; NaN keeps a goal."""
        self._commands.add(self.time if at is None else _finite(at), targets)

    def advance_to(self, time: float) -> None:
        """Simulate up to `time`, which need not be a whole step. A time that has passed changes nothing."""
        if _finite(time) > self._now[0]:
            self._now[0] = time
            self._refresh()

    def sense(self) -> Reading:
        """What the robot reports now. The servos' readings are delayed, biased, noisy and rounded."""
        sample = self._encode(self._sample.copy())
        imu = as_sample(self._imu_sample[0].copy()) if self._imu else None
        contacts = None
        if self._feet:
            contacts = self._feet.in_last_step() if self._world["steps"][0] else self._feet.at_start()
        return Reading(self.time, sample[0, 0], sample[0, 1], float(self._world["volts"][0]), imu, contacts)

    def set_torque(self, enabled: Bools) -> None:
        """Switch each motor. One that comes on heads for its goal from where it is."""
        enabled = np.broadcast_to(np.asarray(enabled, dtype=bool), self._joints.shape)
        position = self._history[self._world["steps"][0] % len(self._history), :, 0]
        for index in np.flatnonzero(enabled & (self._joints["enabled"] == 0)):
            law.restart(self._firmware[index], position[index])
        self._joints["enabled"] = enabled

    def set_firmware(
        self,
        index: int,
        *,
        p: float | None = None,
        i: float | None = None,
        d: float | None = None,
        max_pwm: float | None = None,
        max_speed: float | None = None,
        max_acceleration: float | None = None,
        dead_band: float | None = None,
    ) -> None:
        """Change one servo's registers: gains as stored, the rest in SI units with `math.inf` for open.

        A register cannot lift a limit of the servo's own parameters, nor narrow their dead band.
        """
        servo, own = self._servos[index], self.params[self.robot.names[index]]
        for name, gain in (("p", p), ("i", i), ("d", d)):
            if gain is not None:
                servo[name] = gain
        limits = (("max_pwm", max_pwm), ("max_speed", max_speed), ("max_acceleration", max_acceleration))
        for name, limit in limits:
            if limit is not None:
                servo[name] = min(limit, getattr(own, name))
        if dead_band is not None:
            servo["dead_band"] = max(dead_band, own.dead_band)

    def set_supply(self, voltage: float) -> None:
        """Change the unloaded supply voltage."""
        self._world["supply"] = self._world["volts"] = voltage

    def rollout(
        self, targets: Series, times: Floats, start: Floats, torque_enabled: Series | None = None
    ) -> tuple[Floats, Floats]:
        """Positions and velocities at the rising `times`, running free from rest at `start` at `times[0]`.

        The same as `reset`, then `command`, `set_torque`, `advance_to` and `sense`, but all compiled.
        """
        return self._rollout(targets, times, start, torque_enabled, _NO_IMU)

    def rollout_with_imu(
        self, targets: Series, times: Floats, start: Floats, torque_enabled: Series | None = None
    ) -> tuple[Floats, Floats, ImuSample]:
        """As `rollout`, and the IMU's readings, whose arrays have a row for each of `times`."""
        if self._imu is None:
            raise InputError(f"{self.robot.source}: has no `imu` to simulate")
        imu = np.empty((len(times), _inertial.WIDTH))
        return *self._rollout(targets, times, start, torque_enabled, imu), as_sample(imu)

    def _rollout(
        self, targets: Series, times: Floats, start: Floats, torque_enabled: Series | None, imu: Floats
    ) -> tuple[Floats, Floats]:
        samples = np.empty((len(times), 2, len(self._joints)))
        if len(times) == 0:
            return samples[:, 0], samples[:, 1]
        if not (np.isfinite(times).all() and np.all(np.diff(times) >= 0)):
            raise InputError("the times to simulate must be finite and in order")
        if (hours := (times[-1] - times[0]) / 3600) > _LONGEST_ROLLOUT_H:
            raise InputError(
                f"{hours:.0f} hours is more than the {_LONGEST_ROLLOUT_H} that can be simulated at once; "
                "are the times in seconds?"
            )
        self.reset(start)
        self._commands.replace(targets.time - times[0], targets.values)
        elapsed = np.asarray(times - times[0], dtype=float)
        done = 0
        for at, switches in _changes(torque_enabled, times[0], times[-1]):
            before = int(np.searchsorted(elapsed, at))
            self._run(elapsed[done:before], samples[done:before], imu[done:before])
            self.advance_to(at)
            self.set_torque(np.where(np.isnan(switches), self._joints["enabled"], switches) != 0)
            done = before
        self._run(elapsed[done:], samples[done:], imu[done:])
        self.advance_to(elapsed[-1])
        self._encode(samples)
        return samples[:, 0].copy(), samples[:, 1].copy()

    def _refresh(self) -> None:
        self._run(self._now, self._sample, self._imu_sample)

    def _run(self, times: Floats, samples: Floats, imu: Floats) -> None:
        """Fill `samples` with a (positions, velocities) for each of `times`, and `imu` unless it is empty."""
        commands = self._commands
        while (done := self._advance(commands.sent, commands.goals, times, samples, imu)) < len(times):
            if done == _loop.DIVERGED:
                timestep = self.model.opt.timestep
                raise ServotwinError(
                    f"the simulation of {self.robot.name} diverged after "
                    f"{self._world['steps'][0] * timestep:.3f} s; check the servo parameters, "
                    f"or shorten simulation.timestep from {timestep:g}"
                )
            times, samples, imu = times[done:], samples[done:], imu[done:]

    def _encode(self, samples: Floats) -> Floats:
        if self._noisy:
            samples[:, 0] += self._servos["encoder_noise"] * self._random.standard_normal(samples[:, 0].shape)
        _loop.quantise(self._servos, self._joints, samples)
        return samples


def _keep_no_log_file() -> None:
    """MuJoCo would write its warnings to MUJOCO_LOG.TXT in the user's folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()


def _finite(time: float) -> float:
    if not math.isfinite(time):
        raise ValueError(f"a time must be finite, got {time}")
    return time


def _changes(series: Series | None, start: float, end: float) -> list[tuple[float, Floats]]:
    """The rows up to `end` that differ from the one before, each with its time since `start`."""
    if series is None or len(series) == 0:
        return []
    changed = np.append(True, np.any(series.values[1:] != series.values[:-1], axis=1))
    rows = np.flatnonzero(changed & (series.time <= end))
    return [(series.time[row] - start, series.values[row]) for row in rows]


def _world_record(
    robot: Robot, model: mujoco.MjModel, data: mujoco.MjData, imu: ImuState | None
) -> law.Records:
    mujoco.mj_forward(model, data)
    values = {
        "mj_step": _native.MJ_STEP,
        "model": model._address,
        "data": data._address,
        "efc_type": _native.pointer_address(data, data.efc_type),
        "efc_force": _native.pointer_address(data, data.efc_force),
        "timestep": model.opt.timestep,
        "supply": robot.supply.voltage,
        "sag": robot.supply.sag,
        "floor": robot.supply.floor,
        "imu_delay": robot.simulation.imu_delay,
        **(imu.world if imu else {"imu_dof": -1}),
    }
    return np.array([tuple(values.get(name, 0) for name in _loop.WORLD.names or ())], _loop.WORLD)


def _joint_records(robot: Robot, mechanism: Mechanism) -> law.Records:
    model = mechanism.model
    joints = np.zeros(len(robot.joints), _loop.JOINT)
    for field, addresses in (("qpos", model.jnt_qposadr), ("dof", model.jnt_dofadr)):
        joints[field] = addresses[mechanism.hinges]
        joints[f"play_{field}"] = [-1 if play is None else addresses[play] for play in mechanism.plays]
    # Friction rows go by degree of freedom, of which a free base has six, and not by joint.
    joints["friction_row"] = np.cumsum(model.dof_frictionloss > 0)[joints["dof"]] - 1
    joints["encoder_zero"] = [joint.offset for joint in robot.joints.values()]
    return joints
