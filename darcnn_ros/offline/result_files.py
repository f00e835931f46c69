"""The labels, depth, tracks and overlays that `darcnn detect` writes."""

from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import format_results, format_tracks, with_alternatives
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import atomic, write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.draw import draw_overlay
from darcnn_ros.scene.tracking import Tracker
from darcnn_ros.scene.types import Scene
from darcnn_ros.sources import Frame, Source


class ResultFiles(ExitStack):
    """Its methods wait for a frame's scene. `write_sequence` must get the frames in order.

    `close` keeps the tracks and the video as far as they got, however the run ended.
    """

    def __init__(self, out: Path, source: Source, perceiver: Perceiver, *, overlay: bool) -> None:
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
        self._pictures = 0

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
            self.callback(self._close_video, video, partial)
            self._video = video, size
        video, (width, height) = self._video
        fits = (picture.shape[1] // 2, picture.shape[0] // 2) == (width // 2, height // 2)
        video.write(picture[:height, :width] if fits else cv2.resize(picture, (width, height)))
        self._pictures += 1

    def _close_video(self, video: cv2.VideoWriter, partial: Path) -> None:
        """OpenCV says nothing when it cannot write, so the file is opened again."""
        video.release()
        written = cv2.VideoCapture(str(partial.absolute())).get(cv2.CAP_PROP_FRAME_COUNT)
        if written < self._pictures:
            raise InputError(
                f"{self._out / 'overlay.mp4'}: could not be written; is the disk full?"
            )
