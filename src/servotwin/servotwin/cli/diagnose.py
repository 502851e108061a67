from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from servotwin.cli import flags
from servotwin.cli.sweep import parse_twist
from servotwin_core.errors import InputError


def diagnose(
    log: Annotated[Path, Argument(metavar="LOG", help="A bag, CSV file, SAGE folder or BAM log.")],
    robot: flags.OptionalRobot = None,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="The policy that LOG is a run of: adds the transfer gap.")
    ] = None,
    command: Annotated[
        str | None, Option(metavar="VX,VY,WZ", help="The velocity asked of it, if LOG does not say.")
    ] = None,
    hanging: Annotated[
        Path | None, Option(metavar="LOG", help="With --policy: a second log, taken hanging free, to fit.")
    ] = None,
    json_file: flags.Json = None,
    model: flags.Model = None,
    base: flags.Base = None,
    params: flags.Params = None,
    set: flags.Set = None,
) -> None:
    """Rank the causes of the gap between a log and the simulator, and say what to change. Needs no ROS."""
    from rich.console import Console

    from mujoco_sim_node.params import load_params, parse_overrides
    from replay_compare import diagnosis, formats
    from replay_compare.output import Output
    from servotwin.builtin import policy_file

    output = Output(json_file)
    described = (
        flags.open_robot(robot, model, base) if robot else flags.open_logs([log], None, model, base)[0]
    )
    real = formats.load(log, described, any_angles=True)
    if model and real.pendulum:
        raise InputError(f"{real.source}: a BAM log brings its own pendulum, so leave out --model")
    with Console(stderr=True).status("Simulating"):
        result = diagnosis.diagnose(
            real,
            described,
            load_params(described, params, parse_overrides(set or [])),
            policy=policy_file(policy) if policy else None,
            command=parse_twist(command) if command else None,
            hanging=formats.load(hanging, described, any_angles=True) if hanging else None,
        )
    output.emit("diagnose", result.to_json(), partial(diagnosis.print_diagnosis, result))
