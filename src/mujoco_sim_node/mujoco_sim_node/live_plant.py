"""A robot in MuJoCo, moved by modelled servos, one command and one reading at a time."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import mujoco
import numpy as np

from mujoco_sim_node.params import Params, load_params
from mujoco_sim_node.scene.feet import Feet
from mujoco_sim_node.scene.guide import Guide
from mujoco_sim_node.scene.imu import LONGEST_DELAY_S, ImuState
from mujoco_sim_node.scene.mjcf import LEAST_FRICTION, Mechanism, added_parts, spec_source, take_over
from mujoco_sim_node.scene.placement import Placement
from mujoco_sim_node.scene.tuning import Masses, needs_tuning, tune
from mujoco_sim_node.servo import law
from mujoco_sim_node.stepping import loop
from mujoco_sim_node.stepping.inertial import WIDTH, imu_sample
from mujoco_sim_node.stepping.records import WORLD, Commands, connect, joint_records
from servotwin_core.backend import Reading
from servotwin_core.errors import InputError, ServotwinError, unknown
from servotwin_core.robot import Robot
from servotwin_core.units import Bools, Floats


class DivergedError(ServotwinError):
    """The physics became unstable. The plant needs a reset."""


class LivePlant:
    """Arrays follow the robot file's joints, in the encoders' radians. Not for two threads at once.

    Physics runs on a fixed grid of steps, so results do not depend on how time is cut into calls.
    """

    def __init__(
        self,
        robot: Robot,
        params: Params | None = None,
        *,
        seed: int = 0,
        spec: mujoco.MjSpec | None = None,
        drawn: bool = True,
    ) -> None:
        """`spec` stands in for the robot's MJCF, and is changed.

        A plant that is not `drawn` leaves out the shapes that only a viewer needs, which makes it small.
        """
        _keep_no_log_file()
        self.params = load_params(robot) if params is None else params
        self.seed, self._specs = seed, spec_source(robot, spec, drawn)
        self._world = np.zeros(1, WORLD)
        self._take_settings(robot)
        self._take_model(take_over(self._specs(self.params) if spec is None else spec, robot, self.params))
        if needs_tuning(self.params):
            tune(self._mechanism, self.data, self.params, 1.0, None)
        self._connect()
        # Compiles now what would otherwise stall a running loop.
        loop.advance(self.address, 0.0)
        loop.sense(self.address, np.zeros(self.sample_width))
        self.contacts()

    def set_params(
        self,
        params: Params,
        *,
        robot: Robot | None = None,
        seed: int | None = None,
        masses: Masses = 1.0,
        floor_friction: float | None = None,
    ) -> None:
        """Reset, and behave from now on exactly as a new plant with these parameters does.

        Registers, supply and IMU delay stay as set, unless `robot` brings its own; its MJCF, joints and the
        rest of its `simulation` must be as before. `masses` and `floor_friction` last until the next call.
        Only a backlash, give or table that comes or goes has another `model` and `data` compiled.
        """
        by_joint = masses if isinstance(masses, Mapping) else dict.fromkeys(self.robot.names, masses)
        if strangers := [name for name in by_joint if name not in self.robot.joints]:
            raise InputError(f"masses: {unknown('joint', strangers[0], self.robot.names)}")
        factors = [*by_joint.values(), 1 if floor_friction is None else floor_friction]
        if not all(0 < each < math.inf for each in factors):
            raise InputError("factors on masses and the floor's friction must be finite and above 0")
        if robot is not None and _mechanics(robot) != _mechanics(self.robot):
            raise InputError(f"{robot.source}: differs in more than registers and supply; make a new Plant")
        if added_parts(params) != self._mechanism.added:
            self._take_model(take_over(self._specs(params), self.robot, params))
        tune(self._mechanism, self.data, params, masses, floor_friction)
        self.params, self.seed = params, self.seed if seed is None else seed
        if robot is not None:
            self._take_settings(robot)
        self._connect()

    def sibling(self, params: Params, seed: int) -> Self:
        """Another plant with this one's registers and supply, made without reading the MJCF again."""
        other = copy.copy(self)
        other._world, other._registers = self._world.copy(), copy.deepcopy(self._registers)
        other._take_model(replace(self._mechanism, model=copy.copy(self.model)))
        other.set_params(params, seed=seed)
        return other

    def _take_settings(self, robot: Robot) -> None:
        self.robot, supply = robot, robot.supply
        self._registers = [dict(joint.gains) | dict(joint.limiters) for joint in robot.joints.values()]
        self._world[["supply", "sag", "floor"]] = supply.voltage, supply.sag, supply.floor
        self.imu_delay = robot.simulation.imu_delay

    def _take_model(self, mechanism: Mechanism) -> None:
        self._mechanism, self.model, self.data = mechanism, mechanism.model, mujoco.MjData(mechanism.model)

    def _connect(self) -> None:
        """Make the memory that the compiled loop works on, for the present model and parameters."""
        robot, model, data, count = self.robot, self.model, self.data, len(self.robot.joints)
        self._placement = Placement(self._mechanism, data, free=robot.simulation.base == "free")
        whole = self.params[robot.names[0]]
        self._imu = ImuState(robot, robot.imu, whole, model, data) if robot.imu else None
        self._feet = Feet(robot, model, data) if robot.feet else None
        self._joints = joint_records(robot, self._mechanism)
        self._servos = law.servo_records([self.params[name] for name in robot.names])
        self._firmware = np.zeros(count, law.FIRMWARE)
        self._noisy = bool(self._servos["encoder_noise"].any())

        oldest = np.max(self._servos["sensor_delay"] + self._servos["velocity_delay"])
        remembered = math.ceil(oldest / model.opt.timestep) + 3
        self._history = np.zeros((1 << remembered.bit_length(), count, 2))
        ours = {"joints": self._joints, "servos": self._servos, "firmware": self._firmware}
        ring: dict[str, Floats | int] = {"history": self._history, "history_last": len(self._history) - 1}
        imu = self._imu.fields if self._imu else {}
        sizes: dict[str, Any] = {"joint_count": count, "foot_count": len(robot.feet), "base": self.base}
        feet = {"foot_of_shape": self._feet.foot_of_shape} if self._feet else {}
        connect(self._world, model, data, ours | ring | imu | sizes | feet)
        self._world["more_imu_delay"] = whole.imu_delay
        self.guide = Guide(self._mechanism, data, self._world) if robot.simulation.base == "free" else None
        """For a free base. It does nothing until it is given attitudes to follow."""
        self._base_qpos = int(self._world["base_qpos"][0])
        self.address = self._world.ctypes.data
        """Of its record for the compiled loop, which never moves."""
        self._clock = self._world["time"]
        self._commands = Commands(self._world, self._joints["cursor"])
        # The columns of a sample: positions, velocities, and the IMU if it is wanted.
        self._positions, self._velocities = slice(0, count), slice(count, 2 * count)
        self.sample_width = 2 * count + (WIDTH if self._imu else 0)
        for index, registers in enumerate(self._registers):
            self.set_firmware(index, **registers)
        self.reset()

    @property
    def time(self) -> float:
        """Seconds since the reset. `data` is at the last whole step before it."""
        return float(self._clock.item())

    @property
    def trunk(self) -> int:
        """The body whose axes are x forward, y left and z up: the IMU's, or else the base."""
        imu = self.robot.imu
        if imu and imu.body:
            return int(self.model.body(imu.body).id)
        return int(self.model.site(imu.site).bodyid[0]) if imu and imu.site else self._mechanism.base

    @property
    def base(self) -> int:
        """The body at the root of the robot."""
        return self._mechanism.base

    @property
    def weight(self) -> float:
        """Of the whole robot, in newtons."""
        return float(self.model.body_subtreemass[self._mechanism.base]) * math.hypot(*self.model.opt.gravity)

    @property
    def duty(self) -> Floats:
        """Each servo's PWM, from -1 to 1, positive towards larger angles."""
        return self._joints["duty"].astype(float)

    @property
    def current(self) -> Floats:
        """Amperes through each motor, signed as its torque. The supply gives `duty * current`."""
        return self._joints["current"].astype(float)

    @property
    def imu_delay(self) -> float:
        """Seconds by which the IMU's readings are old. It may be set at any time, and outlasts a reset."""
        return float(self._world["imu_delay"][0])

    @imu_delay.setter
    def imu_delay(self, delay: float) -> None:
        if not 0 <= delay <= LONGEST_DELAY_S:
            raise InputError(f"imu_delay must be from 0 to {LONGEST_DELAY_S:g} s, got {delay:g}")
        self._world["imu_delay"] = delay

    def reset(
        self, pose: Floats | None = None, attitude: Floats | None = None, speeds: Floats | None = None
    ) -> None:
        """Time 0, at rest, with torque on and `pose` (or home) as goal. Firmware and supply stay as set.

        A free base can start at an `attitude`, as `Guide` has them, and the joints then at these `speeds`.
        """
        pose = self.robot.home if pose is None else np.asarray(pose, dtype=float)
        if not np.isfinite(pose).all():
            missing = [
                name for name, each in zip(self.robot.names, pose, strict=True) if not np.isfinite(each)
            ]
            raise InputError(f"the simulation has no position to start from for {', '.join(missing)}")
        joints = self._joints
        self.model.dof_frictionloss[joints["dof"]] = self._servos["friction_base"] + LEAST_FRICTION
        lean = self.guide.in_base_axes(attitude) if self.guide and attitude is not None else None
        self._placement.place(pose - self._servos["encoder_bias"], None if lean is None else lean[:3])
        if self.guide:
            self.guide.placed()
        if lean is not None and speeds is not None:
            self._placement.set_moving(speeds, lean[3:])
        joints[["duty", "current", "torque"]] = 0
        joints["enabled"] = 1
        joints["load"] = -self.data.qfrc_bias[joints["dof"]]
        joints["goal"] = self._history[:, :, 0] = pose
        self._history[:, :, 1] = 0
        for firmware, position in zip(self._firmware, pose, strict=True):
            law.restart(firmware, position)
        self._world[["steps", "time", "heat", "work"]] = 0
        self._world["volts"] = self._world["supply"]
        self._commands.clear()
        self._random = np.random.default_rng(self.seed)
        if self._imu:
            self._imu.rest()

    def place(self, angles: Mapping[int, float]) -> None:
        """Put joints, by index, at rest at these angles, as a hand would. Time and goals stay.

        Nothing holds them there: a load beyond their friction moves them on, as does a motor that is on.
        """
        if not all(map(math.isfinite, angles.values())):
            raise InputError(f"a joint can only be placed at a finite angle, got {dict(angles)}")
        for index, angle in angles.items():
            self._placement.turn(index, angle - self._servos["encoder_bias"][index])
            self._history[:, index] = angle, 0

    def hold_base(self, held: bool) -> None:
        """Hold a free base still, with the feet just touching the floor, or let it go. A reset lets go."""
        self._placement.hold(held)

    def command(self, targets: Floats, at: float | None = None) -> None:
        """Send targets at plant time `at` (or now). Each acts after its servo's delay; NaN keeps a goal."""
        self._commands.add(self.time if at is None else _finite(at), targets)

    def share_commands(self, sent: Floats, goals: Floats) -> None:
        """Until the next reset, take each row of `goals` as it is when its time in `sent` has come.

        `sent` rises, and has one more entry, which is infinite.
        """
        self._commands.share(sent, goals)

    def advance_to(self, time: float) -> None:
        """Simulate up to `time`, which need not be a whole step. A time that has passed changes nothing."""
        while (outcome := loop.advance(self.address, _finite(time))) != loop.ARRIVED:
            self._check(outcome)

    def sense(self) -> Reading:
        """What the robot reports now. The servos' readings are delayed, biased, noisy and rounded."""
        sample = self.noise()
        volts = loop.sense(self.address, sample)
        imu = imu_sample(sample) if self._imu else None
        base = self.data.qpos[self._base_qpos :][:7].copy() if self.guide else None
        joints = sample[self._positions], sample[self._velocities]
        return Reading(self.time, *joints, volts, imu, self.contacts(), self._joints["torque"].copy(), base)

    def noise(self) -> Floats:
        """A new sample for the compiled loop to fill in, which so far holds the encoders' noise."""
        return self._with_noise(np.zeros(self.sample_width))

    def contacts(self) -> Floats | None:
        """1 or 0 for each of the robot's `feet`; None if it has none."""
        if self._feet is None:
            return None
        closed = np.zeros(len(self.robot.feet)) if self._world["steps"][0] else self._feet.at_start()
        loop.touch(self.address, closed)
        return closed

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
        max_current: float | None = None,
        dead_band: float | None = None,
    ) -> None:
        """Change one servo's registers: gains as stored, the rest in SI units with `math.inf` for open.

        A register cannot lift a limit of the servo's own parameters, nor narrow their dead band.
        """
        servo, own = self._servos[index], self.params[self.robot.names[index]]
        gains = {"p": p, "i": i, "d": d}
        limits = {
            "max_pwm": max_pwm,
            "max_speed": max_speed,
            "max_acceleration": max_acceleration,
            "max_current": max_current,
        }
        for name, value in (gains | limits | {"dead_band": dead_band}).items():
            if value is not None:
                self._registers[index][name] = value
                tighter = min if name in limits else max
                servo[name] = value if name in gains else tighter(value, getattr(own, name))

    def set_supply(self, voltage: float) -> None:
        """Change the unloaded supply voltage."""
        self._world["supply"] = self._world["volts"] = voltage

    def _check(self, outcome: int) -> None:
        if outcome == loop.DIVERGED:
            timestep = self.model.opt.timestep
            raise DivergedError(
                f"the simulation of {self.robot.name} diverged after "
                f"{self._world['steps'][0] * timestep:.3f} s; check the servo parameters, "
                f"or shorten simulation.timestep from {timestep:g}"
            )

    def _with_noise(self, samples: Floats) -> Floats:
        if self._noisy:
            positions = samples[..., self._positions]
            positions += self._servos["encoder_noise"] * self._random.standard_normal(positions.shape)
        return samples


def _mechanics(robot: Robot) -> tuple[object, ...]:
    """All of a robot file that goes into the compiled model."""
    simulation = robot.simulation
    return robot.model, robot.names, robot.imu, simulation.base, simulation.timestep, simulation.friction


def _keep_no_log_file() -> None:
    """MuJoCo would write its warnings to MUJOCO_LOG.TXT in the user's folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()


def _finite(time: float) -> float:
    if not math.isfinite(time):
        raise ValueError(f"a time must be finite, got {time}")
    return float(time)
