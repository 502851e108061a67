"""What `doctor` and `calibrate` need from outside the driver: a terminal, the simulator and the emulator."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from servo_hw_interface.doctor.settings import Simulated
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot

if TYPE_CHECKING:  # `stop` comes here too, and must not wait for the simulator.
    from mujoco_sim_node.params import Params

EMULATED = "emulated"


class Terminal:
    """Speaks on standard error, so that standard output can be JSON."""

    def tell(self, text: str) -> None:
        """Print a line."""
        print(text, file=sys.stderr, flush=True)

    def ask(self, question: str) -> str:
        """The line typed in answer. Raises `EOFError` if input has ended."""
        print(question, end=" ", file=sys.stderr, flush=True)
        try:
            return input()
        except EOFError:
            self.tell("")
            raise


def port_of(robot: Robot, port: str | None) -> str:
    """`--port`, or else the robot file's."""
    if chosen := port or robot.bus.port:
        return chosen
    raise InputError("give --port, such as /dev/ttyACM0, or set bus.port in the robot file")


@contextmanager
def serving(robot: Robot, params: "Params", port: str, faults: list[str], seed: int) -> Iterator[str]:
    """The path to open, which for `emulated` is that of an emulator."""
    if port != EMULATED:
        if faults:
            raise InputError(f"--fault needs --port {EMULATED}")
        yield port
        return
    from servo_emulator.server import Emulator

    with Emulator(robot, params, seed=seed, faults=faults) as emulator:
        yield emulator.port


def simulated(robot: Robot, params: "Params") -> dict[str, Simulated]:
    """Of a limiter in the robot file and one in the servo's parameters, the simulator obeys the lower."""
    joints = {}
    for name, joint in robot.joints.items():
        servo = params[name]
        limits = {key: min(limit or math.inf, getattr(servo, key)) for key, limit in joint.limiters}
        units = {
            "p": servo.error_gain * servo.error_gain_ratio,
            "i": servo.integral_gain,
            "d": servo.derivative_gain,
        }
        joints[name] = Simulated({**dict(joint.gains), **limits, "dead_band": servo.dead_band}, units)
    return joints
