from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import servotwin
from replay_compare.read_options import ReadOptions
from replay_compare.thresholds import Thresholds
from servotwin.cli import _flags
from servotwin.cli._gap import report_gap
from servotwin.cli._groups import with_reading, with_thresholds


@with_reading
@with_thresholds
def compare(
    sim: Annotated[Path, Argument(metavar="SIM", help="The simulated log, or the one bag of a `both` run.")],
    real: Annotated[Path | None, Argument(metavar="REAL", help="The real log.")] = None,
    robot: _flags.OptionalRobot = None,
    json_file: _flags.Json = None,
    html_file: _flags.Html = None,
    *,
    flags_for: Annotated[
        Literal["both", "sim", "real"], Option(help="Which log --angle-unit, --column and the like apply to.")
    ] = "both",
    thresholds: Thresholds,
    reading: ReadOptions,
) -> None:
    """Print delay, error and phase for each joint of two logs. Positive: real is late.

    With --robot, joints are also matched by the robot file's aliases.
    """
    from replay_compare.output import Output

    output = Output(json_file, html_file)
    if real is None:
        result = servotwin.compare(sim, robot=robot, reading=reading)
    else:
        result = servotwin.compare(
            servotwin.load(sim, robot, reading=None if flags_for == "real" else reading),
            servotwin.load(real, robot, reading=None if flags_for == "sim" else reading),
        )
    report_gap("compare", result, thresholds, output)
