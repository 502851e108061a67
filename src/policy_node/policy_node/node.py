"""The policy's node: one command for each state."""

import math
import sys
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from sensor_msgs.msg import JointState

from policy_node.controller import Controller
from policy_node.settings import PolicySettings
from servotwin_core import topics
from servotwin_core.robot import Robot
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host, run_node
from servotwin_core.ros.messages import JointPublisher
from servotwin_core.ros.sensor_topics import SensorTopics


class PolicyNode:
    """Asks for the controller's start pose while the safety gate ramps, then runs the controller."""

    def __init__(self, host: Host, settings: PolicySettings, robot: Robot, controller: Controller) -> None:
        self._host, self._robot, self._controller = host, robot, controller
        self._names = list(robot.names)
        self._duration = min(settings.duration or math.inf, controller.duration or math.inf)
        self._twist = np.array(settings.command)
        self._sensors = SensorTopics(host, robot, settings.fast)
        self._first: float | None = None
        self._commands = JointPublisher(host.publisher(JointState, topics.COMMANDS), robot.names)
        host.node.create_subscription(Twist, topics.CMD_VEL, self._on_twist, qos.NEWEST)

    def listen(self) -> None:
        """The backend switches torque on once we have subscribed, so this comes last."""
        self._host.node.create_subscription(JointState, topics.STATES, self._on_state, qos.NEWEST)

    def _on_twist(self, message: Any) -> None:
        twist = np.array([message.linear.x, message.linear.y, message.angular.z])
        self._twist = twist if np.isfinite(twist).all() else np.zeros(3)

    def _on_state(self, message: Any) -> None:
        reading = self._sensors.reading(message, getattr(self._controller, "needs", ()))
        now = reading.time
        if self._first is None:
            self._first = now
        # In whole periods, so that jitter in the stamps does not reach a policy's phase.
        t = (
            round((now - self._first) * self._robot.rate_hz) - self._robot.ramp_periods
        ) / self._robot.rate_hz
        if t >= self._duration:
            self._host.stop()
        elif t < 0:
            self._commands.publish(now, self._controller.start_pose)
        else:
            self._commands.publish(now, self._controller.step(t, reading, self._twist))


def _run(host: Host) -> None:
    settings = host.settings(PolicySettings)
    robot = settings.load()
    node = PolicyNode(host, settings, robot, settings.controller(robot))
    host.wait_for({topics.COMMANDS: settings.wait_for})
    host.require_sole_publisher(topics.COMMANDS)
    node.listen()
    host.spin()


def main() -> int:
    return run_node("policy", _run)


if __name__ == "__main__":
    sys.exit(main())
