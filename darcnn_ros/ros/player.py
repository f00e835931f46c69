"""Publishes a source as a live camera would."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from rclpy.validate_topic_name import validate_topic_name
from rosgraph_msgs.msg import Clock

from darcnn_ros.camera.messages import info_topic
from darcnn_ros.errors import InputError, first_line
from darcnn_ros.io.progress import Skipped
from darcnn_ros.messages.geometry import TF_STATIC
from darcnn_ros.messages.store import Record
from darcnn_ros.offline.recording import IMAGE, INFO, record
from darcnn_ros.ros.process import message_class, ros_running
from darcnn_ros.sources import Frame, Source, SourceOptions, open_source
from darcnn_ros.sources.frame import USUAL_RATE

log = logging.getLogger("darcnn")
DISCOVERY_SECONDS = 0.5  # For subscribers to find new publishers before the first frame.
FIRST_REAL_STAMP = 10**15  # Nanoseconds: January 1970. Earlier ones were made up, or simulated.
LONGEST_PAUSE = 2.0  # Seconds. A longer gap between stamps is cut to this.


def _starting_at(source: Source, start: Callable[[int], int]) -> Source:
    """`source` with its stamps moved, so that the first is what `start` makes of it."""

    def frames() -> Iterator[Frame | InputError]:
        shift = None
        for frame in source.frames:
            if isinstance(frame, Frame):
                shift = start(frame.stamp) - frame.stamp if shift is None else shift
                frame = replace(frame, stamp=frame.stamp + shift)
            yield frame

    return replace(source, frames=frames())


class _Player(Node):
    def __init__(self, names: dict[str, str], clock: bool) -> None:
        super().__init__("darcnn_player")
        self._names = names
        for name in names.values():
            try:
                validate_topic_name(name)
            except InvalidTopicNameException as error:
                raise InputError(f"'{name}' is no ROS topic: {first_line(error)}") from error
        self._by_topic: dict[str, Any] = {}
        self._clock_out = self.create_publisher(Clock, "/clock", 10) if clock else None

    def _publisher(self, entry: Record) -> Any:
        if entry.topic not in self._by_topic:
            durability = (
                DurabilityPolicy.TRANSIENT_LOCAL
                if entry.topic == TF_STATIC
                else DurabilityPolicy.VOLATILE
            )
            qos = QoSProfile(depth=5, durability=durability)
            self._by_topic[entry.topic] = self.create_publisher(
                message_class(entry.kind), self._names.get(entry.topic, entry.topic), qos
            )
        return self._by_topic[entry.topic]

    def announce(self, records: list[Record], stop: threading.Event, *, wait: bool) -> None:
        for entry in records:
            self._publisher(entry)
        log.info(
            "%s %s", "Waiting for a subscriber to" if wait else "Playing on", self._names[IMAGE]
        )
        while wait and not self._by_topic[IMAGE].get_subscription_count() and not stop.wait(0.05):
            pass
        stop.wait(DISCOVERY_SECONDS)

    def send(self, stamp: int, records: list[Record]) -> None:
        if self._clock_out is not None:
            self._clock_out.publish(Clock(clock=Time(nanoseconds=stamp).to_msg()))
        for entry in records:
            self._publisher(entry).publish(entry.content)

    def destroy_node(self) -> None:
        for publisher in self._by_topic.values():
            publisher.wait_for_all_acked(Duration(seconds=1))
        super().destroy_node()


def play(
    path: Path,
    options: SourceOptions,
    *,
    rate: float,
    loop: bool,
    wait: bool,
    clock: bool,
    image: str,
    camera_info: str | None,
) -> int:
    """Returns how many frames had to be skipped."""
    skipped = Skipped()
    previous = None
    due = 0.0
    with ros_running() as stop:
        player = _Player({IMAGE: image, INFO: camera_info or info_topic(image)}, clock)

        def start(stamp: int) -> int:
            if previous is not None:  # A loop goes on in time, since TF drops data from the past.
                return previous + round(1e9 / (source.rate or USUAL_RATE))
            return time.time_ns() if stamp < FIRST_REAL_STAMP and not clock else stamp

        first = next(record(path, open_source(path, options), Skipped(quiet=True)), None)
        player.announce(first[1] if first else [], stop, wait=wait and first is not None)
        while not stop.is_set():
            source = open_source(path, options)
            for stamp, records in record(path, _starting_at(source, start), skipped):
                pause = min(max(0, stamp - (previous or stamp)) / 1e9, LONGEST_PAUSE) / rate
                due = max(due + pause, time.monotonic())
                previous = stamp
                if stop.wait(due - time.monotonic()):
                    break
                player.send(stamp, records)
            if not loop or previous is None:
                break
        player.destroy_node()
    return skipped.count
