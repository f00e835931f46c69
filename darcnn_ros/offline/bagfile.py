"""Writes a recording as a ROS 2 bag that Humble and all later releases read."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from darcnn_ros.errors import InputError, first_line
from darcnn_ros.offline.recording import TF_STATIC, TYPES, Record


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


def write_bag(recording: Iterable[tuple[int, list[Record]]], out: Path) -> int:
    """Returns the number of frames. `out` appears only when it is whole, and not for none."""
    out.parent.mkdir(parents=True, exist_ok=True)
    frames = 0
    connections = {}
    with _writing(out), tempfile.TemporaryDirectory(prefix=".partial", dir=out.parent) as folder:
        partial = Path(folder, out.name)
        # Humble cannot parse version 9's QoS, and has MCAP only as an extra package.
        with Writer(partial, version=8, storage_plugin=StoragePlugin.SQLITE3) as writer:
            for stamp, records in recording:
                frames += 1
                for topic, kind, content in records:
                    if topic not in connections:
                        connections[topic] = writer.add_connection(
                            topic, kind, typestore=TYPES, offered_qos_profiles=[_qos(topic)]
                        )
                    writer.write(connections[topic], stamp, content)
        if frames:
            partial.replace(out)
    return frames
