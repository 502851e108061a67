"""A run as other ROS nodes and the real ros2 tools see it."""

import json
import shutil
import subprocess
import sys

import pytest

from running import PATIENCE_S, SERVOTWIN, background, environment
from servotwin_core.ros.environment import loopback_environment
from support import robot_file

pytestmark = pytest.mark.ros

RUN = [*SERVOTWIN, "run", "--robot", "pendulum_xl330"]
BOTH = [*RUN, "--backend", "both", "--port", "emulated", "--motion", "sine", "--namespace", "arm"]
NODES = ["compare", "hardware", "policy", "recorder", "twin"]
ROS_OWN_PARAMETERS = {"use_sim_time", "start_type_description_service"}

START = """
import json, sys, rclpy
from rclpy.qos import qos_profile_sensor_data as best_effort
from sensor_msgs.msg import JointState
rclpy.init()
node = rclpy.create_node("tool")
def until(happened):
    while not happened():
        rclpy.spin_once(node, timeout_sec=0.05)
"""

SURVEY = """
from rclpy.parameter_client import AsyncParameterClient
def ask(request):
    while True:  # An answer is lost if the server has not yet discovered the client.
        rclpy.spin_until_future_complete(node, future := request(), timeout_sec=2)
        if future.done():
            return future.result()
found = {}
for name in sys.argv[1:]:
    client = AsyncParameterClient(node, "/arm/" + name)
    client.wait_for_services()
    names = ask(client.list_parameters).result.names
    described = ask(lambda: client.describe_parameters(names)).descriptors
    until(lambda: (name, "/arm") in node.get_node_names_and_namespaces())
    lists = [getattr(node, f"get_{kind}_names_and_types_by_node")(name, "/arm")
             for kind in ("publisher", "subscriber", "service", "client")]
    found[name] = {"parameters": {each.name: each.description for each in described},
                   "names": [each for names in lists for each, _ in names]}
print(json.dumps(found))
"""

LISTEN = """
reliable, lossy = [], []
node.create_subscription(JointState, sys.argv[1], reliable.append, 10)
node.create_subscription(JointState, sys.argv[1], lossy.append, best_effort)
until(lambda: reliable and lossy)
print(json.dumps([list(reliable[0].name), list(lossy[0].name)]))
"""

SIMULATED_TIME = """
stamps = []
node.create_subscription(JointState, "/fast/joint_states", lambda m: stamps.append(m.header.stamp.sec), 1)
until(lambda: stamps and node.get_clock().now().nanoseconds)
print(json.dumps([stamps[-1], node.get_clock().now().nanoseconds / 1e9]))
"""

COMMAND_WITH_BEST_EFFORT = """
commands = node.create_publisher(JointState, "/lossy/joint_commands", best_effort)
node.create_timer(0.02, lambda: commands.publish(JointState(name=["pendulum"], position=[0.3])))
applied = lambda _: print("applied", flush=True)
node.create_subscription(JointState, "/lossy/joint_commands_applied", applied, 1)
rclpy.spin(node)
"""

OWN_NETWORK = """
ip link set lo up && ip link add here type veth peer name there && ip link set there up &&
ip address add 192.0.2.1/24 dev here && ip link set here up && ip route add default dev here && exec "$@"
"""


def script(text, *arguments):
    return [sys.executable, "-P", "-c", START + text, *arguments]


def output(command, env=None):
    return subprocess.check_output(command, env=env or environment(), text=True, timeout=PATIENCE_S)


def ros2(words):
    """Without the daemon, each call has to discover the run anew, and may give up too early."""
    for seconds in (1, 3, 10, 30):
        command = ["ros2", *words.split(), "--no-daemon", "--spin-time", str(seconds)]
        done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=PATIENCE_S)
        if done.returncode == 0:
            return done.stdout
    pytest.fail(done.stdout + done.stderr)


@pytest.fixture(scope="class")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    with background([*BOTH, "--bag", folder / "bag"], folder) as run:
        run.wait_until(lambda: (folder / "bag").exists())
        yield run


class TestBoth:
    def test_names_keep_to_the_namespace_and_parameters_are_described(self, both):
        for name, node in json.loads(output(script(SURVEY, *NODES))).items():
            outside = {each for each in node["names"] if not each.startswith("/arm/")}
            assert outside <= {"/rosout", "/parameter_events"}, name
            ours = {key: text for key, text in node["parameters"].items() if key not in ROS_OWN_PARAMETERS}
            assert ours, name
            assert [key for key, text in ours.items() if not text] == [], name
        assert json.loads(output(script(LISTEN, "/arm/twin/joint_states"))) == [["pendulum"]] * 2

    @pytest.mark.full_ros
    def test_the_ros2_tools_inspect_manage_and_stop_a_run(self, both):
        output(script(LISTEN, "/arm/joint_commands_applied"))
        assert "Description: The robot file." in ros2("param describe /arm/hardware robot")
        assert "Reliability: RELIABLE" in ros2("topic info -v /arm/joint_states")
        assert "successful" in ros2("lifecycle set /arm/hardware deactivate")
        assert "successful" in ros2("lifecycle set /arm/hardware activate")
        stop = ["ros2", "service", "call", "/arm/emergency_stop", "std_srvs/srv/Trigger"]
        assert "success=True" in output(stop)
        assert ros2("lifecycle get /arm/hardware").startswith("inactive")


def test_a_node_with_use_sim_time_follows_the_clock_of_a_fast_run(tmp_path):
    with background([*RUN, "--motion", "sine", "--fast", "--no-record", "--namespace", "fast"], tmp_path):
        stamp, now = json.loads(output(script(SIMULATED_TIME, "--ros-args", "-p", "use_sim_time:=true")))
    assert 0 <= stamp < 1e6
    assert 0 < now < 1e6


def test_use_sim_time_without_a_clock_warns_and_does_not_freeze_the_backend(tmp_path):
    node = [sys.executable, "-P", "-m", "mujoco_sim_node.node", "--ros-args", "-r", "__ns:=/lossy"]
    parameters = ["-p", f"robot:={robot_file('pendulum_xl330')}", "-p", "use_sim_time:=true"]
    with (
        background([*node, *parameters], tmp_path) as sim,
        background(script(COMMAND_WITH_BEST_EFFORT), tmp_path) as commander,
    ):
        assert json.loads(output(script(LISTEN, "/lossy/joint_states"))) == [["pendulum"]] * 2
        assert "use_sim_time changes nothing" in sim.output
        # And a commander that offers best effort is followed, or is told why not.
        sim.wait_until(lambda: "applied" in commander.output.split() or "incompatible QoS" in sim.output)


def test_a_tool_with_ordinary_settings_sees_a_run_that_keeps_to_loopback(tmp_path):
    """Ordinary settings multicast, so both are in a network that has no way out."""
    inside = ["unshare", "--net", "sh", "-c", OWN_NETWORK, "sh"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.call([*inside, "true"]):
        pytest.skip("needs iproute2, and the right to make a network namespace")
    ordinary = {key: value for key, value in environment().items() if key not in loopback_environment()}
    with background([*inside, *RUN, "--motion", "sine", "--bag", tmp_path / "bag"], tmp_path) as run:
        run.wait_until(lambda: (tmp_path / "bag").exists())
        beside = ["nsenter", "--net", "--target", str(run.process.pid)]
        heard = output([*beside, *script(LISTEN, "/joint_states")], ordinary)
    assert json.loads(heard) == [["pendulum"]] * 2
