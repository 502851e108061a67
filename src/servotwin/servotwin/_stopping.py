"""`servotwin stop`: through a run's service, or straight on the bus."""

from servotwin._client import UnansweredError, call_trigger
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.topics import EMERGENCY_STOP


def stop_run(namespace: str | None) -> str:
    """Call a run's emergency stop, and give its answer."""
    try:
        return call_trigger(EMERGENCY_STOP, namespace)
    except UnansweredError as error:
        hint = "Once a run has ended, `servotwin stop --robot ROBOT --port PORT` switches torque off."
        raise ServotwinError(f"{error} {hint}") from None


def relax(name: str, port: str | None, namespace: str | None) -> str:
    """Switch the torque of the robot `name` off. If a run has the port, call its emergency stop instead."""
    from servo_hw_interface.bench import relax_all
    from servo_hw_interface.port import PortInUseError
    from servotwin._bench import port_of
    from servotwin.builtin import robot_file
    from servotwin_core.robot import load_robot

    try:
        robot = load_robot(robot_file(name))
        relax_all(robot, port_of(robot, port))
    except PortInUseError as busy:
        try:
            return call_trigger(EMERGENCY_STOP, namespace)
        except ServotwinError as error:
            raise ServotwinError(f"{busy}\n{error}") from None
    except InputError as mistake:
        raise after_stopping_run(mistake, namespace) from None
    return "torque is off"


def after_stopping_run(mistake: InputError, namespace: str | None) -> InputError:
    """A slip of the hand must not keep a run going."""
    try:
        return InputError(f"{mistake}\nA run was stopped: {call_trigger(EMERGENCY_STOP, namespace)}")
    except ServotwinError as error:
        return InputError(f"{mistake}\n{error}")
