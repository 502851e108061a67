from pathlib import Path
from typing import Annotated

from typer import Option

from servotwin.cli import _flags


def calibrate(
    robot: _flags.RobotName,
    port: Annotated[
        str | None, Option("--port", metavar="PORT", help="The serial port, in place of bus.port.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a new robot file. A built-in robot needs this.")
    ] = None,
    joint: Annotated[list[str] | None, Option(metavar="NAME", help="Only this joint. Repeatable.")] = None,
    lerobot: Annotated[
        Path | None, Option(metavar="FILE", help="Import a LeRobot calibration file instead.")
    ] = None,
    model: _flags.Model = None,
) -> None:
    """Find each joint's zero and direction by hand, with torque off, and write them to the robot file."""
    from servotwin import _bench
    from servotwin._calibrate import calibrate as run

    run(robot, _bench.Terminal(), port, out, joint, lerobot, model)
