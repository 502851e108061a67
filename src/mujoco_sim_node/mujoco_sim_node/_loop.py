"""The compiled loop: servo maths, `mj_step` and the encoders, with no Python between steps."""

import math
import zlib
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numba import njit
from numpy.typing import NDArray

from mujoco_sim_node import _inertial, _native, law
from mujoco_sim_node._native import call, read_float, read_int, read_pointer
from mujoco_sim_node.law import Record, Records, compiled
from servotwin_core.units import Floats


def _layout(integers: str, floats: str) -> np.dtype[np.void]:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


JOINT = _layout(
    # Indices into MuJoCo's arrays; the play's are -1 without backlash. `cursor` is the next command.
    "qpos dof play_qpos play_dof friction_row enabled cursor",
    "goal duty current torque load encoder_zero",
)
WORLD = _layout(
    # Addresses, the last degree of freedom that moves the IMU (or -1), and the steps since the reset.
    "mj_step model data efc_type efc_force imu_sensors cdof dof_parent imu_dof steps",
    "timestep supply sag floor volts imu_delay",
)

_part = njit(error_model="numpy")
"""Cached only as part of its caller: on its own, it would outlive a change to the law."""

DIVERGED = -1
LEAST_FRICTION = 1e-12
"""N m. Above 0, so that MuJoCo always keeps a constraint row for each servo."""
_ROUNDING = 1e-9
"""Of a step: times that differ by less are the same."""
_STEPS_PER_CALL = 10_000
"""Compiled code does not see Ctrl-C, so it hands back this often."""
_EQUALITY = int(mujoco.mjtConstraint.mjCNSTR_EQUALITY)
_BAD_QPOS = int(mujoco.mjtWarning.mjWARN_BADQPOS)
_BAD_QVEL = int(mujoco.mjtWarning.mjWARN_BADQVEL)
_BAD_QACC = int(mujoco.mjtWarning.mjWARN_BADQACC)


@_part
def _output(state: Floats, motor: int, play: int) -> float:
    """A position or velocity on the far side of the backlash."""
    total: float = state[motor] + state[play] if play >= 0 else state[motor]
    return total


@_part
def _mean_duty(
    world: Record,
    servo: Record,
    firmware: Record,
    joint: Record,
    sent: Floats,
    goals: Floats,
    position: float,
    velocity: float,
) -> float:
    """The duty over the coming step. A goal that arrives within it counts for its share of the step."""
    start = world.steps * world.timestep - servo.delay
    done = duty = 0.0
    while done < 1:
        arrival = (sent[joint.cursor] - start) / world.timestep if joint.cursor < len(sent) else 1.0
        if arrival <= done + _ROUNDING:
            if math.isfinite(goals[joint.cursor]):
                joint.goal = goals[joint.cursor]
            joint.cursor += 1
        else:
            until = arrival if arrival < 1 - _ROUNDING else 1.0
            span = (until - done) * world.timestep
            law.follow(servo, firmware, joint.goal, span)
            duty += (until - done) * law.control(servo, firmware, position, velocity, world.volts, span)
            done = until
    return duty


@_part
def _measure_loads(world: Record, joints: Records, bias: Floats, constraint: Floats) -> None:
    """The load on each joint: gravity, Coriolis forces and every constraint but its own friction."""
    kinds, forces = read_pointer(world.efc_type, 0), read_pointer(world.efc_force, 0)
    if forces == 0:  # Constraints were switched off, as the viewer can.
        return
    first = 0
    while read_int(kinds, first) == _EQUALITY:
        first += 1
    for index in range(len(joints)):
        joint: Record = joints[index]
        joint.load = constraint[joint.dof] - read_float(forces, first + joint.friction_row) - bias[joint.dof]


@_part
def _recall(history: Floats, index: int, kind: int, step: float) -> float:
    """A joint's position (kind 0) or velocity (kind 1) at a fractional step."""
    step = max(step, 0.0)
    whole, last = int(step), len(history) - 1
    before: float = history[whole & last, index, kind]
    after: float = history[(whole + 1) & last, index, kind]
    return before + (step - whole) * (after - before)


@_part
def _rounded(value: float, step: float) -> float:
    return float(np.rint(value / step)) * step if step > 0 else value


def _compile_advance(callees: int) -> Any:
    """Numba's cache watches only this file and the closure, so `callees` is the other files' checksum."""

    @compiled
    def advance(
        worlds: Records,
        servos: Records,
        firmwares: Records,
        joints: Records,
        history: Floats,
        imu_history: Floats,
        qpos: Floats,
        qvel: Floats,
        applied: Floats,
        frictionloss: Floats,
        bias: Floats,
        constraint: Floats,
        warnings: NDArray[np.int32],
        sent: Floats,
        goals: Floats,
        times: Floats,
        samples: Floats,
        imu_samples: Floats,
    ) -> int:
        """Step up to each of `times`, and note what the encoders see. Returns how many, or `DIVERGED`.

        `history` is a ring of (position, velocity) for each step and joint, a power of two long. Its entry
        after the newest is a forecast, which serves times between steps without running ahead of commands.
        `imu_history` is the same for the IMU, which is not sampled if `imu_samples` is empty.
        """
        _ = callees
        world: Record = worlds[0]
        last = len(history) - 1
        pause = world.steps + _STEPS_PER_CALL
        for row in range(len(times)):
            now = times[row] / world.timestep
            while world.steps + 1 <= now + _ROUNDING:
                if world.steps == pause:
                    return row
                drawn = 0.0
                for index in range(len(joints)):
                    drawn += abs(joints[index]["torque"])
                world.volts = max(world.supply - world.sag * drawn, min(world.floor, world.supply))

                for index in range(len(joints)):
                    servo: Record = servos[index]
                    joint: Record = joints[index]
                    position = _output(qpos, joint.qpos, joint.play_qpos) + servo.encoder_bias
                    velocity = qvel[joint.dof]
                    budget = law.friction_budget(servo, joint.torque, joint.load, velocity)
                    frictionloss[joint.dof] = max(budget, LEAST_FRICTION)
                    duty = _mean_duty(
                        world, servo, firmwares[index], joint, sent, goals[index], position, velocity
                    )
                    joint.duty = joint.enabled * duty
                    joint.current = joint.enabled * law.motor_current(servo, duty, velocity, world.volts)
                    joint.torque = applied[joint.dof] = servo.kt * joint.current

                call(world.mj_step, world.model, world.data)
                if warnings[_BAD_QPOS] or warnings[_BAD_QVEL] or warnings[_BAD_QACC]:
                    return DIVERGED
                world.steps += 1
                _measure_loads(world, joints, bias, constraint)
                if world.imu_dof >= 0:
                    _inertial.note(world, qvel, imu_history)

                for index in range(len(joints)):
                    joint = joints[index]
                    position = _output(qpos, joint.qpos, joint.play_qpos) + servos[index]["encoder_bias"]
                    velocity = _output(qvel, joint.dof, joint.play_dof)
                    forecast = 2 * velocity - history[(world.steps - 1) & last, index, 1]
                    history[world.steps & last, index, 0] = position
                    history[world.steps & last, index, 1] = velocity
                    history[(world.steps + 1) & last, index, 0] = position + forecast * world.timestep
                    history[(world.steps + 1) & last, index, 1] = forecast

            for index in range(len(joints)):
                servo = servos[index]
                seen = now - servo.sensor_delay / world.timestep
                samples[row, 0, index] = _recall(history, index, 0, seen)
                samples[row, 1, index] = _recall(
                    history, index, 1, seen - servo.velocity_delay / world.timestep
                )
            if len(imu_samples):
                _inertial.recall(imu_history, now - world.imu_delay / world.timestep, imu_samples[row])
        return len(times)

    return advance


advance = _compile_advance(
    zlib.crc32(b"".join(Path(str(each.__file__)).read_bytes() for each in (law, _native, _inertial)))
)


@compiled
def quantise(servos: Records, joints: Records, samples: Floats) -> None:
    """Round positions and velocities, in place, to what the registers can hold."""
    for row in range(len(samples)):
        for index in range(len(joints)):
            servo: Record = servos[index]
            zero = joints[index]["encoder_zero"]
            samples[row, 0, index] = zero + _rounded(samples[row, 0, index] - zero, servo.encoder_step)
            samples[row, 1, index] = _rounded(samples[row, 1, index], servo.velocity_step)
