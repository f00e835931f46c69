"""ROS 2. `images`, `wire` and `bagfile` need no ROS; the other modules import rclpy."""
