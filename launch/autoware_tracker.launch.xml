<!-- Autoware's tracker on this detector alone. In a full stack, give a free input of its tracker
     the same two arguments. The channel is Autoware's own for 3D boxes from a camera. -->
<launch>
  <arg name="objects" default="/darcnn/objects"/>
  <arg name="use_sim_time" default="false" description="true beside detect.launch.py input:="/>
  <set_parameter name="use_sim_time" value="$(var use_sim_time)"/>
  <include file="$(find-pkg-share autoware_multi_object_tracker)/launch/multi_object_tracker.launch.xml">
    <arg name="input/detection01/objects" value="$(var objects)"/>
    <arg name="input/detection01/channel" value="camera_streampetr"/>
    <arg name="output/objects" value="/perception/object_recognition/tracking/objects"/>
  </include>
</launch>
