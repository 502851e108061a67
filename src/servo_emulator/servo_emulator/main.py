"""The emulator as a process of its own."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from mujoco_sim_node.params import Params, load_params, parse_overrides
from servo_emulator.faults import parse_faults
from servotwin_core.errors import ServotwinError
from servotwin_core.robot import Robot, load_robot
from servotwin_core.sections.simulation import Base

_Handler = Callable[..., object] | int | None
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LINGER_S = 2.0
"""`ros2 launch` signals every process at once, and the driver needs its servos in order to stop cleanly."""


def serve(
    robot: Robot,
    params: Params | None,
    *,
    seed: int = 0,
    link: Path | None = None,
    faults: Sequence[str] = (),
) -> None:
    """Print the port's path and serve it until SIGINT or SIGTERM. Call it from the main thread.

    `link` is a symbolic link to the port, which exists from before the path is printed until the end.
    """
    parse_faults(faults, robot)
    from servo_emulator.server import Emulator  # MuJoCo and Numba are slow to load; bad input need not wait.

    emulator = Emulator(robot, params, seed=seed, faults=faults, link=link)
    gc.freeze()  # A full collection of what has loaded so far takes long enough to lose replies.
    before = _handle(lambda *_: emulator.stop(_LINGER_S))
    try:
        with emulator:
            print(emulator.port, flush=True)
            emulator.wait()
    finally:
        _restore(before)


@contextmanager
def until_signalled() -> Iterator[None]:
    """Round the whole of a process's work: SIGINT and SIGTERM give status 0, however often they come."""
    # Outside `serve` there is nothing to tidy, and an exception could get lost in a library that is loading.
    before = _handle(lambda *_: os._exit(0))
    try:
        yield
    except BaseException:
        _restore(before)
        raise
    _handle(signal.SIG_IGN)  # Python drops its own handlers as it shuts down.


def main(argv: Sequence[str] | None = None) -> int:
    """`python -m servo_emulator`. Returns the exit status."""
    arguments = _parser().parse_args(argv)
    try:
        with until_signalled():
            robot = load_robot(arguments.robot, arguments.model, arguments.base)
            params = load_params(robot, arguments.params, parse_overrides(arguments.set))
            serve(robot, params, seed=arguments.seed, link=arguments.link, faults=arguments.fault)
    except ServotwinError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    return 0


def _handle(handler: _Handler) -> list[_Handler]:
    """Returns the handlers that it replaces."""
    return [signal.signal(number, handler) for number in _SIGNALS]


def _restore(handlers: Sequence[_Handler]) -> None:
    for number, handler in zip(_SIGNALS, handlers, strict=True):
        signal.signal(number, handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="emulator", description="Serve a robot's servos on a pseudo-terminal, and print its path."
    )
    add = parser.add_argument
    add("--robot", type=Path, required=True, metavar="FILE.yaml", help="the robot file")
    add("--model", type=Path, metavar="MJCF", help="replaces the robot file's model")
    add("--base", choices=get_args(Base), help="replaces the robot file's simulation.base")
    add("--params", type=Path, metavar="FILE", help="a servo parameter file")
    add("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="one servo parameter")
    add("--fault", nargs="+", action="extend", default=[], help="[JOINT.]KIND[=VALUE][@START[-END]]")
    add("--seed", type=int, default=0, metavar="N")
    add("--link", type=Path, metavar="PATH", help="make this symbolic link to the port while serving")
    return parser
