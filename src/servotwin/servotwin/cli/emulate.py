from pathlib import Path
from typing import Annotated

from typer import Option

from servotwin.cli import flags


def emulate(
    robot: flags.RobotName,
    link: Annotated[Path | None, Option(help="Also reach the port through this symbolic link.")] = None,
    model: flags.Model = None,
    base: flags.Base = None,
    params: flags.Params = None,
    set: flags.Set = None,
    seed: flags.Seed = 0,
) -> None:
    """Serve the robot's servos on a pseudo-terminal, whose path is the first line printed."""
    from mujoco_sim_node.params import load_params, parse_overrides
    from servo_emulator.main import serve

    described = flags.open_robot(robot, model, base)
    serve(described, load_params(described, params, parse_overrides(set or [])), seed=seed, link=link)
