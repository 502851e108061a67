"""One joint under the servo's law, compiled, for many sets of parameters at once.

It steps as MuJoCo does, so that it agrees with the plant where the load on the joint is right.
"""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from mujoco_sim_node import law
from mujoco_sim_node.law import Record, Records, compiled
from servotwin_core.units import Floats


def _layout(integers: str, floats: str) -> np.dtype[np.void]:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


RUN = _layout(
    # A stretch of samples and of commands. `midway` if it does not start with its log.
    "first stop first_command stop_command midway",
    "start start_velocity p i d max_pwm max_speed max_acceleration dead_band supply sag floor "
    "lower upper grip_rate grip",
)
SAMPLE = _layout("", "time angle inertia gravity tilt coriolis coupling enabled")
"""`angle` is where the loads were measured, and `tilt` the slope of `gravity` with the joint's own angle."""
_LANE = _layout("cursor sample", "angle velocity play play_velocity goal torque load")

_part = njit(error_model="numpy", inline="always")
_ROUNDING = 1e-9
# MuJoCo's default limit, as the acceleration that it asks for: 1/s and 1/s^2.
_STOP_DAMPING, _STOP_STIFFNESS = 105.0, 2600.0
# The plant's backlash hinge: kg m^2 and N m s/rad.
_PLAY_ARMATURE, _PLAY_DAMPING = 0.001, 0.01
_SERIES_RAD = 0.3
"""Within this, short series give a sine and cosine to 1e-6."""


@_part
def _begin(
    run: Record, servo: Record, firmware: Record, lane: Record, sent: Floats, goals: Floats, now: float
) -> None:
    servo.p, servo.i, servo.d = run.p, run.i, run.d
    servo.max_pwm = min(servo.max_pwm, run.max_pwm)
    servo.max_speed = min(servo.max_speed, run.max_speed)
    servo.max_acceleration = min(servo.max_acceleration, run.max_acceleration)
    servo.dead_band = max(servo.dead_band, run.dead_band)
    lane.angle, lane.velocity, lane.goal = run.start - servo.encoder_bias, run.start_velocity, run.start
    lane.play = lane.play_velocity = lane.torque = lane.load = 0.0
    lane.cursor, lane.sample = run.first_command, run.first
    while run.midway and lane.cursor < run.stop_command and sent[lane.cursor] + servo.delay <= now:
        lane.goal = goals[lane.cursor]
        lane.cursor += 1
    law.restart(firmware, lane.goal)


@_part
def _gravity(at_zero: float, slope: float, turn: float) -> float:
    """Gravity's torque on a hinge is exactly a sinusoid of its angle."""
    if abs(turn) > _SERIES_RAD:
        return at_zero * math.cos(turn) + slope * math.sin(turn)
    square = turn * turn
    return at_zero * (1 - square * (0.5 - square * (1 / 24))) + slope * turn * (
        1 - square * (1 / 6 - square * (1 / 120))
    )


@_part
def _stop(run: Record, angle: float, velocity: float, mass: float, force: float) -> float:
    """The torque of the joint's limits."""
    past = angle - min(max(angle, run.lower), run.upper)
    if past == 0:
        return 0.0
    push: float = -mass * (_STOP_DAMPING * velocity + _STOP_STIFFNESS * past) - force
    return push if push * past < 0 else 0.0


@_part
def _gained(
    run: Record, servo: Record, velocity: float, mass: float, force: float, budget: float, step: float
) -> float:
    """The velocity that a step adds, with dry friction and implicit damping."""
    holding = -run.grip * (mass * min(run.grip_rate, 1 / step) * velocity + force)
    gained: float = (force + min(max(holding, -budget), budget)) * (
        step / (mass + step * servo.friction_viscous)
    )
    return gained


@_part
def _move_with_play(
    run: Record,
    servo: Record,
    lane: Record,
    inertia: float,
    force: float,
    outer: float,
    budget: float,
    step: float,
) -> None:
    """Motor and link move apart, or as one where that would leave the play. `outer` acts on the link."""
    link = inertia + _PLAY_ARMATURE + step * _PLAY_DAMPING
    on_link = outer - _PLAY_DAMPING * lane.play_velocity
    share = inertia / link
    mass = servo.armature + inertia
    gained = _gained(run, servo, lane.velocity, mass - share * inertia, force - share * on_link, budget, step)
    speed = lane.play_velocity + step * on_link / link - share * gained
    play = lane.play + step * speed
    if abs(play) > servo.backlash / 2:
        play = math.copysign(servo.backlash / 2, play)
        speed = (play - lane.play) / step
        force -= inertia * (speed - lane.play_velocity) / step
        gained = _gained(run, servo, lane.velocity, mass, force, budget, step)
    lane.velocity += gained
    lane.play, lane.play_velocity = play, speed


def _compile(callees: int) -> Any:
    """Numba's cache watches only this file and the closure, so `callees` is the law's checksum."""

    @compiled
    def rollout(
        given: Records,
        runs: Records,
        samples: Records,
        sent: Floats,
        goals: Floats,
        added: Floats,
        step: float,
        readings: Floats,
    ) -> None:
        """Fill a row of `readings` for each servo. `added` is more load in that shape, or has no rows.

        The servos advance side by side, which shares the loads' interpolation and fills the pipeline.
        """
        _ = callees
        lanes, firmwares = np.zeros(len(given), _LANE), np.zeros(len(given), law.FIRMWARE)
        rate = 1 / step
        for number in range(len(runs)):
            run: Record = runs[number]
            servos = given.copy()
            row = run.first
            began = samples[row]["time"]
            for index in range(len(servos)):
                _begin(run, servos[index], firmwares[index], lanes[index], sent, goals, began)
            was_enabled = 1.0
            for count in range(int((samples[run.stop - 1]["time"] - began) * rate) + 1):
                now = began + count * step
                while row + 2 < run.stop and samples[row + 1]["time"] <= now:
                    row += 1
                a: Record = samples[row]
                b: Record = samples[row + 1]
                part = (now - a.time) / (b.time - a.time)
                measured = a.angle + part * (b.angle - a.angle)
                inertia = a.inertia + part * (b.inertia - a.inertia)
                gravity = a.gravity + part * (b.gravity - a.gravity)
                tilt = a.tilt + part * (b.tilt - a.tilt)
                coriolis = a.coriolis + part * (b.coriolis - a.coriolis)
                coupling = a.coupling + part * (b.coupling - a.coupling)

                for index in range(len(servos)):
                    servo: Record = servos[index]
                    firmware: Record = firmwares[index]
                    lane: Record = lanes[index]
                    velocity = lane.velocity
                    position = lane.angle + lane.play + servo.encoder_bias
                    if a.enabled > was_enabled:
                        law.restart(firmware, position)
                    volts = max(run.supply - run.sag * abs(lane.torque), run.floor)
                    budget = law.friction_budget(servo, lane.torque, lane.load, velocity)

                    done = duty = 0.0
                    while done < 1:
                        waiting = lane.cursor < run.stop_command
                        arrival = (sent[lane.cursor] + servo.delay - now) * rate if waiting else 1.0
                        if arrival <= done + _ROUNDING:
                            lane.goal = goals[lane.cursor]
                            lane.cursor += 1
                        else:
                            until = arrival if arrival < 1 - _ROUNDING else 1.0
                            span = (until - done) * step
                            law.follow(servo, firmware, lane.goal, span)
                            duty += (until - done) * law.control(
                                servo, firmware, position, velocity, volts, span
                            )
                            done = until
                    lane.torque = a.enabled * servo.kt * law.motor_current(servo, duty, velocity, volts)

                    load = _gravity(gravity, tilt, lane.angle + lane.play - measured) + coriolis
                    if len(added):
                        load += added[index, row] + part * (added[index, row + 1] - added[index, row])
                    mass = inertia + servo.armature
                    force = lane.torque + load + coupling - servo.friction_viscous * velocity
                    stop = _stop(run, lane.angle, velocity, mass, force)
                    lane.load = load + stop
                    if servo.backlash > 0:
                        _move_with_play(
                            run, servo, lane, inertia, force + stop, load + coupling, budget, step
                        )
                    else:
                        lane.velocity += _gained(run, servo, velocity, mass, force + stop, budget, step)
                    lane.angle += step * lane.velocity

                    while lane.sample < run.stop:
                        since = samples[lane.sample]["time"] - servo.sensor_delay - now
                        if since > step * (1 + _ROUNDING):
                            break
                        speed = lane.velocity + lane.play_velocity
                        readings[index, lane.sample] = position + max(since, 0.0) * speed
                        lane.sample += 1
                was_enabled = a.enabled

    return rollout


rollout = _compile(zlib.crc32(Path(law.__file__).read_bytes()))
