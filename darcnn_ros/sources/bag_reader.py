"""The messages of a ROS 1 or ROS 2 bag, read with no ROS installed.

rosbags' AnyReader is not used: it goes by a path's ending, and refuses a folder that has lost its
metadata, an MCAP file of ROS 1 messages, and one that was never closed.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcap.reader import NonSeekingReader
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from darcnn_ros.errors import InputError, decoding, first_line
from darcnn_ros.io.files import list_files

TF_KINDS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")  # The second is ROS 1's older name.


class Message(NamedTuple):
    topic: str  # With its leading slash.
    kind: str
    recorded: int  # Nanoseconds.
    content: bytes


def rooted(topic: str) -> str:
    return "/" + topic.lstrip("/")


class _Indexed:
    """A whole bag, or one file of it, that rosbags opens."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
        self.counts: Counter[tuple[str, str]] = Counter()  # By topic and type.
        self._open: Any = rosbag1.Reader if self.is_ros1 else rosbag2.Reader
        with self._open(path) as reader:
            self.seconds = reader.duration / 1e9
            for connection in reader.connections:
                self.counts[rooted(connection.topic), connection.msgtype] += connection.msgcount

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        with self._open(self.path) as reader:
            # With no connections, it would give all.
            if wanted := [one for one in reader.connections if rooted(one.topic) in topics]:
                for connection, recorded, content in reader.messages(wanted):
                    yield Message(rooted(connection.topic), connection.msgtype, recorded, content)


class _Streamed:
    """An MCAP file read from its start, as far as it goes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_ros1 = False
        self.counts: Counter[tuple[str, str]] = Counter()
        first = last = 0
        try:
            for message in self.messages(None):
                self.counts[message.topic, message.kind] += 1
                first, last = first or message.recorded, message.recorded
        except Exception:  # It is met again, and reported, after the last whole message.
            if not self.counts:
                raise
        self.seconds = (last - first) / 1e9

    def messages(self, topics: Collection[str] | None) -> Iterator[Message]:
        with self.path.open("rb") as file:
            for schema, channel, one in NonSeekingReader(file).iter_messages(log_time_order=False):
                self.is_ros1 |= channel.message_encoding == "ros1"
                kind = schema.name if schema else channel.message_encoding
                if channel.message_encoding in ("ros1", "cdr") and "/msg/" not in kind:
                    kind = kind.replace("/", "/msg/")
                if topics is None or rooted(channel.topic) in topics:
                    yield Message(rooted(channel.topic), kind, one.log_time, one.data)


def _parts(path: Path) -> list[_Indexed | _Streamed]:
    try:
        return [_Indexed(path)]
    except Exception:  # Each storage and compression library has its own.
        if files := list_files(path, (".mcap", ".db3")):
            return [part for file in files for part in _parts(file)]
        if path.suffix.lower() == ".mcap":
            return [_Streamed(path)]
        raise


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._parts = _parts(path)
        except Exception as error:
            raise InputError(f"{path}: not a bag, or a damaged one: {first_line(error)}") from error
        self._counts = sum((part.counts for part in self._parts), Counter[tuple[str, str]]())
        self.seconds = sum(part.seconds for part in self._parts)
        self._is_ros1 = self._parts[0].is_ros1
        self._types = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)

    @property
    def kinds(self) -> list[str]:
        return sorted({kind for _, kind in self._counts})

    def counts(self, *kinds: str) -> dict[str, int]:
        """How many messages each topic of these types says it has, if any."""
        return {topic: count for (topic, kind), count in self._counts.items() if kind in kinds}

    def messages(self, *topics: str) -> Iterator[Message]:
        """In order of time. Past a damaged record it raises `InputError`."""
        try:
            yield from itertools.chain.from_iterable(part.messages(topics) for part in self._parts)
        except Exception as error:
            raise InputError(f"{self.path}: damaged or cut short ({first_line(error)})") from error

    def decode(self, message: Message) -> Any:
        read = self._types.deserialize_ros1 if self._is_ros1 else self._types.deserialize_cdr
        kind = TF_KINDS[0] if message.kind in TF_KINDS else message.kind
        with decoding(message.kind):
            return read(memoryview(message.content), kind)  # Or it would copy the bytes first.


class Follower:
    """Reads some topics beside the images, as far as it is asked to."""

    def __init__(self, bag: Bag, *topics: str) -> None:
        self._bag = bag
        self._messages = bag.messages(*topics) if topics else iter(())
        self._next: Message | None = None

    def until(self, recorded: int | None) -> Iterator[Any]:
        """Decoded. Damaged ones are passed over: the images' own reader reports a damaged bag."""
        with contextlib.suppress(InputError):
            while message := self._next or next(self._messages, None):
                self._next = message
                if recorded is not None and message.recorded > recorded:
                    return
                self._next = None
                with contextlib.suppress(InputError):
                    yield self._bag.decode(message)
