"""What the image and its services may do. No container engine is needed."""

import re

import pytest
from catkin_pkg.packages import find_packages
from ruamel.yaml import YAML

from support import ROOT

DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()
SERVICES = YAML(typ="safe").load(ROOT / "docker" / "compose.yaml")["services"]
IN_ROS_BASE = {
    *("ament_index_python", "launch", "launch_ros", "rcl_interfaces", "rclpy", "rmw_fastrtps_cpp"),
    *("ros2launch", "std_srvs", "builtin_interfaces", "diagnostic_msgs", "geometry_msgs", "lifecycle_msgs"),
    *("rosgraph_msgs", "sensor_msgs", "std_msgs"),
}


def test_the_image_ends_as_a_user_who_is_not_root():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["$USER_ID"]
    assert re.findall(r"^ARG USER_ID=(.*)", DOCKERFILE, re.MULTILINE) == ["1000"]


@pytest.mark.parametrize("name", ["sim", "real", "test"])
def test_no_service_has_privileges(name):
    service = SERVICES[name]
    assert not {"privileged", "cap_add", "user", "pid", "device_cgroup_rules", "ports"} & set(service)
    assert service["cap_drop"] == ["ALL"]
    assert {volume["target"] for volume in service.get("volumes", [])} <= {"/data"}


def test_only_real_gets_a_device_and_it_gets_one_with_its_group():
    assert [name for name, service in SERVICES.items() if "devices" in service] == ["real"]
    [device], [group] = SERVICES["real"]["devices"], SERVICES["real"]["group_add"]
    assert device.startswith("${SERVOTWIN_PORT:")
    assert group.startswith("${SERVOTWIN_PORT_GID:")


def test_compose_up_leaves_the_robot_alone():
    assert [name for name, service in SERVICES.items() if "profiles" not in service] == ["sim"]
    assert SERVICES["real"]["command"][:2] == ["servotwin", "doctor"]


def test_the_image_has_every_ros_package_that_a_manifest_names():
    ours = find_packages(str(ROOT / "src")).values()
    needed = {each.name for package in ours for each in package.exec_depends if "python3-" not in each.name}
    installed = {name.replace("-", "_") for name in re.findall(r"ros-jazzy-(\S+)", DOCKERFILE)}
    assert needed - installed - IN_ROS_BASE - {package.name for package in ours} == set()
