"""What is wrong with the node now, in its log and on /diagnostics."""

import logging
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from darcnn_ros.errors import describe

WARN, ERROR = DiagnosticStatus.WARN, DiagnosticStatus.ERROR
REPEAT_SECONDS = 10  # Before the log says the same thing again.


def log_to(node: Node, log: logging.Logger) -> None:
    """Send the package's log to the node's."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno >= logging.WARNING:
                node.get_logger().warning(record.getMessage())
            else:
                node.get_logger().info(record.getMessage())

    log.handlers = [Handler()]
    log.setLevel(logging.INFO)


class Health:
    """Faults by subject. Any thread may report; `publish` runs on a timer."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 5)
        self._faults: dict[str, tuple[bytes, str]] = {}
        self._unpublished: dict[str, tuple[bytes, str]] = {}  # So that a passing fault shows once.
        self._logged: dict[str, tuple[str, float]] = {}
        self._times: dict[str, list[float]] = {}  # Since the last report.
        self.urgent = False  # An error has come that should not wait for the next report.
        self._said_error = False
        self._totals: Counter[str] = Counter()
        self._before = (time.monotonic(), self._totals.copy())

    @property
    def timeout(self) -> float:
        """Seconds without images, or on one frame, before that is a fault."""
        return float(self._node.get_parameter("timeout").value)

    def count(self, event: str, times: int = 1) -> None:
        with self._lock:
            self._totals[event] += times

    def fault(self, subject: str, level: bytes, text: str) -> None:
        with self._lock:
            self.urgent |= level == ERROR and subject not in self._faults and not self._said_error
            self._faults[subject] = self._unpublished[subject] = (level, text)
            said, when = self._logged.get(subject, ("", -REPEAT_SECONDS))
            if time.monotonic() - when > (REPEAT_SECONDS if said == text else 1):
                self._logged[subject] = (text, time.monotonic())
                if level == ERROR:  # rclpy allows one severity for each line of code.
                    self._node.get_logger().error(text)
                else:
                    self._node.get_logger().warning(text)

    def warn(self, subject: str, text: str) -> None:
        """With no text, it clears the subject."""
        if text:
            self.fault(subject, WARN, text)
        else:
            self.clear(subject)

    def time(self, milliseconds: Mapping[str, float]) -> None:
        with self._lock:
            for name, value in milliseconds.items():
                self._times.setdefault(name, []).append(value)

    def clear(self, *subjects: str) -> None:
        with self._lock:
            for subject in subjects:
                self._faults.pop(subject, None)

    def reset(self) -> None:
        with self._lock:
            self._faults = {}
            self._unpublished = {}

    @contextmanager
    def watching(self, subject: str, consequence: str, level: bytes = WARN) -> Iterator[None]:
        """An error in the block becomes this subject's fault; getting through clears it."""
        try:
            yield
        except Exception as error:  # Whatever one frame does, the next gets its chance.
            self.fault(subject, level, f"{describe(error)}; {consequence}")
        else:
            self.clear(subject)

    def publish(self, facts: Mapping[str, str]) -> None:
        with self._lock:
            faults = sorted((self._unpublished | self._faults).values(), reverse=True)
            then, before = self._before
            now, totals = (time.monotonic(), self._totals.copy())
            self.urgent = False
            self._said_error = any(level == ERROR for level, _ in faults)
            times = self._times
            self._times = {}
            self._unpublished = {}
            self._before = (now, totals)
        rates = {
            f"{event} Hz": f"{(totals[event] - before[event]) / (now - then):.1f}"
            for event in ("input", "output")
        }
        values = {**facts, **rates, "dropped frames": str(totals["dropped"])}
        values |= {f"{name} ms": f"{statistics.median(ms):.1f}" for name, ms in times.items()}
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
