"""A ROS process's start and clean end, and its classes of messages."""

import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from darcnn_ros.errors import InputError, first_line


def message_class(kind: str) -> Any:
    """rclpy's, for `package/msg/Name`."""
    package, _, name = kind.rpartition("/")
    return getattr(importlib.import_module(package.replace("/", ".")), name)


@contextmanager
def ros_running() -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set, however often they come: launch sends two."""
    stop = threading.Event()
    endings = (signal.SIGINT, signal.SIGTERM)

    def on_signal(*_: object) -> None:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        # From a thread, since this handler may have interrupted a wait that holds the event's lock.
        threading.Thread(target=stop.set).start()

    for ending in endings:
        signal.signal(ending, on_signal)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # As for a params file that it cannot parse.
        raise InputError(f"ROS cannot start with these arguments: {first_line(error)}") from error
    try:
        yield stop
    finally:
        rclpy.try_shutdown()
