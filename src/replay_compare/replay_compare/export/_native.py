"""A servo as MuJoCo's own position actuator and joint."""

from collections.abc import Mapping
from dataclasses import dataclass

from mujoco_sim_node import friction
from mujoco_sim_node.params import ServoParams
from replay_compare.export._servos import Servos, Step, drop_all_but, dropping, stall_torque
from servotwin_core.log import Pendulum
from servotwin_core.robot import Gains

READOUT = ("sensor_delay", "velocity_delay", "encoder_bias", "encoder_noise", "encoder_step", "velocity_step")
"""What changes the readings and not the mechanics. A training environment adds these to its observations."""

_KNOWN = (
    *("error_gain_ratio", "derivative_gain", "max_pwm", "max_current", "delay"),
    *friction.COEFFICIENTS,
)
_ABSORBED = "frictionloss, damping"
_IN_TABLE = "in ranges.csv"


@dataclass(frozen=True)
class Extra:
    """What is added to a joint to stand in for the physics that MuJoCo lacks."""

    frictionloss: float = 0.0
    """N m."""
    viscous_damping: float = 0.0
    """N m s/rad."""


@dataclass(frozen=True)
class Native:
    """In SI units, and named as in mjlab's `BuiltinPositionActuatorCfg`."""

    stiffness: float
    damping: float
    """The actuator's `kv`, which counts towards `effort_limit` as the firmware's D term does to the duty."""
    effort_limit: float
    viscous_damping: float
    """The joint's. It includes the back-EMF, which goes on braking when the duty saturates."""
    armature: float
    frictionloss: float
    delay: float


def native(servo: ServoParams, gains: Gains, volts: float, extra: Extra) -> Native:
    stall = stall_torque(servo, volts)
    return Native(
        stiffness=stall * gains.p * servo.error_gain * servo.error_gain_ratio,
        damping=stall * gains.d * servo.derivative_gain,
        effort_limit=min(stall * servo.max_pwm, servo.kt * servo.max_current),
        viscous_damping=max(servo.friction_viscous + servo.kt**2 / servo.R + extra.viscous_damping, 0.0),
        armature=servo.armature,
        frictionloss=max(servo.friction_base + extra.frictionloss, 0.0),
        delay=servo.delay,
    )


def natives(servos: Servos, extras: Mapping[str, Extra], bench: Pendulum | None = None) -> dict[str, Native]:
    """By joint, at the robot file's gains and voltage or at those of `bench`."""
    volts = bench.voltage if bench else servos.robot.supply.voltage
    found = {}
    for name, joint in servos.robot.joints.items():
        gains = joint.gains.model_copy(update={"p": bench.p_gain, "d": 0} if bench else {})
        found[name] = native(servos.params[name], gains, volts, extras.get(name, Extra()))
    return found


def mechanical_steps() -> list[Step]:
    """The mechanics and firmware that MuJoCo lacks."""
    return [
        Step("load and Stribeck friction", _ABSORBED, dropping(friction.TERMS)),
        *drop_all_but({*_KNOWN, *READOUT}, {"dead_band": _ABSORBED, "max_acceleration": _IN_TABLE}),
    ]


def readout_steps() -> list[Step]:
    return [Step(name, _IN_TABLE, dropping([name])) for name in READOUT]
