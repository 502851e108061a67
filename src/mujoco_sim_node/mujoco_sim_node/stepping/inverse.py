"""MuJoCo's inverse dynamics along a whole motion, with no Python between its states."""

import copy
import ctypes
from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from mujoco_sim_node.servo.law import compiled
from mujoco_sim_node.stepping import profiling
from mujoco_sim_node.stepping.native import LIBRARY, call, floats
from servotwin_core.units import Floats

_MJ_INVERSE = ctypes.cast(LIBRARY.mj_inverse, ctypes.c_void_p).value or 0


@profiling.paused()
def inverse_dynamics(
    model: mujoco.MjModel, qpos: Floats, qvel: Floats, qacc: Floats, wanted: Sequence[str]
) -> list[Floats]:
    """The `wanted` arrays of floats of an `MjData`, each with a first axis for the rows of the motion.

    They are in continuous time, with no constraints and no sensors.
    """
    # An error in compiled code ends the process. Constraints can run out of room, and RK4 has no inverse.
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_SENSOR)
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_INVDISCRETE)
    data = mujoco.MjData(model)
    sources = [getattr(data, name) for name in wanted]
    results = [np.empty((len(qpos), *each.shape)) for each in sources]
    motion = [np.ascontiguousarray(each, dtype=float) for each in (qpos, qvel, qacc)]
    given, taken = _pairs((data.qpos, data.qvel, data.qacc), motion), _pairs(sources, results)
    _run(_MJ_INVERSE, model._address, data._address, len(qpos), given, taken)
    return results


def _pairs(in_data: Sequence[Floats], by_row: Sequence[Floats]) -> NDArray[np.int64]:
    """For each array: its address in the data, that of its rows, and its size."""
    pairs = zip(in_data, by_row, strict=True)
    return np.array([(own.ctypes.data, rows.ctypes.data, own.size) for own, rows in pairs], np.int64)


@compiled
def _run(
    function: int, model: int, data: int, count: int, given: NDArray[np.int64], taken: NDArray[np.int64]
) -> None:
    for row in range(count):
        for own, rows, size in given:
            for index in range(size):
                floats(own)[index] = floats(rows)[row * size + index]
        call(function, model, data)
        for own, rows, size in taken:
            for index in range(size):
                floats(rows)[row * size + index] = floats(own)[index]
