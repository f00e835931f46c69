"""What is wrong with the node now, in its log and on /diagnostics."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from darcnn_ros.errors import InputError

WARN, ERROR = DiagnosticStatus.WARN, DiagnosticStatus.ERROR
REPEAT_SECONDS = 10  # Before the log says the same thing again.


class Health:
    """Faults by subject. Any thread may report; `publish` runs on a timer."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock = node, threading.Lock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 5)
        self._faults: dict[str, tuple[bytes, str]] = {}
        self._unpublished: dict[str, tuple[bytes, str]] = {}  # So that a passing fault shows once.
        self._logged: dict[str, tuple[str, float]] = {}
        self._totals: Counter[str] = Counter()
        self._before = (time.monotonic(), self._totals.copy())

    def count(self, event: str) -> None:
        with self._lock:
            self._totals[event] += 1

    def fault(self, subject: str, level: bytes, text: str) -> None:
        with self._lock:
            self._faults[subject] = self._unpublished[subject] = (level, text)
            said, when = self._logged.get(subject, ("", -REPEAT_SECONDS))
            if time.monotonic() - when > (REPEAT_SECONDS if said == text else 1):
                self._logged[subject] = (text, time.monotonic())
                if level == ERROR:  # rclpy allows one severity for each line of code.
                    self._node.get_logger().error(text)
                else:
                    self._node.get_logger().warning(text)

    def clear(self, subject: str) -> None:
        with self._lock:
            self._faults.pop(subject, None)

    @contextmanager
    def watching(self, subject: str, consequence: str, level: bytes = WARN) -> Iterator[None]:
        """An `InputError` in the block becomes this subject's fault; getting through clears it."""
        try:
            yield
        except InputError as error:
            self.fault(subject, level, f"{error}; {consequence}")
        else:
            self.clear(subject)

    def publish(self, facts: Mapping[str, str]) -> None:
        with self._lock:
            faults = sorted((self._unpublished | self._faults).values(), reverse=True)
            (then, before), (now, totals) = self._before, (time.monotonic(), self._totals.copy())
            self._unpublished, self._before = {}, (now, totals)
        rates = {
            f"{event} Hz": f"{(totals[event] - before[event]) / (now - then):.1f}"
            for event in ("input", "output")
        }
        values = {**facts, **rates, "dropped frames": str(totals["dropped"])}
        status = DiagnosticStatus(
            level=faults[0][0] if faults else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=" | ".join(text for _, text in faults) or "OK",
            hardware_id=facts["image topic"],
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
