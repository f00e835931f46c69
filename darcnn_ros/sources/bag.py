"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from darcnn_ros.camera.messages import info_topic, stamp_ns, to_bgr, to_intrinsics
from darcnn_ros.errors import InputError, first_line, naming
from darcnn_ros.sources.frame import USUAL_RATE, Cameras, Frame, Source, SourceOptions

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"


def _rooted(topic: str) -> str:
    return "/" + topic.lstrip("/")


class _Bag:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ros1 = path.is_file() and path.suffix.lower() == ".bag"
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        with self._open() as reader:
            self._connections = list(reader.connections)
            self.seconds = reader.duration / 1e9

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with (rosbag1.Reader if self._ros1 else rosbag2.Reader)(self.path) as reader:
                yield reader
        except Exception as error:  # Each storage and compression library has its own.
            raise InputError(
                f"{self.path}: not a bag, or a damaged one: {first_line(error)}"
            ) from error

    def counts(self, *types: str) -> dict[str, int]:
        """How many messages each topic of these types has, if any."""
        counts: dict[str, int] = {}
        for connection in self._connections:
            if connection.msgtype in types and connection.msgcount:
                topic = _rooted(connection.topic)
                counts[topic] = counts.get(topic, 0) + connection.msgcount
        return counts

    def messages(self, *topics: str) -> Iterator[tuple[str, int, bytes]]:
        """Type, time of recording and content, in order of time."""
        with self._open() as reader:
            wanted = [
                connection
                for connection in reader.connections
                if _rooted(connection.topic) in topics
            ]
            for connection, recorded, content in reader.messages(wanted):
                yield connection.msgtype, recorded, content

    def decode(self, kind: str, content: bytes) -> Any:
        try:
            return (self._types.deserialize_ros1 if self._ros1 else self._types.deserialize_cdr)(
                content, kind
            )
        except Exception as error:  # The decoder is generated code, which fails in many ways.
            raise InputError(f"a damaged {kind} message") from error


def _image_topic(bag: _Bag, wanted: str | None) -> str:
    topics = sorted(bag.counts(*IMAGE_TYPES))
    if not topics:
        raise InputError(f"{bag.path}: this bag has no Image or CompressedImage messages")
    if wanted and _rooted(wanted) in topics:
        return _rooted(wanted)
    if not wanted and len(topics) == 1:
        return topics[0]
    cause = f"no images on {wanted}" if wanted else "several image topics"
    raise InputError(f"{bag.path}: {cause}; choose with --topic: {', '.join(topics)}")


def open_bag(path: Path, options: SourceOptions) -> Source:
    bag = _Bag(path)
    topic = _image_topic(bag, options.topic)
    images = bag.counts(*IMAGE_TYPES)
    infos = bag.counts(INFO_TYPE)
    beside = info_topic(topic)
    if beside not in infos and len(infos) == len(images) == 1:
        (beside,) = infos  # One camera, one calibration.
    cameras = Cameras(options, f"{path}: no CameraInfo on {beside}", topic)
    use_info = beside in infos and not cameras.given

    def frame(index: int, message: Any, recorded: int, info: bytes | None) -> Frame:
        stem = f"{index:06d}"
        stamp = stamp_ns(message) or recorded
        image = to_bgr(message)
        if info is None:
            return cameras.frame(stem, stamp, image)
        try:
            size = (image.shape[1], image.shape[0])
            intrinsics = to_intrinsics(bag.decode(INFO_TYPE, info))
            return Frame(
                stem, stamp, image, intrinsics.camera(size, rectified=options.is_rectified(topic))
            )
        except InputError as error:
            return Frame(stem, stamp, image, None, uncalibrated=f"{path}: {beside}: {error}")

    def frames() -> Iterator[Frame | InputError]:
        # The first CameraInfo may have been recorded after the first image.
        info = next(bag.messages(beside))[2] if use_info else None
        numbers = itertools.count()
        for kind, recorded, content in bag.messages(topic, *[beside] * use_info):
            if kind == INFO_TYPE:
                info = content
                continue
            index = next(numbers)
            try:
                with naming(f"{path}: {topic}, image {index}"):
                    read = frame(index, bag.decode(kind, content), recorded, info)
                yield read
            except InputError as error:
                yield error

    count = images[topic]
    rate = (count - 1) / bag.seconds if count > 1 and bag.seconds > 0 else USUAL_RATE
    return Source(frames(), count, min(max(rate, 1), 120), path.resolve().stem)
