"""The twin's node: hears what the hardware was sent, and publishes under `twin/`."""

import json
import sys
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import String

from mujoco_sim_node.plant import Plant
from mujoco_sim_node.settings import SimSettings, describe_params
from mujoco_sim_node.twin import Twin
from mujoco_sim_node.viewer import viewing
from servotwin_core import topics
from servotwin_core.robot import Robot
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host, run_node
from servotwin_core.ros.messages import JointPublisher, floats, seconds_of
from servotwin_core.run_info import describe_run

_STATES, _APPLIED = topics.TWIN + topics.STATES, topics.TWIN + topics.APPLIED


class TwinNode:
    def __init__(self, host: Host, robot: Robot, twin: Twin, redraw: Callable[[], None]) -> None:
        self._node, self._twin, self._redraw = host.node, twin, redraw
        self.received = 0
        self._states = JointPublisher(host.publisher(JointState, _STATES), robot.names)
        self._applied = JointPublisher(host.publisher(JointState, _APPLIED), robot.names)

    def listen(self) -> None:
        self._node.create_subscription(JointState, topics.APPLIED, self._on_applied, qos.COMPLETE)
        self._node.create_subscription(JointState, topics.STATES, self._on_state, qos.COMPLETE)

    def publish(self, finish: bool = False) -> None:
        for reading in self._twin.readings(finish):
            self._states.publish(reading.time, reading.position, reading.velocity)

    def _on_applied(self, message: Any) -> None:
        sent, targets = seconds_of(message), floats(message.position)
        self._applied.publish(sent, targets)
        self._twin.target(sent, targets)
        self.publish()

    def _on_state(self, message: Any) -> None:
        self.received += 1
        self._twin.state(seconds_of(message), floats(message.position))
        self.publish()
        self._redraw()


def _run(host: Host) -> None:
    settings = host.settings(SimSettings)
    robot = settings.load()
    params = settings.servo_params(robot)
    plant = Plant(robot, params, seed=settings.seed)
    info = describe_run(robot, "sim", policy=settings.policy, motion=settings.motion, seed=settings.seed)
    run_info = host.publisher(String, topics.TWIN + topics.RUN_INFO, qos.LATCHED)
    with viewing(plant, settings.viewer, on_close=host.stop) as redraw:
        node = TwinNode(host, robot, Twin(plant), redraw)
        # The hardware starts once we listen, so our own readers have to be there first.
        host.wait_for({_STATES: settings.wait_for, _APPLIED: settings.wait_for})
        node.listen()
        run_info.publish(String(data=json.dumps(info | describe_params(params))))
        host.spin()
        host.drain(lambda: node.received, quiet_s=0.15)
        node.publish(finish=True)


def main() -> int:
    return run_node("twin", _run)


if __name__ == "__main__":
    sys.exit(main())
