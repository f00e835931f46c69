"""Prints what the detector sees. Run it beside `ros2 launch darcnn_ros detect.launch.py`."""

import rclpy
from cv_bridge import CvBridge
from sensor_msgs.msg import Image, PointCloud2
from sensor_msgs_py.point_cloud2 import read_points
from vision_msgs.msg import Detection3DArray


def on_objects(message: Detection3DArray) -> None:
    for found in message.detections:
        label = found.results[0].hypothesis.class_id
        metres = found.bbox.center.position.z
        print(f"{label} {found.id} at {metres:.1f} m")


def on_depth(message: Image) -> None:
    depth = CvBridge().imgmsg_to_cv2(message)  # Metres. The sky is +Inf.
    print(f"The road in front is {depth[-1, message.width // 2]:.1f} m away")


def on_points(message: PointCloud2) -> None:
    print(len(read_points(message, ["x", "y", "z"])), "points")


rclpy.init()
node = rclpy.create_node("example")
node.create_subscription(Detection3DArray, "darcnn/detections_3d", on_objects, 5)
node.create_subscription(Image, "darcnn/depth/image", on_depth, 5)
node.create_subscription(PointCloud2, "darcnn/points", on_points, 5)
rclpy.spin(node)
