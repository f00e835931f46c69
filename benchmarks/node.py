"""The node's own time, its delay under overload, and its memory over a long run.

Run it where rclpy imports. Its traffic stays on this machine. docs/speed.md has the method.
"""

import gc
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import rclpy
import typer
from inputs import CAMERAS, picture
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image, LaserScan, MultiDOFJointState, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from darcnn_ros.camera.messages import info_fields, stamp_ns
from darcnn_ros.cli import options
from darcnn_ros.engine.model_file import METADATA_KEY, ModelFile
from darcnn_ros.messages import sensors
from darcnn_ros.ros import node
from darcnn_ros.ros.diagnostics import Health

PROFILE = Path(__file__).parents[1] / "test/ros/loopback.xml"
MAIN = {
    "detections_3d": Detection3DArray,
    "tracks": MultiDOFJointState,
    "scan": LaserScan,
    "depth/image": Image,
}
WARM_UP = 10
app = typer.Typer(help=__doc__)


def detector(model: str, threads: int, log: Path) -> None:
    """The real node, which also writes each time that it takes to `log`."""
    record = Health.time
    file = log.open("ab", buffering=0)  # Two threads write.

    def recorded(health: Health, milliseconds: Mapping[str, float]) -> None:
        record(health, milliseconds)
        file.write(json.dumps(milliseconds).encode() + b"\n")

    Health.time = recorded
    sys.argv[1:] = ["--ros-args", "-p", f"model:={model}", "-p", f"threads:={threads}"]
    sys.argv += ["--log-level", "fatal"]
    with file:
        node.main()


class Rig:
    """A camera, and a subscriber to the node's outputs."""

    def __init__(self, path: Path | None, size: str, topics: Mapping[str, type]) -> None:
        self.node = rclpy.create_node("rig")
        camera = CAMERAS[size]
        header = Header(frame_id="camera")
        self._messages = (
            CameraInfo(header=header, **info_fields(camera)),
            deserialize_message(sensors.image(picture(path, camera), header), Image),
        )
        self._publishers = (
            self.node.create_publisher(CameraInfo, "camera_info", 5),
            self.node.create_publisher(Image, "image", 5),
        )
        self.ages: list[float] = []  # Milliseconds, of each 3D array as it arrives.
        self.objects = 0
        self.pid = 0
        self.times: dict[str, list[float]] = {}
        for name, kind in topics.items():
            heard = self._on_objects if kind is Detection3DArray else lambda _: None
            self.node.create_subscription(kind, f"darcnn/{name}", heard, 5)

    def _on_objects(self, message: Any) -> None:
        self.ages.append((time.time_ns() - stamp_ns(message)) / 1e6)
        self.objects = len(message.detections)

    def send(self, count: int, period: float, *, lockstep: bool = False) -> None:
        """In lockstep a frame follows the last one's result, or else comes after `period`."""
        for _ in range(count):
            due = time.monotonic() + period
            before = len(self.ages)
            stamp = self.node.get_clock().now().to_msg()
            for publisher, message in zip(self._publishers, self._messages, strict=True):
                message.header.stamp = stamp
                publisher.publish(message)
            while (left := due - time.monotonic()) > 0 and not (lockstep and self.ages[before:]):
                rclpy.spin_once(self.node, timeout_sec=left)


@contextmanager
def running(
    model: str, path: Path | None, size: str, topics: Mapping[str, type], threads: int = 0
) -> Iterator[Rig]:
    os.environ.update(
        FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE), ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT"
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "times")
        process = multiprocessing.get_context("spawn").Process(
            target=detector, args=(model, threads, log)
        )
        process.start()
        rclpy.init()
        try:
            rig = Rig(path, size, topics)
            while len(rig.ages) < WARM_UP and process.is_alive():
                rig.send(1, 0.2)
            gc.freeze()
            rig.ages = []
            rig.pid = process.pid or 0
            yield rig
            rig.node.destroy_node()
        finally:
            process.terminate()
            process.join()
            rclpy.shutdown()
        for line in log.read_text().splitlines():
            for name, value in json.loads(line).items():
                rig.times.setdefault(name, []).append(value)


@app.command()
def overhead(
    path: Path | None = None,
    model: options.Model = "realtime",
    size: list[str] = list(CAMERAS),  # noqa: B006
    frames: int = 150,
) -> None:
    """From an image received to boxes and tracks, and to depth and scan too, less the engine."""
    for name in size:
        with running(model, path, name, MAIN) as rig:
            rig.send(frames, 0.1)
        spans = []
        for delay in (rig.times["tracks delay"], rig.times["delay"]):
            own = np.subtract(delay, rig.times["engine"][: len(delay)])[2 * WARM_UP :]
            spans.append("{:.1f} ms (99% {:.1f})".format(*np.quantile(own, [0.5, 0.99])))
        stages = ", ".join(f"{stage} {np.median(ms):.1f}" for stage, ms in rig.times.items())
        print(f"{name}, {rig.objects} objects: tracks {spans[0]}, all {spans[1]} ({stages})")


@app.command()
def overload(
    path: Path | None = None,
    model: options.Model = "realtime",
    threads: int = 0,
    frames: int = 2000,
) -> None:
    """How old its output is on arrival, when fed three times as fast as it can go."""
    with running(model, path, "1242x375", MAIN, threads) as rig:
        rig.send(50, 1, lockstep=True)
    period = np.median(rig.times["engine"]) / 3000
    with running(model, path, "1242x375", MAIN, threads) as rig:
        began = time.monotonic()
        rig.send(frames, period)
        rate = frames / (time.monotonic() - began)
    inference = np.median(rig.times["engine"][WARM_UP:])
    print(f"{frames} frames in at {rate:.0f} Hz, {len(rig.ages)} out; inference {inference:.1f} ms")
    for name, ages in ((name, rig.times[name][-len(rig.ages) :]) for name in ("delay", "age")):
        median, late, oldest = np.quantile(ages, [0.5, 0.99, 1])
        print(f"{name}: median {median:.1f} ms, 99% {late:.1f} ms, oldest {oldest:.1f} ms")


@app.command()
def soak(path: Path | None = None, model: options.Model = "realtime", frames: int = 20_000) -> None:
    """Resident memory as frames go by. A small view keeps it short."""
    graph = ModelFile(model).graph()
    small = ModelFile(model).metadata | {"pixel_budget": 384 * 128}
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(small)})
    topics = MAIN | {"points": PointCloud2, "markers": MarkerArray, "overlay": Image}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(graph, file.name)
        with running(file.name, path, "640x480", topics) as rig:
            for tenth in range(1, 11):
                while len(rig.ages) < frames * tenth // 10:
                    rig.send(1, 1, lockstep=True)
                pages = int(Path(f"/proc/{rig.pid}/statm").read_text().split()[1])
                megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
                print(
                    f"{len(rig.ages)} frames, {rig.objects} objects: {megabytes:.1f} MB", flush=True
                )


if __name__ == "__main__":
    app()
