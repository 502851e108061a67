from pathlib import Path
from typing import Annotated

from typer import Option

import servotwin
from servotwin.cli import _flags


def emulate(
    robot: _flags.RobotName,
    link: Annotated[
        Path | None, Option(metavar="PATH", help="Also reach the port through this symbolic link.")
    ] = None,
    fault: _flags.Fault = None,
    model: _flags.Model = None,
    base: _flags.Base = None,
    params: _flags.Params = None,
    set: _flags.Set = None,
    seed: _flags.Seed = 0,
) -> None:
    """Serve the robot's servos on a pseudo-terminal, whose path is the first line printed."""
    from mujoco_sim_node.params import load_params, parse_overrides
    from servo_emulator.main import serve, until_signalled

    with until_signalled():
        described = servotwin.open_robot(robot, model=model, base=base)
        servos = load_params(described, params, parse_overrides(set or []))
        serve(described, servos, seed=seed, link=link, faults=fault or [])
