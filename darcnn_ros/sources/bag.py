"""ROS 1 and ROS 2 bags, read with no ROS installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from darcnn_ros.calibration import Intrinsics
from darcnn_ros.errors import InputError, first_line, naming
from darcnn_ros.ros.images import info_topic, stamp_ns, to_bgr, to_intrinsics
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
    cameras, count = Cameras(options, topic), bag.counts(*IMAGE_TYPES)[topic]
    infos, beside = bag.counts(INFO_TYPE), info_topic(topic)
    if beside not in infos and len(infos) == len(bag.counts(*IMAGE_TYPES)) == 1:
        (beside,) = infos  # One camera, one calibration.
    first: Intrinsics | None = None
    uncalibrated = f"{path}: no CameraInfo on {beside}"
    if beside in infos and not cameras.given:
        kind, _, content = next(bag.messages(beside))
        try:
            first = to_intrinsics(
                bag.decode(kind, content)
            )  # It may be recorded after the first image.
            first.camera(rectified=options.is_rectified(topic))
        except InputError as error:
            first, uncalibrated = None, f"{path}: {beside}: {error}"

    def frames() -> Iterator[Frame | InputError]:
        intrinsics, index = first, -1
        for kind, recorded, content in bag.messages(topic, *([beside] if first else [])):
            index += kind != INFO_TYPE
            try:
                if kind == INFO_TYPE:
                    with naming(f"{path}: {beside}"):
                        intrinsics = to_intrinsics(bag.decode(kind, content))
                    continue
                with naming(f"{path}: {topic}, image {index}"):
                    message = bag.decode(kind, content)
                    stem, stamp, image = (
                        f"{index:06d}",
                        stamp_ns(message) or recorded,
                        to_bgr(message),
                    )
                with naming(f"{path}: {beside}"):
                    camera = intrinsics and intrinsics.camera(
                        (image.shape[1], image.shape[0]), rectified=options.is_rectified(topic)
                    )
                yield (
                    Frame(stem, stamp, image, camera)
                    if camera
                    else cameras.frame(stem, stamp, image)
                )
            except InputError as error:
                yield error

    rate = (count - 1) / bag.seconds if count > 1 and bag.seconds > 0 else USUAL_RATE
    return Source(frames(), count, min(max(rate, 1), 120), uncalibrated)
