"""One joint under the servo's law, compiled, for many sets of parameters side by side."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mujoco_sim_node.servo import friction, law
from mujoco_sim_node.servo.law import Record, Records, compiled
from servotwin_core.units import Floats
from servotwin_identify.engine import mechanics, vectors
from servotwin_identify.engine.parameters import NEUTRAL
from servotwin_identify.engine.vectors import LANES, VECTOR, Table, accessor, inlined, narrow


def _layout(integers: str, floats: str) -> np.dtype[np.void]:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


RUN = _layout(
    # A stretch of samples and of commands. `midway` if it does not start with its log.
    "first stop first_command stop_command midway",
    # `own_acceleration` replaces the servos' limit, unless it is 0.
    "start start_velocity p i d max_pwm max_speed max_acceleration own_acceleration dead_band "
    "supply sag floor lower upper grip_rate grip",
)
SAMPLE = _layout("", "time angle inertia gravity tilt coriolis coupling enabled height lift others")
"""`angle` is where the loads were measured, `tilt` the slope of `gravity` with the joint's own angle, and
`others` the torque with which the other motors make the supply sag."""

GIVEN = _layout("", " ".join((*(law.SERVO.names or ()), *NEUTRAL)))
"""One set of parameters."""

_SERVO_FIELDS, _FIRMWARE_FIELDS = GIVEN.names or (), law.FIRMWARE.names or ()
_LANE_FIELDS = (
    *("angle", "velocity", "play", "play_velocity", "position", "volts", "torque", "load", "budget"),
    *("goal", "until", "done", "share", "duty", "added", "added_next", "raised", "lever"),
    *("per_stribeck", "alpha", "sticking", "lower", "upper", "grip", "grip_rate"),
)
_GIVEN = len(_SERVO_FIELDS)
_ROWS = _GIVEN + len(_FIRMWARE_FIELDS) + len(_LANE_FIELDS)
_servo = accessor(_SERVO_FIELDS, 0)
_firmware = accessor(_FIRMWARE_FIELDS, _GIVEN)
_lane = accessor(_LANE_FIELDS, _GIVEN + len(_FIRMWARE_FIELDS))

_follow, _control, _motor_current, _friction_budget = (
    narrow(each.py_func) for each in (law.follow, law.control, law.motor_current, law.friction_budget)
)
_ROUNDING = np.float32(1e-5)
"""Of a step: times that differ by less are the same."""
_NO_TIME = np.float32(1e-12)
"""Of a step: the law can divide by it, and nothing moves in it."""
_OPEN = np.float32(math.inf)
"""A limit that holds nothing back."""
_AS_GOOD_AS_OPEN = 1e7
"""rad/s^2. A limit above this holds nothing back either, and its braking speed is lost in 32 bits."""
LOOK_BACK_S = 2.0
"""The longest delay."""
_CATCH_UP_S = 0.025
"""The longest step before a window. Most logs then take one for each command."""
_NOTHING = np.empty((0, 0, 0), np.float32)
_MAX_ACCELERATION, _MAX_CURRENT = map(_SERVO_FIELDS.index, ("max_acceleration", "max_current"))
_STICKING = [_SERVO_FIELDS.index(name) for name in friction.TERMS if name.endswith(("stribeck", "quad"))]


def rollout(
    servos: Records,
    runs: Records,
    samples: Records,
    sent: Floats,
    goals: Floats,
    step: float,
    added: Floats | None,
) -> Floats:
    """A row of readings for each servo.

    `added` is up to three arrays, by sample and servo, to add to the samples' `gravity`, `height` and `lift`.
    """
    readings = np.empty((len(servos), len(samples)))
    for first in range(0, len(servos), LANES):
        some = slice(first, first + LANES)
        given = servos[some].view(float).reshape(-1, _GIVEN)
        more = _NOTHING if added is None else np.ascontiguousarray(added[:, :, some], np.float32)
        play, stribeck = bool(servos[some]["backlash"].any()), bool(given[:, _STICKING].any())
        table = vectors.empty_table(_ROWS)
        _rollout(table, given, runs, samples, sent, goals, more, step, play, stribeck, readings[some])
    return readings


@inlined
def _begin(table: Table, index: int, run: Record, step: float) -> None:
    servo, lane = _servo(table, index), _lane(table, index)
    servo.p, servo.i, servo.d = run.p, run.i, run.d
    servo.max_pwm = min(servo.max_pwm, run.max_pwm)
    servo.max_speed = min(servo.max_speed, run.max_speed)
    limit = min(run.own_acceleration or servo.max_acceleration, run.max_acceleration)
    servo.max_acceleration = limit if limit < _AS_GOOD_AS_OPEN else math.inf
    servo.dead_band = max(servo.dead_band, run.dead_band)
    servo.delay += servo.sensor_delay  # The loads are as late as the readings, so only the sum shows.
    lane.per_stribeck, lane.alpha = 1 / servo.dtheta_stribeck, servo.alpha
    lane.position = lane.goal = run.start
    lane.angle, lane.velocity, lane.volts = run.start - servo.encoder_bias, run.start_velocity, run.supply
    lane.lower, lane.upper = min(run.lower, lane.angle), max(run.upper, lane.angle)
    lane.grip, lane.grip_rate, lane.until = run.grip, min(run.grip_rate, 1 / step), 1


@inlined
def _arrival(table: Table, index: int, cursor: np.uint64, run: Record, sent: Floats) -> float:
    """When the command at `cursor` reaches this lane."""
    return float(sent[cursor] + _servo(table, index).delay) if cursor < run.stop_command else math.inf


@inlined
def _deliver(table: Table, index: int, cursors: Any, run: Record, sent: Floats, goals: Floats) -> float:
    """Hand over the lane's next command, and return when the one after it arrives."""
    servo, cursor = _servo(table, index), cursors[index]
    _lane(table, index).goal = goals[cursor] * servo.target_scale + servo.target_offset
    cursors[index] = cursor = cursor + np.uint64(1)
    arrival: float = _arrival(table, index, cursor, run, sent)
    return arrival


@inlined
def _catch_up(table: Table, lanes: int, run: Record, began: float, sent: Floats, goals: Floats) -> None:
    """Take the internal targets through the commands before a window: under a limit, they lag far behind."""
    cursor, time = run.first_command, max(sent[run.first_command], began - LOOK_BACK_S)
    for index in range(lanes):
        servo = _servo(table, index)
        earlier = goals[cursor] * servo.target_scale + servo.target_offset
        law.restart(_firmware(table, index), earlier if sent[cursor] < time else run.start)
    while time < began:
        while cursor + 1 < run.stop_command and sent[cursor + 1] <= time:
            cursor += 1
        until = min(time + _CATCH_UP_S, sent[cursor + 1] if cursor + 1 < run.stop_command else math.inf)
        _follow_earlier(
            table, lanes, np.float32(goals[cursor]), np.float32(began - time), np.float32(until - time)
        )
        time = until


@narrow
def _follow_earlier(table: Table, lanes: int, goal: float, age: float, held: float) -> None:
    """One step of `held` seconds towards the goal of `age` seconds ago, cut short by each lane's delay."""
    for index in range(lanes):
        servo = _servo(table, index)
        span = max(min(age - servo.delay, held), _NO_TIME)
        _follow(servo, _firmware(table, index), goal * servo.target_scale + servo.target_offset, span)


@narrow
def _drive(table: Table, lanes: int, step: float, ramped: bool, capped: bool) -> None:
    """Run the firmware for as much of the step as each lane's `until` says.

    Short loops with no branch let the processor work on several vectors at once. A limit that no lane has
    is set again within its loop, so that the compiler drops that part of the law.
    """
    if ramped:
        for index in range(lanes):
            _move_target(table, index, step)
    else:
        for index in range(lanes):
            _servo(table, index).max_acceleration = _OPEN
            _move_target(table, index, step)
    if capped:
        for index in range(lanes):
            _add_duty(table, index, step)
    else:
        for index in range(lanes):
            _servo(table, index).max_current = _OPEN
            _add_duty(table, index, step)


@narrow
def _move_target(table: Table, index: int, step: float) -> None:
    lane = _lane(table, index)
    lane.share = lane.until - lane.done if lane.until - lane.done > _ROUNDING else _NO_TIME
    lane.done, lane.until = lane.until, 1
    _follow(_servo(table, index), _firmware(table, index), lane.goal, lane.share * step)


@narrow
def _add_duty(table: Table, index: int, step: float) -> None:
    servo, firmware, lane = _servo(table, index), _firmware(table, index), _lane(table, index)
    filtered = firmware.speed
    duty = _control(servo, firmware, lane.position, lane.velocity, lane.volts, lane.share * step)
    # Rounding would move the filter even in no time, and so make a lane depend on when the others wait.
    firmware.speed = firmware.speed if lane.share > _ROUNDING else filtered
    lane.duty += lane.share * duty


@narrow
def _set_budgets(table: Table, lanes: int, stribeck: bool) -> None:
    """The law's budget is linear in its Stribeck factor, and at the two ends needs no `exp`."""
    for index in range(lanes):
        servo, lane = _servo(table, index), _lane(table, index)
        servo.dtheta_stribeck = servo.alpha = 1.0
        lane.budget = sliding = _friction_budget(servo, lane.torque, lane.load, _OPEN)
        lane.sticking = _friction_budget(servo, lane.torque, lane.load, 0.0) - sliding
    if stribeck:
        for index in range(lanes):
            lane = _lane(table, index)
            power = lane.alpha * vectors.log2(abs(lane.velocity) * lane.per_stribeck)
            lane.budget += lane.sticking * vectors.exp2(-vectors.exp2(power) * (1 / math.log(2)))


@narrow
def _move(
    table: Table, lanes: int, run: Record, a: Record, b: Record, part: float, step: float, play: bool
) -> None:
    """One step, which starts this `part` of the way from sample `a` to `b`."""
    measured = _between(a.angle, b.angle, part)
    inertia = _between(a.inertia, b.inertia, part)
    gravity = _between(a.gravity, b.gravity, part)
    tilt = _between(a.tilt, b.tilt, part)
    coriolis = _between(a.coriolis, b.coriolis, part)
    coupling = _between(a.coupling, b.coupling, part)
    height, lift, enabled = _between(a.height, b.height, part), np.float32(a.lift), np.float32(a.enabled)
    supply, sag, floor = (
        np.float32(run.supply - run.sag * a.others),
        np.float32(run.sag),
        np.float32(run.floor),
    )
    for index in range(lanes):
        servo, lane = _servo(table, index), _lane(table, index)
        turn = lane.angle + lane.play - measured
        # Gravity's torque on a hinge is exactly a sinusoid of its angle.
        sine, cosine = vectors.sine_cosine(turn)
        load = (gravity * cosine + tilt * sine + coriolis) * servo.load_ratio
        load = load + lane.added + part * (lane.added_next - lane.added)
        lever = lift + lane.lever
        depth = servo.table_height - (height + lane.raised + lever * turn)
        lane.load = load + servo.table_stiffness * max(depth, 0.0) * lever
        lane.torque = enabled * servo.kt * _motor_current(servo, lane.duty, lane.velocity, lane.volts)
        lane.volts = max(supply - sag * abs(lane.torque), floor)
        lane.done = lane.duty = 0.0
    if play:
        for index in range(lanes):
            _turn(table, index, inertia, coupling, step, True)
    else:
        for index in range(lanes):
            _turn(table, index, inertia, coupling, step, False)


@narrow
def _turn(table: Table, index: int, inertia: float, coupling: float, step: float, play: bool) -> None:
    servo, lane = _servo(table, index), _lane(table, index)
    load, links, shaking = lane.load, inertia * servo.load_ratio, coupling * servo.load_ratio
    mass = links + servo.armature
    force = lane.torque + load + shaking - servo.friction_viscous * lane.velocity
    stop = mechanics.stop_torque(lane, mass, force)
    if play:
        mechanics.move_with_play(servo, lane, links, force + stop, load + shaking, step)
    else:
        lane.velocity += mechanics.speed_gained(servo, lane, mass, force + stop, step)
    lane.angle += step * lane.velocity
    lane.position = lane.angle + lane.play + servo.encoder_bias
    lane.load = load + stop


@inlined
def _between(first: float, second: float, part: float) -> np.float32:
    return np.float32(first + part * (second - first))


def _compile(callees: int) -> Any:
    """Numba's cache watches only this file and the closure, so `callees` is the other files' checksum."""

    @compiled
    def simulate(
        table: Table,
        given: Floats,
        runs: Records,
        samples: Records,
        sent: Floats,
        goals: Floats,
        added: Floats,
        step: float,
        play: bool,
        stribeck: bool,
        readings: Floats,
    ) -> None:
        _ = callees
        used = len(given)
        lanes, span = -(-used // VECTOR) * VECTOR, np.float32(step)
        # Each lane's next command, and when it arrives. Times need more digits than the table's floats have.
        # An unsigned index spares Numba's test for a negative one.
        cursors, arrivals = np.zeros(LANES, np.uint64), np.full(LANES, math.inf)
        for number in range(len(runs)):
            run: Record = runs[number]
            began = samples[run.first]["time"]
            table[:] = 0
            for index in range(lanes):
                for field in range(_GIVEN):
                    table[field, index] = given[min(index, used - 1), field]
                _begin(table, index, run, step)
                if index < used:
                    cursors[index] = run.first_command
                    arrivals[index] = _arrival(table, index, cursors[index], run, sent)
                    while run.midway and arrivals[index] <= began:
                        arrivals[index] = _deliver(table, index, cursors, run, sent, goals)
                law.restart(_firmware(table, index), _lane(table, index).goal)
            if run.midway:
                _catch_up(table, lanes, run, began, sent, goals)
            ramped = table[_MAX_ACCELERATION, :lanes].min() < math.inf
            capped = table[_MAX_CURRENT, :lanes].min() < math.inf
            row, due, soonest, enabled = run.first - 1, run.first, -math.inf, 1.0
            count = 0
            while due < run.stop:
                now = began + count * step
                count += 1
                while row + 2 < run.stop and samples[row + 1]["time"] <= now:
                    row += 1
                    for index in range(added.shape[2]):
                        lane = _lane(table, index)
                        lane.added, lane.added_next = added[0, row, index], added[0, row + 1, index]
                        lane.raised = added[1, row, index] if len(added) > 1 else 0.0
                        lane.lever = added[2, row, index] if len(added) > 2 else 0.0
                    if samples[row]["enabled"] > enabled:
                        for index in range(lanes):
                            law.restart(_firmware(table, index), _lane(table, index).position)
                    enabled = samples[row]["enabled"]

                end = now + step * (1 - np.float64(_ROUNDING))
                while soonest < end:
                    for index in range(lanes):
                        _lane(table, index).until = min(max((arrivals[index] - now) * (1 / step), 0), 1)
                    _drive(table, lanes, span, ramped, capped)
                    soonest = math.inf
                    for index in range(used):
                        if arrivals[index] < end:
                            arrivals[index] = _deliver(table, index, cursors, run, sent, goals)
                        soonest = min(soonest, arrivals[index])
                _drive(table, lanes, span, ramped, capped)
                # After the firmware, whose duty is wanted sooner: the processor then overlaps the two.
                _set_budgets(table, lanes, stribeck)
                a, b = samples[row], samples[row + 1]
                _move(table, lanes, run, a, b, np.float32((now - a.time) / (b.time - a.time)), span, play)

                while due < run.stop and samples[due]["time"] <= now + step:
                    early = now + step - samples[due]["time"]
                    for index in range(used):
                        lane = _lane(table, index)
                        readings[index, due] = lane.position - early * (lane.velocity + lane.play_velocity)
                    due += 1

    return simulate


_SOURCES = b"".join(Path(str(each.__file__)).read_bytes() for each in (law, vectors, mechanics))
_rollout = _compile(zlib.crc32(_SOURCES + " ".join(_SERVO_FIELDS).encode()))
