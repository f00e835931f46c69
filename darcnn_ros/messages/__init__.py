"""ROS 2 messages as serialised bytes, made with no ROS. The node sends them, and bags hold them."""
