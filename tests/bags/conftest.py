from importlib.util import find_spec

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("full_ros") and not find_spec("rosbag2_py"):
        pytest.skip("no full ROS 2 is sourced (rosbag2_py is absent)")


@pytest.fixture(params=["mcap", pytest.param("rosbag2_py", marks=pytest.mark.full_ros)])
def writer(request):
    return request.param


@pytest.fixture
def bag(writer, tmp_path):
    """A path that the recorder writes with `writer`: rosbag2_py is not given a directory that exists."""
    if writer == "mcap":
        (tmp_path / "run.1").mkdir()
    return tmp_path / "run.1"
