<?xml version="1.0"?>
<package format="3">
  <name>policy_node</name>
  <version>0.1.0</version>
  <description>Runs an ONNX policy or a test motion on each joint state.</description>
  <maintainer email="maintainers@servotwin.invalid">servotwin maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>servotwin_core</exec_depend>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
