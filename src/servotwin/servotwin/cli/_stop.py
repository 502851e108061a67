from typing import Annotated

from typer import Option

from servotwin.cli import _flags
from servotwin_core.errors import InputError


def stop(
    robot: _flags.OptionalRobot = None,
    port: Annotated[
        str | None,
        Option("--port", metavar="PORT", help="With --robot: the serial port, in place of bus.port."),
    ] = None,
    namespace: _flags.Namespace = None,
) -> None:
    """Call a run's emergency stop. With --robot, switch torque off even if no run is going on."""
    from servotwin import _stopping

    if robot is None and port is None:
        print(_stopping.stop_run(namespace))
    elif robot is None:
        raise _stopping.after_stopping_run(InputError("--port needs --robot"), namespace)
    else:
        print(_stopping.relax(robot, port, namespace))
