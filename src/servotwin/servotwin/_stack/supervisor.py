"""Starts a run's processes without launch_ros, and sees that all of them end."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from servotwin._stack.description import describe, reserve
from servotwin._stack.options import RunOptions
from servotwin._stack.process import Process
from servotwin_core.ros.environment import network_environment, require_ros

_PR_SET_PDEATHSIG = 1
_STOP_S = 20.0
"""How long a process has to end by itself."""


class Outcome(NamedTuple):
    status: int
    interrupted: bool


def run(options: RunOptions) -> Outcome:
    """Run until a process ends or a signal arrives."""
    with tempfile.TemporaryDirectory(prefix="servotwin-") as scratch:
        processes = describe(options, Path(scratch))
        require_ros()
        children: dict[Process, subprocess.Popen[bytes]] = {}
        with reserve(options), _catching_signals() as signals:
            try:
                for process in processes:
                    children[process] = _start(process, network_environment(options.network))
                while not signals and all(child.poll() is None for child in children.values()):
                    time.sleep(0.02)
            finally:
                statuses = [_stop(process, child) for process, child in children.items()]
        return Outcome(max(statuses), bool(signals))


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    # Ctrl-Z too: it would suspend only this process, and the robot would go on.
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
    before = [signal.signal(number, lambda number, _: caught.append(number)) for number in numbers]
    try:
        yield caught
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _start(process: Process, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    # In its own session a child does not hear the terminal's Ctrl-C, so we choose the order of stopping.
    # With -P, a file such as policy_node.py in the user's folder cannot stand in for one of ours.
    program = (
        [str(process.executable)] if process.executable else [sys.executable, "-P", "-m", process.module]
    )
    return subprocess.Popen(
        [*program, *process.arguments],
        stdin=subprocess.DEVNULL,
        stdout=None if process.reports else subprocess.DEVNULL,
        env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **environment},
        start_new_session=True,
        preexec_fn=_end_with_parent if sys.platform == "linux" else None,
    )


def _end_with_parent() -> None:
    """Even if we are killed outright, the robot must not go on."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(process: Process, child: subprocess.Popen[bytes]) -> int:
    asked = child.poll() is None
    child.terminate()
    try:
        status = child.wait(_STOP_S)
    except subprocess.TimeoutExpired:
        child.kill()
        status = child.wait()
    if asked and process.executable:
        return 0  # controller_manager can abort on its way out, when the robot has already been stopped.
    if status >= 0 or (asked and status == -signal.SIGTERM):
        return status if status in (1, 2) else int(status > 0)
    print(f"{process.name}: ended by {signal.Signals(-status).name}, so the run was stopped", file=sys.stderr)
    return 1
