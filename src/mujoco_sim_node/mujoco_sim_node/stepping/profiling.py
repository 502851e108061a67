"""Pauses MuJoCo's profiler, whose readings of the clock are a quarter of the time of an arm's step."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from mujoco_sim_node.stepping.native import LIBRARY

_CLOCK = ctypes.c_void_p.in_dll(LIBRARY, "mjcb_time")
"""One for the whole process. The Python bindings set it, and offer no way to clear it."""
_lock = Lock()
_replaced: list[int | None] = []
"""An entry for each block that is running. Only the first holds the clock."""


@contextmanager
def paused() -> Iterator[None]:
    """No `MjData.timer` runs until the last such block, of any thread, has ended."""
    with _lock:
        _replaced.append(_CLOCK.value)
        _CLOCK.value = None
    try:
        yield
    finally:
        with _lock:
            _CLOCK.value = _replaced.pop()
