"""A camera's messages as rclpy's objects, which tests can spoil."""

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image

from darcnn_ros.camera.messages import info_fields
from darcnn_ros.messages import sensors


def image(pixels, header):
    return deserialize_message(sensors.image(pixels, header), Image)


def camera_info(camera, header):
    return CameraInfo(header=header, **info_fields(camera))
