"""For tests that need the real controller_manager."""

from importlib.util import find_spec

import pytest

needs_manager = pytest.mark.skipif(
    not find_spec("controller_manager_msgs"), reason="ros2_control's controller_manager is not installed"
)
