"""The IMU's part of the compiled loop. A row is orientation (4), gyro (3) and acceleration (3)."""

import math

from numba import njit

from mujoco_sim_node._native import read_float, read_int
from mujoco_sim_node.law import Record
from servotwin_core.units import Floats

WIDTH = 10
ORIENTATION, GYRO, ACCELERATION = slice(0, 4), slice(4, 7), slice(7, 10)

_part = njit(error_model="numpy")
_Quaternion = tuple[float, float, float, float]


@_part
def _product(a: _Quaternion, b: _Quaternion) -> _Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@_part
def _turn(row: Floats, start: _Quaternion, timestep: float) -> _Quaternion:
    """Give `row` the orientation that a step at its gyro's rate reaches from `start`."""
    rate = math.sqrt(row[4] ** 2 + row[5] ** 2 + row[6] ** 2)
    scale = math.sin(rate * timestep / 2) / rate if rate > 0 else 0.0
    end = _product(start, (math.cos(rate * timestep / 2), scale * row[4], scale * row[5], scale * row[6]))
    row[0], row[1], row[2], row[3] = end
    return end


@_part
def note(world: Record, qvel: Floats, history: Floats) -> None:
    """Add the step just taken to the ring, and a forecast of the next.

    `mj_step` leaves its sensors at the state before the step, a step behind the joints. So the gyro
    comes from the new velocities, and turns the old orientation as MuJoCo's integrator does.
    """
    x = y = z = 0.0
    dof = world.imu_dof
    while dof >= 0:
        x += read_float(world.cdof, 6 * dof) * qvel[dof]
        y += read_float(world.cdof, 6 * dof + 1) * qvel[dof]
        z += read_float(world.cdof, 6 * dof + 2) * qvel[dof]
        dof = read_int(world.dof_parent, dof)
    at, last = world.imu_sensors, len(history) - 1
    old = (read_float(at, 0), read_float(at, 1), read_float(at, 2), read_float(at, 3))
    gyro = _product(_product((old[0], -old[1], -old[2], -old[3]), (0.0, x, y, z)), old)
    now, coming = history[world.steps & last], history[(world.steps + 1) & last]
    for axis in range(3):
        now[4 + axis] = gyro[1 + axis]
        coming[4 + axis] = 2 * gyro[1 + axis] - history[(world.steps - 1) & last, 4 + axis]
        now[7 + axis] = coming[7 + axis] = read_float(at, 4 + axis)
    _turn(coming, _turn(now, old, world.timestep), world.timestep)


@_part
def recall(history: Floats, step: float, row: Floats) -> None:
    """Fill `row` with the reading at a fractional step."""
    step = max(step, 0.0)
    whole, last = int(step), len(history) - 1
    for column in range(WIDTH):
        before = history[whole & last, column]
        row[column] = before + (step - whole) * (history[(whole + 1) & last, column] - before)
    length = math.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2 + row[3] ** 2)
    for column in range(4):
        row[column] /= length
