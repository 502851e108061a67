"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from servotwin.builtin import params_file, robot_file
from servotwin_core.errors import InputError

if TYPE_CHECKING:
    from servotwin_core.log import Log
    from servotwin_core.robot import Robot

_ROBOT = Option("--robot", metavar="NAME|FILE", help="A built-in robot's name, or a robot file.")

RobotName = Annotated[str, _ROBOT]
OptionalRobot = Annotated[str | None, _ROBOT]
Model = Annotated[Path | None, Option("--model", help="An MJCF file, in place of the robot file's.")]
Base = Annotated[
    Literal["fixed", "free"] | None, Option("--base", help="Hold the robot's base, or let it go.")
]
Params = Annotated[
    Path | None,
    Option(
        "--params",
        metavar="NAME|FILE",
        parser=params_file,
        help="Servo parameters: a built-in fit's name, a fit, or one of BAM's files.",
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="[JOINT.]NAME=VALUE", help="One servo parameter, such as delay=0.02. Repeatable."
    ),
]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="Seeds everything random.")]
Namespace = Annotated[str | None, Option("--namespace", help="The ROS namespace of the run.")]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write the result as JSON; - is standard output.")
]


def open_robot(name: str, model: Path | None = None, base: Literal["fixed", "free"] | None = None) -> "Robot":
    from servotwin_core.robot import load_robot

    return load_robot(robot_file(name), model, base)


def open_logs(
    paths: list[Path], name: str | None, model: Path | None, base: Literal["fixed", "free"] | None
) -> tuple["Robot", list["Log"]]:
    """The robot, and the logs with its joint names. A BAM log implies its robot."""
    from replay_compare import formats

    if name is None:
        bench = formats.load(paths[0]).pendulum
        if bench is None:
            raise InputError(f"{paths[0]}: say which robot this is a log of, with --robot")
        name = f"pendulum_{bench.servo}"
    robot = open_robot(name, model, base)
    logs = [formats.load(path, robot) for path in paths]
    if model and (bench_log := next((log for log in logs if log.pendulum), None)):
        raise InputError(f"{bench_log.source}: a BAM log brings its own pendulum, so leave out --model")
    return robot, logs
