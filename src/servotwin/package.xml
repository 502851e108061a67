<?xml version="1.0"?>
<package format="3">
  <name>servotwin</name>
  <version>0.1.0</version>
  <description>The command line, the Python API, the launch file and the built-in robots.</description>
  <maintainer email="maintainers@servotwin.invalid">servotwin maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>servotwin_core</exec_depend>
  <exec_depend>policy_node</exec_depend>
  <exec_depend>mujoco_sim_node</exec_depend>
  <exec_depend>servo_hw_interface</exec_depend>
  <exec_depend>servo_emulator</exec_depend>
  <exec_depend>replay_compare</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>ros2launch</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
