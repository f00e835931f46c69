import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import pytest

os.environ.update(
    FASTRTPS_DEFAULT_PROFILES_FILE=str(Path(__file__).with_name("loopback.xml")),
    ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # Leaves discovery to that profile.
    ROS_DOMAIN_ID=str(40 + os.getpid() % 50),
    ROS_PYTHON_CHECK_FIELDS="1",
    PATH=f"{sys.prefix}/bin:{os.environ['PATH']}",
)
TIMEOUT = 40  # Seconds before a test gives up waiting. Nothing here measures speed.


class Bench:
    """A node that listens, and the processes that it listens to."""

    def __init__(self, node, folder):
        self.node, self.heard, self.processes, self._folder = node, defaultdict(list), [], folder
        self.endings = []

    def start(self, *command):
        log = self._folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen([str(part) for part in command], stdout=file, stderr=file)
        process.log = log
        self.processes.append(process)
        return process

    def start_detector(self, *arguments):
        return self.start(Path(sys.prefix, "lib/darcnn_ros/detector"), "--ros-args", *arguments)

    def run_detector(self, lookup=None, **parameters):
        """In this process, so that a test can stand in for TF or the GPU."""
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.parameter import Parameter

        from darcnn_ros.ros.node import Detector

        overrides = {"backend": "cpu", "max_age": 0, **parameters}.items()
        detector = Detector(
            lookup, parameter_overrides=[Parameter(k, value=v) for k, v in overrides]
        )
        executor = SingleThreadedExecutor()
        executor.add_node(detector)
        spinner = threading.Thread(target=executor.spin)
        spinner.start()
        self.endings += [executor.shutdown, spinner.join, detector.destroy_node]

    def says(self, words, level=None):
        """Clears what was said before; then a condition that /diagnostics says `words`."""
        said = self.heard["/diagnostics"]
        said.clear()
        return lambda: any(
            words in status.message and level in (None, status.level)
            for message in said
            for status in message.status
        )

    def reported(self, key=None):
        values = {
            entry.key: entry.value for entry in self.heard["/diagnostics"][-1].status[0].values
        }
        return values[key] if key else values

    def listen(self, topics):
        for topic, kind in topics.items():
            self.node.create_subscription(kind, topic, self.heard[topic].append, 20)
        self.wait(lambda: all(self.node.count_publishers(topic) for topic in topics))

    def wait(self, condition, meanwhile=lambda: None):
        import rclpy

        end, due = time.monotonic() + TIMEOUT, 0
        while not condition():
            assert time.monotonic() < end, [process.log.read_text() for process in self.processes]
            if time.monotonic() > due:
                due = time.monotonic() + 0.3
                meanwhile()
            rclpy.spin_once(self.node, timeout_sec=0.02)


@pytest.fixture
def ros(tmp_path, monkeypatch):
    import rclpy

    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    rclpy.init()
    bench = Bench(rclpy.create_node("listener"), tmp_path)
    yield bench
    for end in bench.endings:
        end()
    for process in bench.processes:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(TIMEOUT)
        finally:
            process.kill()
    bench.node.destroy_node()
    rclpy.shutdown()


@pytest.fixture
def camera(ros):
    from live_camera import LiveCamera

    return LiveCamera(ros)
