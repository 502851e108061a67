"""`servotwin stop`: through a run's service, or straight on the bus."""

from servotwin.client import call_trigger
from servotwin_core.errors import InputError, ServotwinError
from servotwin_core.topics import EMERGENCY_STOP

_UNANSWERED = "nothing answers"


def stop_run(namespace: str | None) -> str:
    try:
        return call_trigger(EMERGENCY_STOP, namespace)
    except ServotwinError as error:
        if not str(error).startswith(_UNANSWERED):
            raise
        hint = "Once a run has ended, `servotwin stop --robot ROBOT --port PORT` switches torque off."
        raise ServotwinError(f"{error} {hint}") from None


def relax(name: str, port: str | None, namespace: str | None) -> str:
    from servo_hw_interface.bench import relax_all
    from servo_hw_interface.port import PortInUseError
    from servotwin.builtin import robot_file
    from servotwin_core.robot import load_robot

    try:
        robot = load_robot(robot_file(name))
        if not (path := port or robot.bus.port):
            raise InputError("give --port, such as /dev/ttyACM0, or set bus.port in the robot file")
        relax_all(robot, path)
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
