"""The detector node. Its executor only receives; one worker thread perceives and publishes."""

import contextlib
import logging
import sys
import threading
import time
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from darcnn_ros.calibration import CalibrationFile, is_rectified
from darcnn_ros.camera import Camera
from darcnn_ros.errors import EngineError, InputError, first_line, naming
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.ros import parameters
from darcnn_ros.ros.diagnostics import ERROR, WARN, Health
from darcnn_ros.ros.images import info_topic, to_bgr, to_intrinsics
from darcnn_ros.ros.inputs import Follower
from darcnn_ros.ros.outputs import Outputs
from darcnn_ros.ros.process import ros_running
from darcnn_ros.ros.transforms import Lookup

SILENCE_SECONDS = 2.0  # Without images, or on one frame, before that is a fault.


class _ToRosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._log.warning(record.getMessage())
        else:
            self._log.info(record.getMessage())


class Detector(Node):
    def __init__(self, lookup: Lookup | None = None, **options: Any) -> None:
        super().__init__("darcnn", **options)
        logging.getLogger("darcnn").handlers = [_ToRosLog(self)]
        logging.getLogger("darcnn").setLevel(logging.INFO)
        settings = parameters.declare(self)
        image, info = self.resolve_topic_name("image"), self.resolve_topic_name("camera_info")
        if info == self.resolve_topic_name("camera_info", only_expand=True):
            info = info_topic(image)
        kinds = {"auto": is_rectified(image), "raw": False, "rectified": True}
        if settings["image_kind"] not in kinds:
            raise InputError(f"image_kind is '{settings['image_kind']}'; choose {', '.join(kinds)}")
        self._rectified = kinds[settings["image_kind"]]
        path = settings["calibration"]
        self._file = (
            CalibrationFile(Path(path).expanduser(), image, rectified=self._rectified)
            if path
            else None
        )
        self._perceiver = Perceiver(
            settings["model"],
            settings["backend"],
            mask=settings["mask"],
            threads=settings["threads"],
        )
        self._health = Health(self)
        self._outputs = Outputs(self, self._health, lookup)
        self._images = Follower(self, image, (Image, CompressedImage), self._on_image)
        self._infos = Follower(self, info, (CameraInfo,), self._on_info)

        self._info: CameraInfo | None = None
        self._waiting: Any = None  # Only the newest frame waits.
        self._arrival = threading.Condition()
        self._last_image = time.monotonic()
        self._busy_since: float | None = None
        self._running = True
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # Simulated time may never start.
        self.create_timer(0.1, self._follow, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self.get_logger().info(f"Waiting for images on {image}")

    def destroy_node(self) -> None:
        with self._arrival:
            self._running = False
            self._arrival.notify()
        self._worker.join(SILENCE_SECONDS)  # An engine being built is not waited for.
        super().destroy_node()

    def _follow(self) -> None:
        with contextlib.suppress(InputError):  # A frame without its CameraInfo reports that.
            if self._file is None:
                self._infos.follow()
        cause = f"nothing has come on {self._images.topic} for over {SILENCE_SECONDS:g} s"
        try:
            self._images.follow()
        except InputError as error:
            cause = str(error)
        if time.monotonic() - self._last_image > SILENCE_SECONDS:
            self._health.fault("input", ERROR, f"No images: {cause}")
        else:
            self._health.clear("input")

    def _report(self) -> None:
        since = self._busy_since
        if since is not None and time.monotonic() - since > SILENCE_SECONDS:
            self._health.fault(
                "busy", WARN, "One frame is taking seconds: an engine is being built, or has hung"
            )
        else:
            self._health.clear("busy")
        stages = {f"{stage} ms": f"{ms:.1f}" for stage, ms in self._perceiver.stage_ms.items()}
        self._health.publish(
            {"image topic": self._images.topic, "back end": str(self._perceiver.backend), **stages}
        )

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info

    def _on_image(self, message: Any) -> None:
        self._last_image = time.monotonic()
        self._health.count("input")
        with self._arrival:
            if self._waiting is not None:
                self._health.count("dropped")
            self._waiting = message
            self._arrival.notify()

    def _work(self) -> None:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._waiting is not None or not self._running)
                if not self._running:
                    return
                message, self._waiting = self._waiting, None
            self._busy_since = time.monotonic()
            try:
                with self._health.watching("frame", "frame skipped", ERROR):
                    self._process(message)
            except Exception as error:  # Whatever one frame does, the next gets its chance.
                self._health.fault(
                    "frame", ERROR, f"{type(error).__name__}: {first_line(error)}; frame skipped"
                )
            self._busy_since = None

    def _camera(self, size: tuple[int, int]) -> Camera:
        if self._file is not None:
            return self._file.camera(size)
        with naming(self._infos.topic):
            if self._info is None:
                raise InputError("no CameraInfo has come")
            return to_intrinsics(self._info).camera(size, rectified=self._rectified)

    def _process(self, message: Any) -> None:
        with naming(self._images.topic):
            image = to_bgr(message)
        camera = None
        with self._health.watching("camera", "2D boxes only"):
            camera = self._camera((image.shape[1], image.shape[0]))
        score = self.get_parameter("score").value
        self._perceiver.score = score if score >= 0 else self._perceiver.model.score_threshold
        self._outputs.publish(
            self._perceiver.perceive(image, camera), image, camera, message.header
        )
        self._health.count("output")


def main() -> None:
    with ros_running() as stop:
        try:
            node = Detector()
        except (InputError, EngineError, ParameterException) as error:
            sys.exit(f"darcnn: {error}")
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)
        node.destroy_node()
