import signal
from importlib.util import find_spec

import pytest
from hypothesis import settings

from support import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and every process of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

NEEDS = {
    "shared": (SHARED.is_dir(), "the recordings and makers' models in ../shared/data are absent"),
    "ros": (find_spec("rclpy"), "rclpy is not installed"),
    "full_ros": (find_spec("launch_ros"), "no full ROS 2 is sourced (launch_ros is absent)"),
}


def pytest_collection_modifyitems(items):
    """The tutorial is by far the longest test, so it starts first."""
    items.sort(key=lambda item: item.path.name != "test_tutorial.py")


def pytest_runtest_setup(item):
    for marker, (present, reason) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            pytest.skip(reason)
