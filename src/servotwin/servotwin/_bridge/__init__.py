"""The topic bridge to ros2_control. See docs/ros2-control.md."""
