"""Writes messages as a ROS 2 bag that Humble and all later releases read."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from darcnn_ros.errors import InputError, first_line
from darcnn_ros.messages.geometry import TF_STATIC
from darcnn_ros.messages.store import TYPES, Record


def _qos(topic: str) -> Qos:
    durability = QosDurability.TRANSIENT_LOCAL if topic == TF_STATIC else QosDurability.VOLATILE
    never = QosTime(0, 0)
    return Qos(
        QosHistory.KEEP_LAST,
        10,
        QosReliability.RELIABLE,
        durability,
        never,
        never,
        QosLiveliness.AUTOMATIC,
        never,
        False,
    )


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rosbags writes through one of two SQLite bindings, by its version.
        if type(error).__module__ not in ("sqlite3", "apsw"):
            raise
        raise InputError(f"{out}: could not be written: {first_line(error)}") from error


@contextmanager
def bag_writer(out: Path) -> Iterator[Callable[[int, Iterable[Record]], None]]:
    """Yields a function that writes a stamp's messages. `out` appears when it is closed, if any."""
    out.parent.mkdir(parents=True, exist_ok=True)
    connections: dict[str, Connection] = {}

    def write(stamp: int, records: Iterable[Record]) -> None:
        with _writing(out):
            for topic, kind, content in records:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=TYPES, offered_qos_profiles=[_qos(topic)]
                    )
                writer.write(connections[topic], stamp, content)

    with _writing(out), tempfile.TemporaryDirectory(prefix=".partial", dir=out.parent) as folder:
        partial = Path(folder, out.name)
        # Humble cannot parse version 9's QoS, and has MCAP only as an extra package.
        with Writer(partial, version=8, storage_plugin=StoragePlugin.SQLITE3) as writer:
            yield write
        if connections:
            partial.replace(out)


def write_bag(recording: Iterable[tuple[int, list[Record]]], out: Path) -> int:
    """Returns the number of frames."""
    frames = 0
    with bag_writer(out) as write:
        for stamp, records in recording:
            write(stamp, records)
            frames += 1
    return frames
