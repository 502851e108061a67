"""What can be wrong with one joint: which parameters that sets free, its size, and what is still healthy."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mujoco_sim_node.params import ServoParams
from servotwin_core.units import TICK_RAD
from servotwin_identify.engine.problem import Rules, Simulated, Subject, Values

Hypothesis = tuple[str, ...]
"""The parameters that it sets free."""

HEALTHY_SPREAD = {
    "delay": 0.12,
    "error_gain_ratio": 0.12,
    "armature": 0.35,
    "friction_base": 0.3,
    "friction_viscous": 0.3,
    "friction_stribeck": 0.35,
    "load_friction_motor": 0.25,
    "load_friction_external": 0.25,
    "dead_band": 0.25,
    "load_ratio": 0.15,
    "target_offset": 0.05,
}
"""How sound servos differ from the simulator: a standard deviation on each parameter's own axis.

That is 5 ms, 8 % of gain and of mass, 30 to 40 % of inertia and friction, a tick of dead band and 5 mrad of
cable pull, about as on three real arms. These are fitted under every hypothesis.
"""
FREE_SPREAD = 3.0
"""The same for a parameter that a hypothesis sets free."""
_BY_LOAD = ("load_friction_motor", "load_friction_external")
_TYPICAL_LOAD = 0.1
"""Friction is sized under this share of the stall torque."""


@dataclass(frozen=True, eq=False)
class Fault:
    """One way in which a joint can differ from its simulation."""

    cause: str
    unit: str
    hypotheses: tuple[Hypothesis, ...]
    size: Callable[[Values, Simulated], float]
    distance: Callable[[float, Simulated], float]
    """How far a size is from healthy: 0 as simulated, and 1 where it becomes worth a finding."""
    cost: float
    """How much it must explain to be believed, as the logarithm of the odds against it."""
    tries: tuple[float, ...] = ()
    """Values of its first parameter to start from. A limit shows nothing until it bites."""
    mistake: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        """Of all its hypotheses."""
        return tuple(name for hypothesis in self.hypotheses for name in hypothesis)


def plausible(servo: ServoParams) -> Rules:
    """The bounds of the search. A value beyond them would only stand in for what the model lacks."""
    motor = {"kt": (servo.kt / 2.5, servo.kt * 2.5), "R": (servo.R / 5, servo.R * 5)}
    locking = {name: (0, max(0.65, getattr(servo, name))) for name in _BY_LOAD}
    return Rules(bounds={"backlash": (0, max(0.12, servo.backlash)), **motor, **locking})


def _steps(first: float, factor: float, count: int) -> tuple[float, ...]:
    return tuple(first * factor**step for step in range(count))


def added(name: str) -> Callable[[Values, Simulated], float]:
    return lambda values, joint: values[name] - joint.values[name]


def ratio(name: str, power: int = 1) -> Callable[[Values, Simulated], float]:
    return lambda values, joint: float((values[name] / joint.values[name]) ** power)


def either_way(notable: float) -> Callable[[float, Simulated], float]:
    return lambda size, joint: size / notable


def more_than(notable: Callable[[Simulated], float]) -> Callable[[float, Simulated], float]:
    """Less friction, inertia or play than simulated is no fault."""
    return lambda size, joint: max(size, 0) / notable(joint)


def factor(notable: float) -> Callable[[float, Simulated], float]:
    return lambda size, joint: math.log(size) / math.log(notable)


def _limit(cause: str, name: str, unit: str, harmless: float, tries: tuple[float, ...]) -> Fault:
    """It is worth a finding a fifth below the simulated limit, or below `harmless` if there is none."""

    def distance(size: float, joint: Simulated) -> float:
        simulated = min(joint.values[name], joint.register(name), harmless)
        steps = max(math.log(simulated / min(size, harmless)), 0) / math.log(1.25)
        return min(steps, math.sqrt(steps))  # A limit is easily a tenth of the simulated one.

    return Fault(cause, unit, ((name,),), lambda values, joint: values[name], distance, 5.0, tries)


def _friction(values: Values, joint: Simulated) -> float:
    def total(of: Values) -> float:
        by_load = 2 * of["load_friction_base"] + of["load_friction_motor"] + of["load_friction_external"]
        return of["friction_base"] + by_load * _TYPICAL_LOAD * joint.stall_torque

    return total(values) - total(joint.values)


def _damping(values: Values) -> float:
    """N m s/rad of the back EMF."""
    return values["kt"] ** 2 / values["R"]


def equivalents(fault: Fault, values: Values, joint: Subject) -> dict[Hypothesis, Values]:
    """Other hypotheses that move the joint just as this fault does, while its drive does not saturate.

    Each comes with the values at which it does the fault's work on top of what it does in `values`.
    """
    simulated, size = joint.values, fault.size(values, joint)
    kt, resistance = values["kt"], values["R"]
    if fault is FAULTS["gain"]:
        return {("kt", "R"): {"kt": kt / size, "R": resistance / size**2}}
    if fault is FAULTS["drag"]:
        factor = max(1 + size / _damping(values), 0.1)
        return {("kt", "R"): {"kt": kt * factor, "R": resistance * factor}}
    if fault is FAULTS["winding"]:
        drag = max(values["friction_viscous"] + _damping(values) - _damping(simulated), 0)
        return {
            ("error_gain_ratio",): {
                "error_gain_ratio": values["error_gain_ratio"] * size * simulated["R"] / resistance
            },
            ("friction_viscous",): {"friction_viscous": drag},
        }
    # An acceleration limit leaves the target behind by its braking distance: in a slow motion, a lag.
    half_speed = max(float(np.sqrt(np.mean(joint.data.track.velocity**2))) / 2, TICK_RAD)
    if fault is FAULTS["acceleration"]:
        lag = half_speed * max(1 / size - 1 / simulated["max_acceleration"], 0)
        return {("delay",): {"delay": values["delay"] + lag}}
    if fault is FAULTS["delay"] and size > 0:
        return {
            ("max_acceleration",): {
                "max_acceleration": 1 / (1 / values["max_acceleration"] + size / half_speed)
            }
        }
    if fault is FAULTS["friction"]:
        return {("dead_band",): {"dead_band": values["dead_band"] + max(size, 0) / joint.stiffness}}
    if fault is FAULTS["dead_band"]:
        return {
            ("friction_base",): {"friction_base": values["friction_base"] + max(size, 0) * joint.stiffness}
        }
    return {}


FAULTS = {
    "delay": Fault("delay", "s", (("delay",),), added("delay"), either_way(0.01), 3.0, _steps(0.015, 1.5, 9)),
    "gain": Fault(
        "gain",
        "ratio",
        (("error_gain_ratio",),),
        ratio("error_gain_ratio"),
        factor(1.25),
        4.5,
        (0.2, 0.35, 0.6, 1.7, 3),
    ),
    "friction": Fault(
        "friction",
        "N m",
        (("friction_base",), _BY_LOAD),
        _friction,
        more_than(lambda joint: max(0.025 * joint.stall_torque, 1.1 * joint.start.friction_base)),
        4.5,
    ),
    "drag": Fault(
        "friction",
        "N m",
        (("friction_viscous",),),
        added("friction_viscous"),
        more_than(lambda joint: 0.3 * _damping(joint.values)),
        6.5,
    ),
    "inertia": Fault(
        "inertia",
        "kg m^2",
        (("armature",),),
        added("armature"),
        more_than(lambda joint: 1.2 * joint.start.armature),
        5.0,
    ),
    "dead_band": Fault(
        "dead_band",
        "rad",
        (("dead_band",),),
        added("dead_band"),
        more_than(lambda joint: 5 * TICK_RAD),
        5.0,
        (0.015, 0.04),
    ),
    "backlash": Fault(
        "backlash",
        "rad",
        (("backlash",),),
        added("backlash"),
        more_than(lambda joint: math.radians(1)),  # As measured on sound STS3215.
        5.0,
        (0.015, 0.035, 0.08),
    ),
    "speed": _limit("rate_limit", "max_speed", "rad/s", 20.0, _steps(0.25, 1.33, 11)),
    "acceleration": _limit(
        "rate_limit", "max_acceleration", "rad/s^2", 150.0, (*_steps(2, 1.4, 12), math.inf)
    ),
    "torque": _limit("torque_limit", "max_pwm", "duty", 1.0, _steps(0.06, 1.35, 9)),
    "winding": Fault("motor", "ratio", (("kt", "R"),), ratio("kt"), factor(1.25), 7.0),
    "strength": Fault("motor", "ratio", (("R",),), ratio("R", -1), factor(1.35), 6.0),
    "offset": Fault(
        "offset", "rad", (("target_offset",),), added("target_offset"), either_way(0.04), 5.0, mistake=True
    ),
    "scale": Fault(
        "scale",
        "ratio",
        (("target_scale",),),
        ratio("target_scale"),
        factor(1.035),
        6.0,
        (0.5, 0.8, 1.25, 2),
        mistake=True,
    ),
}
FAULT_OF = {hypothesis: fault for fault in FAULTS.values() for hypothesis in fault.hypotheses}
