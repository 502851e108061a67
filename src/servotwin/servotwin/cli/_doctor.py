from functools import partial
from typing import Annotated

from typer import Exit, Option

import servotwin
from servotwin.cli import _flags, _next
from servotwin_core.errors import InputError


def doctor(
    robot: _flags.RobotName,
    port: _flags.Port = None,
    fix: Annotated[bool, Option("--fix", help="Store the settings that differ in the servos.")] = False,
    assign: Annotated[
        str | None,
        Option(metavar="JOINT", help="With --fix: give the only servo on the bus this joint's id."),
    ] = None,
    json_file: _flags.Json = None,
    html_file: _flags.Html = None,
    fault: Annotated[
        list[str] | None, Option(metavar="[JOINT.]KIND[=VALUE]", help="A fault to emulate. Repeatable.")
    ] = None,
    model: _flags.Model = None,
    params: _flags.Params = None,
    seed: _flags.Seed = 0,
) -> None:
    """Check the servo bus against the robot file. Moves nothing, and writes nothing without --fix."""
    from mujoco_sim_node.params import load_params
    from replay_compare.output import Output
    from servo_hw_interface.doctor import print_report, visit
    from servotwin._bench import Terminal, port_of
    from servotwin._doctor import serving, simulated

    if assign is not None and not fix:
        raise InputError("--assign writes to a servo, so it needs --fix")
    output = Output(json_file, html_file)
    described = servotwin.open_robot(robot, model=model)
    servos = load_params(described, params)
    with serving(described, servos, port_of(described, port), fault or [], seed) as path:
        report = visit(described, path, simulated(described, servos), Terminal(), fix, assign)
    output.emit("doctor", report.to_json(), partial(print_report, report))
    if assign is None:
        _next.after_doctor(report, described, robot, model, port)
    raise Exit(0 if report.passed else 1)
