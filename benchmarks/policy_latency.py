"""The time from a state being published to its command arriving, beside what ROS and the network cost bare.

    python benchmarks/policy_latency.py [path/to/microban/walk.onnx]

This process plays the backend at 50 Hz, in turn for the real policy node running Microban's policy and for
a bare rclpy node that sends the positions straight back. The floor is that round trip plus one
`session.run`. The IMU and the voltage go out just before each state of ours, as from a backend, and the
policy's own topics have a reader. Exit status 1 if the ratio of the medians is above the target.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime
import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import BatteryState, Imu, JointState

from servotwin.builtin import robot_file
from servotwin_core import topics
from servotwin_core.robot import load_robot
from servotwin_core.ros import qos
from servotwin_core.ros.environment import loopback_environment
from servotwin_core.ros.inbox import Inbox
from servotwin_core.ros.messages import set_stamp

POLICY = Path(__file__).parents[2] / "shared/data/robots/microban/walk.onnx"
ROBOT = load_robot(robot_file("microban"))
TARGET = 2.0
SAMPLES = 500
PATIENCE_S = 60.0


def echo(namespace: str) -> None:
    node = rclpy.create_node("echo", namespace=namespace)
    publisher = node.create_publisher(JointState, topics.COMMANDS, qos.COMPLETE)
    command = JointState(name=ROBOT.names)

    def answer(state: JointState) -> None:
        command.header, command.position = state.header, state.position
        publisher.publish(command)

    node.create_subscription(JointState, topics.STATES, answer, qos.NEWEST)
    rclpy.spin(node)


class Backend:
    def __init__(self, namespace: str, sensors: bool) -> None:
        self.node = node = rclpy.create_node("backend", namespace=namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._state = JointState(name=ROBOT.names, position=ROBOT.home, velocity=0 * ROBOT.home)
        self._states = node.create_publisher(JointState, topics.STATES, qos.COMPLETE)
        imu = Imu()
        turn = imu.orientation
        turn.w, turn.x, turn.y, turn.z = ROBOT.imu.mounting
        messages = {topics.IMU: imu, topics.BATTERY: BatteryState(voltage=7.5)} if sensors else {}
        self._sensors = [(node.create_publisher(type(m), t, qos.COMPLETE), m) for t, m in messages.items()]
        self._arrived = None
        node.create_subscription(JointState, topics.COMMANDS, self._on_command, qos.RECENT)

    def _on_command(self, command: JointState) -> None:
        now = time.perf_counter()
        if command.header.stamp == self._state.header.stamp:
            self._arrived = now

    def round_trip(self, stamp: float) -> float | None:
        for publisher, message in self._sensors:
            set_stamp(message.header.stamp, stamp)
            publisher.publish(message)
        set_stamp(self._state.header.stamp, stamp)
        self._arrived, start = None, time.perf_counter()
        self._states.publish(self._state)
        while self._arrived is None and time.perf_counter() < start + 1:
            self._executor.spin_once(timeout_sec=1)
        return self._arrived and self._arrived - start


def measure(policy: Path, ours: Backend, bare: Backend) -> dict[str, list[float]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(policy), options)
    feed = {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()}
    Inbox(ours.node, JointState, topics.ACTION, qos.NEWEST)
    Inbox(ours.node, TwistStamped, topics.CMD_VEL_USED, qos.NEWEST)
    observations = Inbox(ours.node, JointState, topics.OBSERVATION, qos.NEWEST)
    stamp, deadline = 1.0, time.monotonic() + PATIENCE_S
    while not (ours.round_trip(stamp) and bare.round_trip(stamp) and observations.take()):
        stamp += ROBOT.period
        if time.monotonic() > deadline:
            sys.exit("the nodes did not answer")

    def inference(_: float) -> float:
        start = time.perf_counter()
        session.run(None, feed)
        return time.perf_counter() - start

    steps = {"servotwin": ours.round_trip, "bare round trip": bare.round_trip, "bare inference": inference}
    times = defaultdict(list)
    for _ in range(SAMPLES):
        stamp += ROBOT.period
        for name, step in steps.items():
            time.sleep(ROBOT.period / len(steps))
            times[name].append(step(stamp) or np.inf)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("policy", type=Path, nargs="?", default=POLICY, help="walk.onnx of Rhoban/microban")
    parser.add_argument("--echo", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.update(loopback_environment())
    rclpy.init(args=[])
    if arguments.echo:
        echo(arguments.echo)
        return 0
    ours, bare = (f"/latency_{os.getpid()}_{name}" for name in ("ours", "bare"))
    node = ["-m", "policy_node.node", "--ros-args", "-r", f"__ns:={ours}", "-p", "command:='0.3,0,0'"]
    node += ["-p", f"robot:={ROBOT.path}", "-p", f"policy:={arguments.policy}"]
    with ExitStack() as running:
        for command in (node, [__file__, "--echo", bare]):
            running.callback(running.enter_context(subprocess.Popen([sys.executable, *command])).kill)
        times = measure(arguments.policy, Backend(ours, sensors=True), Backend(bare, sensors=False))
    print(f"{'':16} median      95 %")
    for name, each in times.items():
        print(f"{name:15} {np.median(each) * 1e3:.3f} ms  {np.percentile(each, 95) * 1e3:.3f} ms")
    node_s, *floor = map(np.median, times.values())
    print(f"ratio {node_s / sum(floor):.2f}")
    return int(node_s / sum(floor) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
