"""One step of a hinge with dry friction, limits and backlash, as MuJoCo takes it in the plant."""

import math

import numpy as np

from mujoco_sim_node.servo.law import Record
from servotwin_identify.engine.vectors import narrow

# MuJoCo's default limit, as the acceleration that it asks for: 1/s and 1/s^2.
_STOP_DAMPING, _STOP_STIFFNESS = np.array([105, 2600], np.float32)
# The plant's backlash hinge: kg m^2 and N m s/rad.
_PLAY_ARMATURE, _PLAY_DAMPING = np.array([0.001, 0.01], np.float32)


@narrow
def stop_torque(lane: Record, mass: float, force: float) -> float:
    """What the joint's limits add to `force`."""
    past = lane.angle - min(max(lane.angle, lane.lower), lane.upper)
    push: float = -mass * (_STOP_DAMPING * lane.velocity + _STOP_STIFFNESS * past) - force
    return push if push * past < 0 else 0.0


@narrow
def speed_gained(servo: Record, lane: Record, mass: float, force: float, step: float) -> float:
    """In one step, with dry friction up to the lane's budget, and implicit damping."""
    holding = -lane.grip * (mass * lane.grip_rate * lane.velocity + force)
    friction = min(max(holding, -lane.budget), lane.budget)
    gained: float = (force + friction) * (step / (mass + step * servo.friction_viscous))
    return gained


@narrow
def move_with_play(
    servo: Record, lane: Record, inertia: float, force: float, outer: float, step: float
) -> None:
    """Motor and link move apart, or as one where that would leave the play. `outer` acts on the link."""
    per_link = 1 / (inertia + _PLAY_ARMATURE + step * _PLAY_DAMPING)
    on_link = outer - _PLAY_DAMPING * lane.play_velocity
    share, mass = inertia * per_link, servo.armature + inertia
    apart = speed_gained(servo, lane, mass - share * inertia, force - share * on_link, step)
    free = lane.play + step * (lane.play_velocity + step * on_link * per_link - share * apart)
    play = math.copysign(min(abs(free), servo.backlash / 2), free)
    speed = (play - lane.play) * (1 / step)
    together = speed_gained(
        servo, lane, mass, force - inertia * (speed - lane.play_velocity) * (1 / step), step
    )
    lane.velocity += apart if abs(free) < servo.backlash / 2 else together
    lane.play, lane.play_velocity = play, speed
