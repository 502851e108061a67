"""A cause's size, and the sentence that says what to change."""

import math

from mujoco_sim_node.params import ServoParams
from replay_compare.diagnosis._twin import CAUSE_OF
from servotwin_core.units import TICK_RAD

_UNITS = {"max_speed": "rad/s", "max_acceleration": "rad/s^2", "max_pwm": "duty", "max_current": "A"}
_ADDED = {
    "delay": ("delay", "s"),
    "sensor_delay": ("sensor_delay", "s"),
    "inertia": ("armature", "kg m^2"),
    "dead_band": ("dead_band", "rad"),
    "backlash": ("backlash", "rad"),
    "offset": ("encoder_bias", "rad"),
}
_TYPICAL_LOAD = 0.1
"""Friction is sized at 1 rad/s, under this share of the stall torque."""
_LEAST_CHANGE = 0.05
"""Of the simulated value. Two sound servos of one model differ by more."""
_LEAST_DELAY_S = 0.001
_SENTENCES = {
    "delay": "Targets take effect {milli:.0f} ms {later} than simulated: check the bus and the control loop",
    "sensor_delay": "Readings are {milli:.0f} ms older than simulated, by the IMU: read the bus more often",
    "gain": "It is {size:.2f} times as stiff as simulated: check its P gain, model and supply",
    "friction": "There is {amount:.3f} N m {more} friction than simulated: check the gears and cables",
    "inertia": "There is {amount:.2g} kg m^2 {more} inertia than simulated: check the masses in the MJCF",
    "dead_band": "The servo ignores {milli:.1f} mrad {more} error than simulated: check its dead band",
    "backlash": "There is {milli:.0f} mrad {more} play than simulated: tighten the horn",
    "offset": "The load suggests a zero that is {size:.3f} rad off: run `calibrate`",
    "rate_limit": "The servo is held to {size:.3g} {unit}: check its registers and firmware",
    "torque_limit": "The drive is held to {size:.2f} {unit}: check its registers and firmware",
    "motor": "The motor gives {size:.2f} times the simulated torque: check the supply and the servo's model",
    "contact": "It did not hang free, but met a surface at z = {size:.3f} m: record clear of it",
    "other": "The encoder differs from the simulated one: check it with `doctor`",
}


def size_of(cause: str, before: ServoParams, after: ServoParams, volts: float) -> tuple[float | None, str]:
    """With its unit. A limit is given as it is, a gain as a ratio, and the rest as real less simulated."""
    if cause in _ADDED:
        name, unit = _ADDED[cause]
        return getattr(after, name) - getattr(before, name), unit
    if cause == "gain":
        return after.error_gain * after.error_gain_ratio / (
            before.error_gain * before.error_gain_ratio
        ), "ratio"
    if cause == "motor" and (after.kt, after.R) != (before.kt, before.R):
        return after.kt / after.R * before.R / before.kt, "ratio"
    if cause == "friction":
        load = _typical_load(before, volts)
        return _friction(after, load) - _friction(before, load), "N m"
    sizes = [
        (value, _UNITS.get(name, "m"))
        for name, value in changes(cause, before, after).items()
        if math.isfinite(value) and name in (*_UNITS, "table_height")
    ]
    return sizes[0] if sizes else (None, "")


def is_trivial(cause: str, before: ServoParams, after: ServoParams, volts: float) -> bool:
    """Whether the change is too small for anyone to act on, whatever its share of a small gap."""
    size, unit = size_of(cause, before, after, volts)
    if size is None:
        return False
    if unit == "ratio":
        return abs(size - 1) < _LEAST_CHANGE
    least = {
        "s": _LEAST_DELAY_S,
        "rad": TICK_RAD / 2,
        "N m": _LEAST_CHANGE * _friction(before, _typical_load(before, volts)),
        "kg m^2": _LEAST_CHANGE * before.armature,
    }
    return unit in least and abs(size) < least[unit]


def changes(cause: str, before: ServoParams, after: ServoParams) -> dict[str, float]:
    return {
        name: value for name, value in after if CAUSE_OF[name] == cause and value != getattr(before, name)
    }


def advice(cause: str, size: float | None, unit: str, joint: str | None, settings: dict[str, float]) -> str:
    prefix = f"{joint}." if joint else ""
    flags = " ".join(f"--set {prefix}{name}={value:.3g}" for name, value in settings.items())
    if len(settings) > 3:
        flags = "the parameters that `servotwin fit` finds"
    if size is None:
        return f"The servo's {cause.replace('_', ' ')} is not as simulated: simulate it with {flags}."
    more, later = ("more", "later") if size > 0 else ("less", "sooner")
    seen = _SENTENCES[cause].format(
        size=size, amount=abs(size), milli=1e3 * abs(size), unit=unit, more=more, later=later
    )
    return f"{seen}, or simulate it with {flags}."


def _typical_load(servo: ServoParams, volts: float) -> float:
    return _TYPICAL_LOAD * servo.kt * volts / servo.R


def _friction(servo: ServoParams, load: float) -> float:
    by_load = 2 * servo.load_friction_base + servo.load_friction_motor + servo.load_friction_external
    return servo.friction_base + servo.friction_viscous + by_load * load
