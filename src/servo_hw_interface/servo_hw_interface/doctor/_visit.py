"""`servotwin doctor` from start to end."""

from collections.abc import Mapping

from servo_hw_interface.bench import Person
from servo_hw_interface.doctor._examine import examine
from servo_hw_interface.doctor._repair import Repair
from servo_hw_interface.doctor._report import Report
from servo_hw_interface.doctor._search import recount, take_census
from servo_hw_interface.doctor._settings import Simulated
from servotwin_core.robot import Robot


def visit(
    robot: Robot,
    port: str,
    simulator: Mapping[str, Simulated],
    person: Person,
    fix: bool = False,
    assign: str | None = None,
) -> Report:
    """Check the bus at `port`, and report it as it is at the end. `simulator` is by joint.

    With `fix`, store what differs, asking `person` where that takes consent. With `assign`, the only servo
    on the bus gets that joint's id and baud rate, and the report is of that joint alone.
    """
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
