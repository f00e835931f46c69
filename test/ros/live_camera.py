"""A camera driver that a test steps by hand."""

import time

import messages_for_tests as messages
import rclpy
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image


class LiveCamera:
    def __init__(self, ros):
        self._ros, self.stamp, self.info_first = ros, time.time_ns(), True
        self.images = ros.node.create_publisher(Image, "/image", 5)
        self.infos = ros.node.create_publisher(CameraInfo, "/camera_info", 5)
        self.show(CAMERA)

    def show(self, lens):
        self.lens, self.picture = lens, sample_image(lens)

    def next_header(self):
        self.stamp += 10**8
        return Header(stamp=Time(nanoseconds=self.stamp).to_msg(), frame_id="front_optical")

    def send(self, info=None, noise=True):
        """Returns the frame's stamp."""
        info = info or messages.camera_info(self.lens, self.next_header())
        self.picture[0, 0, 0] ^= noise
        sends = [(self.infos, info), (self.images, messages.image(self.picture, info.header))]
        for publisher, message in sends[:: 1 if self.info_first else -1]:
            publisher.publish(message)
            time.sleep(0.01)
        return self.stamp

    def until_heard(self, topic):
        """Sends frames, each once the last has had its time, and returns the last one's result."""
        heard, before = self._ros.heard[topic], self.stamp

        def answered():
            return self.stamp != before and heard and stamp_ns(heard[-1]) == self.stamp

        def send_and_listen():
            self.send()
            end = time.monotonic() + 1
            while not answered() and time.monotonic() < end:
                rclpy.spin_once(self._ros.node, timeout_sec=0.02)

        self._ros.wait(answered, send_and_listen)
        return heard[-1]
