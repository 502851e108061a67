"""`servotwin doctor` from start to end."""

from collections.abc import Mapping

from servo_hw_interface.bench import Person
from servo_hw_interface.doctor._examine import examine
from servo_hw_interface.doctor._repair import Repair
from servo_hw_interface.doctor._search import recount, take_census
from servo_hw_interface.doctor.report import Report
from servo_hw_interface.doctor.settings import Simulated
from servotwin_core.robot import Robot


def visit(
    robot: Robot,
    port: str,
    simulator: Mapping[str, Simulated],
    person: Person,
    fix: bool = False,
    assign: str | None = None,
) -> Report:
    """The bus as it is at the end. With `assign`, that is of one joint, whose servo is alone on it."""
    name = None if assign is None else robot.names[robot.index(assign)]
    census = take_census(robot, port, person, one_expected=name is not None)
    repair = Repair(robot, port, person)
    if name is not None:
        repair.assign(name, census)
        robot = robot.model_copy(update={"joints": {name: robot.joints[name]}, "imu": None, "feet": {}})
        repair.robot = robot
    elif fix:
        repair.addresses(census)
    if repair.changes or name:
        census = take_census(robot, port, person)
    if fix:
        moved = len(repair.changes)
        repair.settings(census)
        if len(repair.changes) > moved or repair.failures:
            recount(robot, port, census)
    report = examine(robot, port, census, simulator)
    report.changes = repair.changes
    report.findings[:0] = repair.failures
    return report
