"""The URDF that controller_manager needs: the robot file's joints and limits, and no geometry."""

from xml.etree.ElementTree import Element, SubElement, tostring

from servotwin._bridge import names
from servotwin_core import topics
from servotwin_core.errors import InputError
from servotwin_core.robot import Robot

HARDWARE_PACKAGE = "joint_state_topic_hardware_interface"
_UNLIMITED = "1000"
"""URDF demands an effort (N m) and a velocity (rad/s). No hobby servo comes near this."""


def urdf(robot: Robot) -> str:
    for name in (robot.name, *robot.names):
        if not (name.strip() and name.isprintable()):
            raise InputError(f"{robot.source}: a URDF cannot hold the name {name!r}")
    root = Element("robot", name=robot.name)
    SubElement(root, "link", name="base")
    for index, (name, joint) in enumerate(robot.joints.items()):
        SubElement(root, "link", name=f"link_{index}")
        element = SubElement(root, "joint", name=name, type="revolute")
        SubElement(element, "parent", link="base")
        SubElement(element, "child", link=f"link_{index}")
        lower, upper = map(str, joint.limits)
        velocity = str(joint.limiters.max_speed or _UNLIMITED)
        SubElement(element, "limit", lower=lower, upper=upper, effort=_UNLIMITED, velocity=velocity)
    root.append(_system(robot))
    return tostring(root, encoding="unicode")


def _system(robot: Robot) -> Element:
    system = Element("ros2_control", name="servotwin", type="system")
    hardware = SubElement(system, "hardware")
    SubElement(hardware, "plugin").text = f"{HARDWARE_PACKAGE}/JointStateTopicSystem"
    parameters = {
        "joint_commands_topic": names.WRITTEN,
        "joint_states_topic": topics.STATES,
        # Otherwise it falls silent when the state equals the command, and the gate would start a new ramp.
        "trigger_joint_command_threshold": "-1",
    }
    for key, value in parameters.items():
        SubElement(hardware, "param", name=key).text = value
    for name in robot.names:
        joint = SubElement(system, "joint", name=name)
        SubElement(joint, "command_interface", name="position")
        SubElement(joint, "state_interface", name="position")
        # A velocity in the state deactivates hardware that does not declare it.
        SubElement(joint, "state_interface", name="velocity")
    return system
