"""Fails the image's build unless its ROS 2 is whole, and works with the NumPy that servotwin installs."""

import rosbag2_py
from ament_index_python import get_package_prefix
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Imu

from servotwin_core.ros.environment import require_ros

require_ros()
assert "mcap" in rosbag2_py.get_registered_writers()
for package in ("controller_manager", "joint_state_topic_hardware_interface"):
    get_package_prefix(package)

# Only arrays of a fixed size, such as a covariance, pass between C and NumPy.
covariance = [float(number) for number in range(9)]
received = deserialize_message(serialize_message(Imu(orientation_covariance=covariance)), Imu)
assert received.orientation_covariance.tolist() == covariance
