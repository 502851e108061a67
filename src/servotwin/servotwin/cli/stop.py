from typing import Annotated

from typer import Option

from servotwin.cli import flags
from servotwin_core.errors import InputError


def stop(
    robot: flags.OptionalRobot = None,
    port: Annotated[
        str | None,
        Option("--port", metavar="PORT", help="With --robot: the serial port, in place of bus.port."),
    ] = None,
    namespace: flags.Namespace = None,
) -> None:
    """Call a run's emergency stop. With --robot, switch torque off even if no run is going on."""
    from servotwin import stopping

    if robot is None and port is None:
        print(stopping.stop_run(namespace))
    elif robot is None:
        raise stopping.after_stopping_run(InputError("--port needs --robot"), namespace)
    else:
        print(stopping.relax(robot, port, namespace))
