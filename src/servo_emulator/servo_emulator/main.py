"""The emulator as a process of its own."""

import argparse
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import get_args

from mujoco_sim_node.params import Params, load_params, parse_overrides
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.robot import Base, Robot, load_robot

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LINGER_S = 2.0
"""`ros2 launch` signals every process at once, and the driver needs its servos in order to stop cleanly."""


def serve(robot: Robot, params: Params | None, *, seed: int = 0, link: Path | None = None) -> None:
    """Print the port's path and serve it until SIGINT or SIGTERM. Call it from the main thread.

    `link` is a symbolic link to the port, which exists from before the path is printed until the end.
    """
    from servo_emulator.server import Emulator  # MuJoCo and Numba are slow to load; bad input need not wait.

    with ExitStack() as stack:
        emulator = stack.enter_context(Emulator(robot, params, seed=seed))
        for number in _SIGNALS:
            previous = signal.signal(number, lambda *_: emulator.stop(_LINGER_S))
            stack.callback(signal.signal, number, previous)
        if link is not None:
            stack.enter_context(_linked(link, emulator.port))
        print(emulator.port, flush=True)
        emulator.wait()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        robot = load_robot(arguments.robot, arguments.model, arguments.base)
        params = load_params(robot, arguments.params, parse_overrides(arguments.set))
        serve(robot, params, seed=arguments.seed, link=arguments.link)
    except ServotwinError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        pass
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # A repeated signal must not spoil the exit status.
    return 0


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
    add("--seed", type=int, default=0, metavar="N")
    add("--link", type=Path, metavar="PATH", help="make this symbolic link to the port while serving")
    return parser


@contextmanager
def _linked(link: Path, port: str) -> Iterator[None]:
    try:
        link.symlink_to(port)
    except OSError as error:
        raise InputError(f"{link}: cannot make the link to the port: {error.strerror}") from error
    try:
        yield
    finally:
        if link.is_symlink() and link.readlink() == Path(port):
            link.unlink()
