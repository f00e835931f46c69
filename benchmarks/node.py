"""The node's own time, its rate, its delay under overload, and its memory over a long run.

Run it where rclpy imports. Its traffic stays on this machine. docs/speed.md has the method.
"""

import functools
import gc
import json
import multiprocessing
import os
import struct
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import rclpy
import typer
from inputs import CAMERAS, picture
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image, LaserScan, MultiDOFJointState, PointCloud2
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from darcnn_ros.arrays import Array
from darcnn_ros.cli import options
from darcnn_ros.engine.cpu import CpuEngine
from darcnn_ros.engine.model_file import METADATA_KEY, ModelFile
from darcnn_ros.io.allocator import reuse_freed_memory
from darcnn_ros.messages import sensors
from darcnn_ros.messages.geometry import make_header
from darcnn_ros.messages.store import serialise
from darcnn_ros.ros import node
from darcnn_ros.ros.diagnostics import Health

PROFILE = Path(__file__).parents[1] / "test/ros/loopback.xml"
BOXES = "detections_3d"
MAIN = {
    BOXES: Detection3DArray,
    "tracks": MultiDOFJointState,
    "scan": LaserScan,
    "depth/image": Image,
}
WARM_UP = 10
app = typer.Typer(help=__doc__)


def _answer_at_once() -> None:
    """The engine then repeats its first results, as if it took no time."""
    run = CpuEngine.run
    first = {}

    def repeated(engine: CpuEngine, *inputs: Array) -> list[Array]:
        if engine not in first:
            first[engine] = run(engine, *inputs)
        return [output.copy() for output in first[engine]]

    CpuEngine.run = repeated


def detector(model: str, threads: int, log: Path, instant: bool) -> None:
    """The real node, which also writes each time that it takes to `log`."""
    if instant:
        _answer_at_once()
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
    """A camera, and a subscriber to the node's outputs. Both keep to bytes, which costs least."""

    def __init__(self, path: Path | None, size: str, topics: Mapping[str, type]) -> None:
        self.node = rclpy.create_node("rig")
        camera = CAMERAS[size]
        header = make_header(0, "camera")
        self._messages = (
            serialise(sensors.camera_info(camera, header)),
            sensors.image(picture(path, camera), header),
        )
        self._publishers = (
            self.node.create_publisher(CameraInfo, "camera_info", 5),
            self.node.create_publisher(Image, "image", 5),
        )
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.heard: Counter[str] = Counter()
        self.objects = 0
        self.pid = 0
        self.times: dict[str, list[float]] = {}
        for name, kind in topics.items():
            hear = functools.partial(self._hear, name)
            self.node.create_subscription(kind, f"darcnn/{name}", hear, 5, raw=True)

    def _hear(self, name: str, content: bytes) -> None:
        self.heard[name] += 1
        if name == BOXES and self.heard[name] == 1:
            self.objects = len(deserialize_message(content, Detection3DArray).detections)

    def send(self, count: int, period: float, *, lockstep: bool = False) -> None:
        """In lockstep a frame follows the last one's result, or else comes after `period`."""
        due = time.monotonic()
        for _ in range(count):
            due = (time.monotonic() if lockstep else due) + period
            before = self.heard[BOXES]
            stamp = struct.pack(
                "ii", *divmod(time.time_ns(), 10**9)
            )  # It follows CDR's four bytes.
            for publisher, content in zip(self._publishers, self._messages, strict=True):
                publisher.publish(b"".join([content[:4], stamp, memoryview(content)[12:]]))
            while (left := due - time.monotonic()) > 0:
                self._executor.spin_once(timeout_sec=left)
                if lockstep and self.heard[BOXES] > before:
                    break


@contextmanager
def running(
    model: str,
    path: Path | None,
    size: str,
    topics: Mapping[str, type],
    threads: int = 0,
    instant: bool = False,
) -> Iterator[Rig]:
    os.environ.update(
        FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE), ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT"
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "times")
        process = multiprocessing.get_context("spawn").Process(
            target=detector, args=(model, threads, log, instant)
        )
        process.start()
        rclpy.init()
        try:
            rig = Rig(path, size, topics)
            while rig.heard[BOXES] < WARM_UP and process.is_alive():
                rig.send(1, 0.2)
            gc.freeze()
            rig.heard.clear()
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
    instant: Annotated[bool, typer.Option(help="With an engine that takes no time.")] = False,
) -> None:
    """From an image received to boxes and tracks, and to depth and scan too, less the engine."""
    for name in size:
        with running(model, path, name, MAIN, instant=instant) as rig:
            rig.send(frames, 0.1)
        spans = []
        for delay in (rig.times["tracks delay"], rig.times["delay"]):
            own = np.subtract(delay, rig.times["engine"][: len(delay)])[2 * WARM_UP :]
            spans.append("{:.1f} ms (99% {:.1f})".format(*np.quantile(own, [0.5, 0.99])))
        stages = ", ".join(f"{stage} {np.median(ms):.1f}" for stage, ms in rig.times.items())
        print(f"{name}, {rig.objects} objects: tracks {spans[0]}, all {spans[1]} ({stages})")


@app.command()
def rate(
    path: Path | None = None, size: str = "1920x1080", hertz: float = 100, frames: int = 1000
) -> None:
    """How many frames a second come out, with an engine that takes no time."""
    with running("realtime", path, size, MAIN, instant=True) as rig:
        began = time.monotonic()
        rig.send(frames, 1 / hertz)
        seconds = time.monotonic() - began
    heard = ", ".join(f"{name} {count / seconds:.1f}" for name, count in rig.heard.items())
    delay = np.median(rig.times["delay"])
    print(f"{size} in at {frames / seconds:.1f} Hz; heard: {heard}; delay {delay:.1f} ms")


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
    print(
        f"{frames} frames in at {rate:.0f} Hz, {rig.heard[BOXES]} out; inference {inference:.1f} ms"
    )
    for name, ages in ((name, rig.times[name][-rig.heard[BOXES] :]) for name in ("delay", "age")):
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
                while rig.heard[BOXES] < frames * tenth // 10:
                    rig.send(1, 1, lockstep=True)
                pages = int(Path(f"/proc/{rig.pid}/statm").read_text().split()[1])
                megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
                print(
                    f"{rig.heard[BOXES]} frames, {rig.objects} objects: {megabytes:.1f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    reuse_freed_memory()
    app()
