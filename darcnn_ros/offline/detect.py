"""A source's frames through a `Perceiver`, into a folder of labels, depth, tracks and overlays."""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import format_results, format_tracks, with_alternatives
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import atomic, write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.draw import draw_overlay
from darcnn_ros.scene.tracking import Tracker
from darcnn_ros.scene.types import Scene
from darcnn_ros.sources import Frame, Source

log = logging.getLogger("darcnn")
IN_FLIGHT = 3  # Frames: one being read, one perceived and one written.


class _Writer(ExitStack):
    """Its methods wait for a frame's scene. `write_sequence` must get the frames in order."""

    def __init__(self, out: Path, source: Source, overlay: bool, perceiver: Perceiver) -> None:
        super().__init__()
        # Without a detector, an empty file would say that there is nothing.
        self._detects = "objects" in perceiver.model.outputs
        # A threshold under the model's own is for AP, which ranks each class by itself.
        self._ranked_from = (
            perceiver.score if perceiver.score < perceiver.model.score_threshold else None
        )
        self._out = out
        self._source = source
        self._overlay = overlay
        self._video: tuple[cv2.VideoWriter, tuple[int, int]] | None = None
        self._tracks: TextIO | None = None
        self._tracker = Tracker()
        self._count = 0

    def write_frame(self, frame: Frame, seen: Future[Scene]) -> None:
        scene = seen.result()
        if self._detects:
            rows = list(scene.detections)
            if self._ranked_from is not None:
                rows = with_alternatives(rows, self._ranked_from)
            lines = format_results(rows, frame.offset)
            write_file(self._out / "labels" / f"{frame.stem}.txt", lines)
        if scene.depth is not None and frame.depth is None:  # Or it would be a copy.
            write_depth(self._out / "depth" / f"{frame.stem}.png", scene.depth)

    def write_sequence(self, frame: Frame, seen: Future[Scene]) -> None:
        scene = seen.result()
        rate = self._source.rate
        if rate is not None and self._detects:
            scene = self._tracker.update(scene, frame.stamp, frame.camera, frame.pose)
            self._add_tracks(frame, scene)
        if self._overlay:
            picture = draw_overlay(frame.image, scene, frame.camera)
            if rate is None:
                write_image(self._out / "overlay" / f"{frame.stem}.jpg", picture)
            else:
                self._add_to_video(picture, rate)

    def _add_tracks(self, frame: Frame, scene: Scene) -> None:
        if self._tracks is None:
            partial = self.enter_context(atomic(self._out / "tracks" / f"{self._source.name}.txt"))
            self._tracks = self.enter_context(partial.open("w", encoding="utf-8"))
        number = int(frame.stem) if frame.stem.isdecimal() else self._count
        self._tracks.write(format_tracks(number, scene.detections, frame.offset))
        self._count += 1

    def _add_to_video(self, picture: Array, rate: float) -> None:
        if self._video is None:
            path = self._out / "overlay.mp4"
            size = (picture.shape[1] // 2 * 2, picture.shape[0] // 2 * 2)
            partial = self.enter_context(atomic(path))
            video = cv2.VideoWriter(
                str(partial.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), round(rate, 2), size
            )
            if not video.isOpened():
                raise InputError(f"{path}: this OpenCV cannot write MPEG-4; use --no-overlay")
            self.callback(video.release)
            self._video = video, size
        video, (width, height) = self._video
        fits = (picture.shape[1] // 2, picture.shape[0] // 2) == (width // 2, height // 2)
        video.write(picture[:height, :width] if fits else cv2.resize(picture, (width, height)))


def write_results(perceiver: Perceiver, source: Source, out: Path, *, overlay: bool = True) -> int:
    """Returns how many frames had to be skipped. Each cause has been logged."""
    skipped = Skipped()
    done = 0
    objects = 0
    explained = ""
    began = time.perf_counter()
    pending: deque[tuple[Future[Scene], Future[None], Future[None]]] = deque()

    def finish(leaving: int) -> None:
        nonlocal done, objects, began
        while len(pending) > leaving:
            seen, *written = pending.popleft()
            for writing in written:
                writing.result()
            began = began if done else time.perf_counter()  # The first frame loads the engine.
            done = done + 1
            objects = objects + len(seen.result().detections)

    with (
        _Writer(out, source, overlay, perceiver) as writer,
        ThreadPoolExecutor(1) as engine,
        ThreadPoolExecutor(2) as any_order,
        ThreadPoolExecutor(1) as in_order,
    ):
        for frame in track(source.frames, "Detecting", source.count):
            if isinstance(frame, InputError):
                skipped.add(frame)
                continue
            if frame.camera is None and frame.uncalibrated != explained:
                log.warning(
                    "%s, so 2D boxes only: metres need --calib or --fov", frame.uncalibrated
                )
                explained = frame.uncalibrated
            seen = engine.submit(perceiver.perceive, frame.image, frame.camera, depth=frame.depth)
            files = any_order.submit(writer.write_frame, frame, seen)
            pending.append((seen, files, in_order.submit(writer.write_sequence, frame, seen)))
            finish(leaving=IN_FLIGHT - 1 if done else 0)  # An engine that fails does so once.
        finish(leaving=0)
    if done:
        rate = f" ({(done - 1) / (time.perf_counter() - began):.1f} a second)" if done > 1 else ""
        log.info(
            "%d objects in %d frames%s%s; results in %s",
            objects,
            done,
            rate,
            skipped,
            out,
        )
    return skipped.count
