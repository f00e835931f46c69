<?xml version="1.0"?>
<package format="3">
  <name>darcnn_ros</name>
  <version>0.7.1</version>
  <description>Road users, their 3D boxes and metric depth from one camera and one network.</description>
  <maintainer email="maintainers@darcnn-ros.invalid">The darcnn_ros maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <license>Non-commercial</license> <!-- The shipped weights: see darcnn_ros/models/README.md. -->

  <!-- The Python libraries come from pip: see docs/ros.md. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
