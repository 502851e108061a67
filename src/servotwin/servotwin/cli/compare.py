from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from servotwin.cli import flags


def compare(
    sim: Annotated[Path, Argument(help="The simulated log, or the one bag of a `both` run.")],
    real: Annotated[Path | None, Argument(help="The real log.")] = None,
    robot: flags.OptionalRobot = None,
    json_file: flags.Json = None,
) -> None:
    """Print delay, error and phase for each joint of two logs. Positive: real is late.

    With --robot, joints are also matched by the robot file's aliases.
    """
    from replay_compare import comparison, formats
    from replay_compare.output import Output
    from replay_compare.table import print_comparison

    output = Output(json_file)
    names = flags.open_robot(robot) if robot else None
    if real is None:
        result = comparison.compare(*formats.load_pair(sim), same_clock=True)
    else:
        result = comparison.compare(formats.load(sim, names), formats.load(real, names))
    output.emit("compare", result.to_json(), partial(print_comparison, result))
