from pathlib import Path
from typing import Annotated

from typer import Option

from servotwin.cli import _flags


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to record. Default: a new folder in runs/.")
    ] = None,
    duration: Annotated[
        float, Option(metavar="S", min=1, max=600, help="How long each of the two runs lasts.")
    ] = 8.0,
    offline: Annotated[bool, Option("--offline", help="Leave out ROS and the emulated bus.")] = False,
    json_file: _flags.Json = None,
    html_file: _flags.Html = None,
) -> None:
    """Run the arm's policy in the simulator and on an emulated bus with a known delay; measure the gap."""
    from replay_compare.output import Output
    from servotwin._demo import run_demo

    run_demo(out, duration, offline, Output(json_file, html_file, out))
