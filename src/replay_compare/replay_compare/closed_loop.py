"""A controller driving the plant without ROS, in the order that the nodes keep."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple, Protocol

import numpy as np

from mujoco_sim_node.plant import Plant
from mujoco_sim_node.scene.hand import Hand
from policy_node.controller import Controller
from servotwin_core.backend import Reading
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.safety.gate import SafetyGate
from servotwin_core.support import FALLEN_UP_Z
from servotwin_core.units import Floats, Twist


class Tick(NamedTuple):
    """One period: what was measured, and the targets that left the safety gate in answer."""

    reading: Reading
    applied: Floats


def drive(robot: Robot, controller: Controller, plant: Plant, twists: Iterable[Floats]) -> Iterator[Tick]:
    """The ramp, and then a period of the controller for each of `twists`. The plant must be at time 0."""
    ramp = robot.ramp_periods
    applied = plant.sense().position
    gate, hand = SafetyGate(robot, applied), Hand(plant)
    for row, twist in enumerate(chain(repeat(None, ramp), twists)):
        plant.advance_to(now := row * robot.period)
        reading = plant.sense()
        t = (row - ramp) / robot.rate_hz
        asked = controller.start_pose if twist is None else controller.step(t, reading, twist)
        if (sent := gate.admit((), asked, now)) is not None:
            plant.command(applied := sent, at=now)
            hand.target_sent(now)
        yield Tick(reading, applied)


def as_log(robot: Robot, ticks: Sequence[Tick], source: str) -> Log:
    times = np.array([tick.reading.time for tick in ticks])
    return Log(
        source=source,
        joints=robot.names,
        targets=Series(times, np.array([tick.applied for tick in ticks])),
        positions=Series(times, np.array([tick.reading.position for tick in ticks])),
        velocities=Series(times, np.array([tick.reading.velocity for tick in ticks])),
        origin="sim",
    )


def simulate(robot: Robot, controller: Controller, plant: Plant, duration: float, source: str) -> Log:
    """The ramp, and then `duration` seconds of the controller with no velocity asked of it."""
    plant.reset()
    twists = repeat(np.zeros(3), round(duration * robot.rate_hz))
    return as_log(robot, list(drive(robot, controller, plant, twists)), source)


# What a sweep's runs of a policy have in common with those of a transfer gap.

SETTLE_S = 1.0
"""The start of a run, which is not measured."""
START_SPREAD_RAD = 0.02
"""How far from the policy's pose a joint may start."""
_FASTEST = 20
"""m/s or rad/s. A command beyond it is in some other unit."""


def without_ramp(robot: Robot) -> Robot:
    """For an episode, which starts in the policy's own pose and so has nothing to ramp from."""
    return robot.model_copy(update={"safety": robot.safety.model_copy(update={"ramp_s": 0.0})})


class Restartable(Controller, Protocol):
    """A controller that can be run again."""

    def reset(self) -> None:
        """Be as just made."""


def has_fallen(plant: Plant) -> bool:
    """Whether its trunk leans by more than 60 degrees."""
    return bool(plant.data.xmat[plant.trunk, 8] < FALLEN_UP_Z)


def start_episode(plant: Plant, policy: Restartable, twists: Floats, seed: int) -> Iterator[Tick]:
    """Reset both, with the plant near the policy's pose as `seed` picks it, and `drive` from there."""
    robot = plant.robot
    policy.reset()
    spread = np.random.default_rng(seed).uniform(-1, 1, len(robot.joints)) * START_SPREAD_RAD
    plant.reset(np.clip(policy.start_pose + spread, robot.lower, robot.upper))
    return drive(robot, policy, plant, twists)


def check_command(command: Twist) -> None:
    if not all(abs(each) <= _FASTEST for each in command):
        raise InputError(f"--command is in m/s and rad/s, at most {_FASTEST} each; got {command}")


def imu_series(times: Floats, ticks: Sequence[Tick]) -> Series | None:
    """Orientation (4), gyro (3) and acceleration (3). None if the robot has no IMU."""
    parts = [(imu.orientation, imu.gyro, imu.acceleration) for tick in ticks if (imu := tick.reading.imu)]
    return Series(times, np.hstack([np.array(each) for each in zip(*parts, strict=True)])) if parts else None
