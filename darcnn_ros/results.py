"""A source's frames through a `Perceiver`, into a folder of labels, depth maps and overlays."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.draw import draw_overlay
from darcnn_ros.errors import InputError
from darcnn_ros.files import atomic, write_file
from darcnn_ros.imagefiles import write_depth, write_image
from darcnn_ros.kitti.labels import format_results
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.progress import Skipped, track
from darcnn_ros.scene import Scene
from darcnn_ros.sources import Frame, Source

log = logging.getLogger("darcnn")


class _Writer(ExitStack):
    def __init__(self, out: Path, rate: float | None, overlay: bool) -> None:
        super().__init__()
        self._out, self._rate, self._overlay = out, rate, overlay
        self._video: tuple[cv2.VideoWriter, tuple[int, int]] | None = None

    def write(self, frame: Frame, scene: Scene) -> None:
        write_file(
            self._out / "labels" / f"{frame.stem}.txt",
            format_results(scene.detections, frame.offset),
        )
        if scene.depth is not None:
            write_depth(self._out / "depth" / f"{frame.stem}.png", scene.depth)
        if self._overlay:
            picture = draw_overlay(frame.image, scene, frame.camera)
            if self._rate is None:
                write_image(self._out / "overlay" / f"{frame.stem}.jpg", picture)
            else:
                self._add_to_video(picture, self._rate)

    def _add_to_video(self, picture: Array, rate: float) -> None:
        if self._video is None:
            path, size = (
                self._out / "overlay.mp4",
                (picture.shape[1] // 2 * 2, picture.shape[0] // 2 * 2),
            )
            partial = self.enter_context(atomic(path))
            video = cv2.VideoWriter(
                str(partial.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), round(rate, 2), size
            )
            if not video.isOpened():
                raise InputError(f"{path}: this OpenCV cannot write MPEG-4; use --no-overlay")
            self.callback(video.release)
            self._video = video, size
        video, size = self._video
        video.write(cv2.resize(picture, size))


def write_results(perceiver: Perceiver, source: Source, out: Path, *, overlay: bool = True) -> int:
    """Returns how many frames had to be skipped. Each cause has been logged."""
    skipped, done, objects, explained, began = Skipped(), 0, 0, "", time.perf_counter()
    writing: Future[None] | None = None
    with _Writer(out, source.rate, overlay) as writer, ThreadPoolExecutor(1) as background:
        for frame in track(source.frames, "Detecting", source.count):
            if isinstance(frame, InputError):
                skipped.add(frame)
                continue
            if frame.camera is None and frame.uncalibrated != explained:
                log.warning(
                    "%s, so 2D boxes only: metres need --calib or --fov", frame.uncalibrated
                )
                explained = frame.uncalibrated
            scene = perceiver.perceive(frame.image, frame.camera)
            if writing:
                writing.result()  # One frame at a time, so that memory stays flat.
            writing = background.submit(writer.write, frame, scene)
            done, objects = done + 1, objects + len(scene.detections)
        if writing:
            writing.result()
    if done:
        rate = done / (time.perf_counter() - began)
        log.info(
            "%d objects in %d frames (%.1f a second)%s; results in %s",
            objects,
            done,
            rate,
            skipped,
            out,
        )
    return skipped.count
