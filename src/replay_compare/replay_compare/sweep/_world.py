"""Builds the plant of one condition."""

import math

import mujoco

from mujoco_sim_node.friction import COEFFICIENTS
from mujoco_sim_node.params import Params, ServoParams
from mujoco_sim_node.plant import Plant
from replay_compare._plants import Plants
from replay_compare.sweep._factors import Condition, check
from servotwin_core.robot import Robot


class World:
    """A robot's MJCF, read once."""

    def __init__(self, robot: Robot, params: Params) -> None:
        # A run starts in the policy's own pose, so there is nothing to ramp from.
        self._robot = robot.model_copy(update={"safety": robot.safety.model_copy(update={"ramp_s": 0.0})})
        self._params = params
        self._plants = Plants(robot, params)
        self._base, self.trunk = self._plants.base, self._plants.trunk

    def plant(self, condition: Condition, seed: int) -> Plant:
        """A new one each time, so that no run depends on those before it."""
        for name, value in condition.items():
            check(name, value)
        params = {name: _servo(servo, condition) for name, servo in self._params.items()}
        plant = self._plants.build(_robot(self._robot, condition), params, seed)
        model = plant.model
        if (delay := condition.get("imu_delay_ms", condition.get("sensor_delay_ms"))) is not None:
            plant.imu_delay = delay / 1e3
        if (friction := condition.get("floor_friction")) is not None:
            # A contact has the larger friction of its two shapes, so the floor's alone could not lower it.
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = friction
        if (scale := condition.get("mass_scale", 1)) != 1:
            ours = model.body_rootid == self._base
            model.body_mass[ours] *= scale
            model.body_inertia[ours] *= scale
            mujoco.mj_setConst(model, mujoco.MjData(model))
        return plant

    def weight(self, plant: Plant) -> float:
        """Newtons."""
        return float(plant.model.body_subtreemass[self._base]) * math.hypot(*plant.model.opt.gravity)


def _servo(servo: ServoParams, condition: Condition) -> ServoParams:
    changes = {name: getattr(servo, name) * condition.get("servo_friction_scale", 1) for name in COEFFICIENTS}
    changes["error_gain_ratio"] = servo.error_gain_ratio * condition.get("gain_scale", 1)
    for name, factor, unit in (
        ("delay", "delay_ms", 1e-3),
        ("sensor_delay", "sensor_delay_ms", 1e-3),
        ("max_acceleration", "acceleration_rad_s2", 1.0),
        ("backlash", "backlash_deg", math.pi / 180),
    ):
        if factor in condition:
            changes[name] = condition[factor] * unit
    return servo.model_copy(update=changes)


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
