"""Jobs over recordings, which need no ROS."""
