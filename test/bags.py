"""Bags that several tests make."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from darcnn_ros.io.progress import Skipped
from darcnn_ros.messages.store import TYPES
from darcnn_ros.offline.recording import record
from darcnn_ros.sources import open_source


def rewrite(drive, path, topics, storage=StoragePlugin.MCAP, spoil=None):
    """The drive as a ROS 2 bag, with each of its topics under any number of names."""
    with Writer(path, version=9, storage_plugin=storage) as writer:
        connections = {}
        for index, (stamp, records) in enumerate(record(drive, open_source(drive), Skipped())):
            for topic, kind, content in reversed(records):  # Images before their CameraInfo.
                for name in topics.get(topic, ()):
                    connections[name] = connections.get(name) or writer.add_connection(
                        name, kind, typestore=TYPES
                    )
                    writer.write(
                        connections[name],
                        stamp,
                        content[:50] if (topic, index) == spoil else content,
                    )
    return path


def assert_same_frames(source, drive):
    for read, original in zip(source.frames, open_source(drive).frames, strict=True):
        assert (read.stamp, read.camera) == (original.stamp, original.camera)
        np.testing.assert_array_equal(read.image, original.image)
