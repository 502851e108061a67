"""One run of a policy under one condition."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.params import Params
from mujoco_sim_node.plant import Plant
from policy_node.onnx_policy import OnnxPolicy
from replay_compare.closed_loop import (
    SETTLE_S,
    Tick,
    as_log,
    check_command,
    imu_series,
    start_episode,
    without_ramp,
)
from replay_compare.sweep.plan import FACTORS, Condition, check
from servotwin_core import rotation
from servotwin_core.errors import InputError
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.support import FALLEN_UP_Z
from servotwin_core.units import Floats, Twist


def _set_condition(plant: Plant, robot: Robot, params: Params, condition: Condition, seed: int) -> None:
    """Make `plant` that of `robot` and `params` under `condition`, whatever it was before."""
    for factor, value in condition.items():
        check(factor, value)
        params = {name: FACTORS[factor].applied(value, servo) for name, servo in params.items()}
    plant.set_params(
        params,
        robot=without_ramp(_robot(robot, condition)),
        seed=seed,
        masses=condition.get("mass_scale", 1),
        floor_friction=condition.get("floor_friction"),
    )
    if (delay := condition.get("imu_delay_ms", condition.get("sensor_delay_ms"))) is not None:
        plant.imu_delay = delay / 1e3


def _robot(robot: Robot, condition: Condition) -> Robot:
    if "acceleration_rad_s2" in condition:  # The lower of this limiter and the servo's own would hold.
        joints = {
            name: joint.model_copy(
                update={"limiters": joint.limiters.model_copy(update={"max_acceleration": None})}
            )
            for name, joint in robot.joints.items()
        }
        robot = robot.model_copy(update={"joints": joints})
    changes = {
        "voltage": condition.get("voltage_v", robot.supply.voltage),
        "sag": condition.get("sag_v_per_nm", robot.supply.sag),
    }
    return robot.model_copy(update={"supply": robot.supply.model_copy(update=changes)})


_DURATION_S = (1, 3600)
_GOLDEN = (math.sqrt(5) - 1) / 2

Ending = Literal["upright", "fell", "diverged"]


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One run, which ends at its first fall. Every series has a row for each of the log's periods."""

    log: Log
    imu: Series | None
    """As the policy saw it, in the sensor's axes: orientation (4), rad/s (3), m/s^2 (3)."""
    twist: Series
    """What was asked: vx, vy in m/s and wz in rad/s."""
    trunk: Series
    """Where it truly was in the world: position in metres (3), orientation as w, x, y, z (4)."""
    torque: Floats
    """N m of each motor, at one instant of each period."""
    power: Floats
    """Watts that the motors drew at that instant."""
    weight: float
    """Newtons."""
    ending: Ending
    rejected: int
    """In how many periods the network's input or output was not finite."""


@dataclass(frozen=True)
class Experiment:
    """What all runs of a sweep share. Not for two threads at once."""

    robot: Robot
    policy: Path
    """An ONNX file."""
    params: Params
    command: Twist
    """vx, vy in m/s and wz in rad/s."""
    duration: float = 10.0
    """Seconds at that command."""

    def __post_init__(self) -> None:
        if self.robot.simulation.base != "free":
            raise InputError(
                f"{self.robot.source}: the base of {self.robot.name} is fixed, so it can neither walk nor "
                "fall. A sweep needs `simulation.base: free`; for an arm, use `replay` with --set"
            )
        low, high = _DURATION_S
        if not low <= self.duration <= high:
            raise InputError(f"--duration must be from {low} to {high} s, got {self.duration:g}")
        check_command(self.command)

    def load(self) -> tuple[str, ...]:
        """Read the MJCF and the policy now, not at the first run. Returns the policy's warnings."""
        _ = self._plant
        return tuple(self._controller.warnings)

    def episode(self, condition: Condition, seed: int = 0) -> Episode:
        """The same arguments give the same run. `seed` picks the starting pose and the encoders' noise."""
        plant, controller, robot = self._plant, self._controller, self.robot
        _set_condition(plant, robot, self.params, condition, seed)
        settle = round(SETTLE_S * robot.rate_hz)
        twists = np.zeros((settle + round(self.duration * robot.rate_hz) + 1, 3))
        twists[settle:] = self.command
        trunk = np.empty((len(twists), 7))
        current, duty = np.zeros((2, len(twists), len(robot.joints)))
        position, orientation = plant.data.xpos[plant.trunk], plant.data.xquat[plant.trunk]
        ticks: list[Tick] = []
        ending: Ending = "upright"
        rejected = 0
        try:
            for row, tick in enumerate(start_episode(plant, controller, twists, seed)):
                ticks.append(tick)
                rejected += controller.rejected is not None
                trunk[row, :3], trunk[row, 3:] = position, orientation
                if rotation.down(orientation.tolist())[2] > -FALLEN_UP_Z:
                    ending = "fell"
                    break
                # Current peaks as a target arrives, so a fixed instant would make effort depend on delay.
                plant.advance_to((row + row * _GOLDEN % 1) * robot.period)
                current[row], duty[row] = plant.current, plant.duty
        except DivergedError:
            ending = "diverged"

        named = [f"{name}={value:g}" for name, value in {**condition, "seed": seed}.items()]
        log = as_log(robot, ticks, " ".join([self.policy.name, *named]))
        times, count = log.positions.time, len(ticks)
        volts = np.array([tick.reading.voltage for tick in ticks])
        shares = [plant.params[name].supply_share for name in robot.names]
        return Episode(
            log=replace(log, warnings=tuple(controller.warnings)),
            imu=imu_series(times, ticks),
            twist=Series(times, twists[:count]),
            trunk=Series(times, trunk[:count]),
            torque=current[:count] * [plant.params[name].kt for name in robot.names],
            power=volts * (np.maximum(duty * current, 0)[:count] @ shares),
            weight=plant.weight,
            ending=ending,
            rejected=rejected,
        )

    @cached_property
    def _plant(self) -> Plant:
        return Plant(self.robot, self.params, drawn=False)

    @cached_property
    def _controller(self) -> OnnxPolicy:
        return OnnxPolicy(self.policy, self.robot)
