"""The one table of what can be fitted, and the coordinate in which a search moves each parameter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mujoco_sim_node.params import ServoParams
from mujoco_sim_node.servo.friction import COEFFICIENTS, simplest_model
from mujoco_sim_node.servo.law import compiled
from mujoco_sim_node.servo.parameters import IMU_TURN
from servotwin_core.units import Floats


@dataclass(frozen=True)
class Parameter:
    """The search moves `log(value + knee) / width`, or `value / width` if there is no knee.

    So a parameter changes by ratios above its knee, and can still reach 0.
    """

    unit: str
    low: float
    high: float
    knee: float | None
    width: float
    """How far from its start the parameter is expected to be."""
    motion: str
    """What identifies it."""
    tries: tuple[float, ...] = ()
    """Values to start from as well, where the error is flat or has several dips."""
    limit: bool = False
    """The search moves its reciprocal, so that it can be open. `knee` is of that."""
    per_stall: int = 0
    """`knee` and `tries` are in units of this power of the servo's stall torque."""


_FAST = "a chirp up to 5 Hz or more, or steps"
_SPEEDS = "sweeps at several steady speeds, slow and fast"
_SLOW = "slow sweeps in both directions"
_CREEP = "very slow sweeps that stop and start"
_LOADED = "slow sweeps up and down against gravity, with and without a weight"
_HEAVY = "lifting and lowering a weight near what the servo can hold"
_STALL = "large steps that saturate the drive, with a known weight"
_DAMPED = "the same steps at two D gains"
_PRESS = "pressing on the table, lightly and firmly"
_WIDE = "slow, wide sweeps with gravity loading the joint"
_SMALL = "steps of a few ticks in both directions"

SERVO_PARAMETERS = {
    "armature": Parameter("kg m^2", 1e-5, 10, 0, 1, _FAST),
    "friction_viscous": Parameter("N m s/rad", 0, 100, 0.01, 1, _SPEEDS, per_stall=1),
    "friction_base": Parameter("N m", 0, 100, 0.005, 1, _SLOW, per_stall=1),
    "encoder_bias": Parameter("rad", -0.5, 0.5, None, 0.05, _WIDE),
    "delay": Parameter("s", 0, 1, 0.04, 1, _FAST, tries=(0.01, 0.03, 0.06, 0.12, 0.25)),
    "error_gain_ratio": Parameter("", 0.05, 20, 0, 0.7, "holds and sweeps under a known weight"),
    "kt": Parameter("N m/A", 0.01, 50, 0, 0.5, "steps that reach full speed, and a drop with torque off"),
    "R": Parameter("ohm", 0.1, 100, 0, 0.5, _STALL),
    "resistance_rise": Parameter("1/A", 0, 2, 0.1, 1.5, _STALL, tries=(0.15, 0.35)),
    "dead_band": Parameter("rad", 0, 0.2, 0.003, 1, _SMALL, tries=(0.01, 0.03)),
    "max_speed": Parameter(
        "rad/s", 0.05, math.inf, 0.02, 1, "steps of 1 rad or more", (0.5, 1, 2, 3, 4.5, 8), True
    ),
    "max_acceleration": Parameter(
        "rad/s^2",
        0.5,
        math.inf,
        0.005,
        2,
        "steps of several sizes",
        tuple(5 * 1.26**n for n in range(15)),
        True,
    ),
    "backlash": Parameter(
        "rad",
        0,
        0.3,
        0.01,
        1,
        "reversals, and sweeps through where the load changes sign",
        (0.004, 0.015, 0.05),
    ),
    "friction_stribeck": Parameter("N m", 0, 100, 0.005, 1, _CREEP, tries=(0.005,), per_stall=1),
    "dtheta_stribeck": Parameter("rad/s", 0.01, 10, 0, 1.5, _CREEP, tries=(0.05, 0.3, 1.5)),
    "alpha": Parameter("", 0.5, 10, 0, 0.5, _CREEP),
    "load_friction_base": Parameter("", 0, 0.9, 0.1, 1, _LOADED),
    "load_friction_stribeck": Parameter("", 0, 0.9, 0.1, 1, _LOADED),
    "load_friction_motor": Parameter("", 0, 0.9, 0.1, 1, _LOADED),
    "load_friction_external": Parameter("", 0, 0.9, 0.1, 1, _LOADED),
    "load_friction_motor_stribeck": Parameter("", 0, 0.9, 0.1, 1, _HEAVY),
    "load_friction_external_stribeck": Parameter("", 0, 0.9, 0.1, 1, _HEAVY),
    "load_friction_motor_quad": Parameter("1/(N m)", 0, 2, 0.1, 1, _HEAVY, per_stall=-1),
    "load_friction_external_quad": Parameter("1/(N m)", 0, 2, 0.1, 1, _HEAVY, per_stall=-1),
    "derivative_gain": Parameter("", 0, 1, 1e-5, 1, _DAMPED),
    "derivative_filter": Parameter("s", 0, 0.2, 0.02, 1, _DAMPED, tries=(0.035,)),
    "table_height": Parameter("m", -2, 2, None, 0.02, _PRESS),
    "table_stiffness": Parameter("N/m", 10, 5000, 0, 1, _PRESS),
    # Only on request: encoder logs seldom tell these from others above.
    "integral_gain": Parameter("", 0, 100, 1e-4, 1, "long holds under load, with an I gain"),
    "max_pwm": Parameter("", 0.02, 1, 0, 0.5, _STALL),
    "max_current": Parameter("A", 0.02, math.inf, 0.1, 1, _STALL, (0.3, 0.6, 1.2), True),
    "sensor_delay": Parameter("s", 0, 1, 0.04, 1, "none: encoders show only its sum with delay, so fix that"),
}

DRIFT = ("drift_x", "drift_y")
_WALK = "a walk"
_CROUCH = "squats and a walk, with an IMU"
GROUND_PARAMETERS = {
    "give": Parameter("rad/(N m)", 0, 2, 0.01, 1, _CROUCH, tries=(0.03, 0.1), per_stall=-1),
    "mass_ratio": Parameter("", 0.3, 3, 0, 0.5, "none: weigh the robot, and fix it"),
    "payload": Parameter("kg", 0, 50, 0.1, 1, _CROUCH, per_stall=1),
    "com_x": Parameter("m", -0.2, 0.2, None, 0.03, _CROUCH),
    "com_y": Parameter("m", -0.2, 0.2, None, 0.03, _CROUCH),
    "floor_friction": Parameter("", 0.02, math.inf, 1, 1, "a brisk walk with turns", (0.1, 0.25), True),
    "floor_softness": Parameter("s", 0, 0.5, 0.02, 1, _WALK, tries=(0.03, 0.08)),
    "imu_delay": Parameter("s", 0, 0.5, 0.04, 1, _WALK, tries=(0.025, 0.06, 0.11)),
    **{name: Parameter("rad", -math.tau, math.tau, None, 0.2, _WALK) for name in IMU_TURN},
}
"""Those that show only while the robot is on its feet."""

PARAMETERS = (
    SERVO_PARAMETERS
    | GROUND_PARAMETERS
    | {
        **{name: Parameter("rad/s", -1, 1, None, 0.05, _WALK) for name in DRIFT},
        "load_ratio": Parameter("", 0.05, 20, 0, 0.5, "holds and sweeps with a known weight added"),
        "target_scale": Parameter("", 0.1, 10, 0, 0.2, "slow, wide sweeps", tries=(0.5, 0.75, 1.3, 2)),
        "target_offset": Parameter(
            "rad", -math.tau, math.tau, None, 0.1, "holds in poses that load it both ways"
        ),
    }
)
NEUTRAL = {"load_ratio": 1.0, "target_scale": 1.0, "target_offset": 0.0, **dict.fromkeys(DRIFT, 0.0)}
"""Not of the plant: a factor on the links' masses, what is done to a target on its way to the servo, and how
fast the IMU's idea of up moves along x and y while the robot does not."""
TABLE = ("table_height", "table_stiffness")
"""Of the surroundings, so one for all joints. Fitted where the logs show a table."""
_CAUSES = {
    "delay": ("delay",),
    "sensor_delay": ("sensor_delay", "velocity_delay"),
    "gain": ("error_gain", "error_gain_ratio", "integral_gain"),
    "damping": ("derivative_gain", "derivative_filter"),
    "motor": ("kt", "R", "resistance_rise"),
    "inertia": ("armature",),
    "friction": (*COEFFICIENTS, "dtheta_stribeck", "alpha"),
    "dead_band": ("dead_band",),
    "backlash": ("backlash",),
    "rate_limit": ("max_speed", "max_acceleration"),
    "torque_limit": ("max_pwm", "max_current"),
    "contact": TABLE,
    "offset": ("encoder_bias", "target_offset"),
    "scale": ("target_scale",),
    "give": ("give",),
    "model": ("mass_ratio", "payload", "com_x", "com_y"),
    "floor": ("floor_friction", "floor_softness"),
    "imu_delay": ("imu_delay",),
    "imu_mounting": IMU_TURN,
}
CAUSE_OF = {name: cause for cause, names in _CAUSES.items() for name in names}
"""The cause that a diagnosis or a transfer gap names for a change in each parameter."""


def parameter_unit(name: str) -> str:
    """Empty for a ratio."""
    return PARAMETERS[name].unit


def friction_model(servo: ServoParams) -> str:
    """The simplest model that has all of the servo's terms, or else the richest."""
    return simplest_model(servo) or "m6"


def servo_of(values: Mapping[str, float]) -> ServoParams:
    """The servo's own parameters among `values`."""
    return ServoParams(**{name: value for name, value in values.items() if name not in NEUTRAL})


@dataclass(frozen=True)
class Axis:
    """The coordinate in which the search moves one parameter: 1 is the width of its prior."""

    knee: float | None
    width: float
    limit: bool
    low: float
    high: float
    tries: tuple[float, ...]

    def position(self, value: float) -> float:
        """Of the nearest value within the bounds."""
        value = min(max(value, self.low), self.high)
        if self.knee is None:
            return value / self.width
        return math.log((1 / value if self.limit else value) + self.knee) / self.width

    def values(self, positions: Floats) -> Floats:
        """At these positions, within the bounds."""
        knee = math.nan if self.knee is None else float(self.knee)
        return np.asarray(
            _values(positions * self.width, knee, self.limit, float(self.low), float(self.high))
        )

    @property
    def ends(self) -> list[float]:
        return sorted((self.position(self.low), self.position(self.high)))


def make_axis(name: str, stall_torque: float, bounds: tuple[float, float] | None = None) -> Axis:
    parameter = PARAMETERS[name]
    unit = stall_torque**parameter.per_stall
    knee = None if parameter.knee is None else parameter.knee * unit
    low, high = bounds or (parameter.low, parameter.high)
    return Axis(
        knee, parameter.width, parameter.limit, low, high, tuple(unit * each for each in parameter.tries)
    )


@compiled
def _values(scaled: Floats, knee: float, limit: bool, low: float, high: float) -> Floats:
    values = scaled.copy()
    for index, size in enumerate(scaled):
        if not math.isnan(knee):
            size = math.exp(min(size, 100.0)) - knee
            size = 0.0 if size < 1e-9 * knee else size  # Rounding must not switch a term on.
            size = 1 / size if limit else size
        values[index] = min(max(size, low), high)
    return values
