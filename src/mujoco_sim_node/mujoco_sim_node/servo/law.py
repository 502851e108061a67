"""The servo's equations, compiled, one joint at a time. docs/simulator.md has them as maths.

Each function takes one record of `SERVO`, so that any simulator written in Numba can call it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mujoco_sim_node.servo.parameters import ServoParams

Record = Any
"""One element of a structured array."""
Records = NDArray[np.void]

SERVO = np.dtype([(name, float) for name in (*ServoParams.model_fields, "p", "i", "d")], align=True)
"""A servo's parameters, and the gains in its registers."""
FIRMWARE = np.dtype([(name, float) for name in ("target", "target_speed", "integral", "speed")], align=True)
"""What a servo's controller remembers."""

compiled = njit(cache=True, nogil=True, error_model="numpy")


def servo_records(params: Sequence[ServoParams]) -> Records:
    """One `SERVO` for each of `params`, with its gains still 0."""
    return np.array([(*dict(servo).values(), 0, 0, 0) for servo in params], dtype=SERVO)


@compiled
def restart(firmware: Record, position: float) -> None:
    """Put the internal target at rest at `position`."""
    firmware.target = position
    firmware.target_speed = 0.0
    firmware.integral = 0.0
    firmware.speed = 0.0


@compiled
def follow(servo: Record, firmware: Record, goal: float, span: float) -> None:
    """Move the internal target towards `goal` for `span` seconds, within its speed and acceleration."""
    distance = goal - firmware.target
    change = servo.max_acceleration * span
    can_still_stop = math.sqrt(2 * servo.max_acceleration * abs(distance) + change**2 / 4) - change / 2
    wanted = _clip(distance / span, min(servo.max_speed, can_still_stop))
    speed = firmware.target_speed + _clip(wanted - firmware.target_speed, change)
    move = speed * span
    if servo.max_acceleration == math.inf:  # Last, not first: a branch around the above would not vectorise.
        speed, move = 0.0, _clip(distance, servo.max_speed * span)
    firmware.target_speed = speed
    firmware.target += move


@compiled
def control(
    servo: Record, firmware: Record, position: float, velocity: float, volts: float, span: float
) -> float:
    """The duty cycle for the next `span` seconds, from the encoder's position and the motor's velocity."""
    error = firmware.target - position
    error -= _clip(error, servo.dead_band)
    firmware.integral = _clip(firmware.integral + servo.i * servo.integral_gain * error * span, servo.max_pwm)
    firmware.speed = velocity + (firmware.speed - velocity) * (
        servo.derivative_filter / (servo.derivative_filter + span)
    )
    duty: float = (
        servo.p * servo.error_gain * servo.error_gain_ratio * error
        + firmware.integral
        - servo.d * servo.derivative_gain * firmware.speed
    )
    if servo.max_current < math.inf and volts > 0:
        volts *= servo.supply_share
        headroom = 1 - servo.resistance_rise * servo.max_current
        if headroom > 0:  # Or else no voltage can drive that much.
            no_current = servo.kt * velocity / volts
            duty = no_current + _clip(duty - no_current, servo.R * servo.max_current / (volts * headroom))
    return _clip(duty, servo.max_pwm)


@compiled
def motor_current(servo: Record, duty: float, velocity: float, volts: float) -> float:
    """Amperes through the winding. Times `kt`, it is the motor's torque."""
    across = duty * volts * servo.supply_share - servo.kt * velocity
    current: float = across / (servo.R + servo.resistance_rise * abs(across))
    return current


@compiled
def friction_budget(servo: Record, motor: float, external: float, velocity: float) -> float:
    """The most dry friction in N m, given the motor's and the load's torque. Viscous friction is apart.

    This is the sum of all terms of BAM's M1 to M6: a model is the choice of which coefficients are 0.
    """
    load = abs(motor - external)
    sliding: float = (
        servo.friction_base
        + servo.load_friction_base * load
        + abs(servo.load_friction_motor * motor - servo.load_friction_external * external)
    )
    sticking: float = (
        servo.friction_stribeck
        + servo.load_friction_stribeck * load
        + abs(servo.load_friction_motor_stribeck * motor - servo.load_friction_external_stribeck * external)
    )
    if motor * external < 0:
        if abs(external) < abs(motor):
            sticking += servo.load_friction_external_quad * external**2
        elif abs(external) > abs(motor):
            sticking += servo.load_friction_motor_quad * motor**2
    if sticking == 0:
        return sliding
    return sliding + sticking * math.exp(-(abs(velocity / servo.dtheta_stribeck) ** servo.alpha))


@compiled
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
