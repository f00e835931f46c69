"""The labels, depth, scans, tracks and overlays that `darcnn detect` writes."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import cv2

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.kitti.labels import format_results, format_tracks, with_alternatives
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import FRAME_INDEX, atomic, write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.draw import Style, draw_overlay
from darcnn_ros.scene.types import Detection, Scan, Scene
from darcnn_ros.sources import Frame, Source


def format_scan(scan: Scan) -> str:
    rows = zip(scan.bearings.tolist(), scan.ranges.tolist(), strict=True)
    return "".join(f"{bearing} {metres:.2f}\n" for bearing, metres in rows)


class ResultFiles(ExitStack):
    """`write_sequence` must get the frames in order.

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
        self._lists: dict[str, TextIO] = {}
        self._count = 0
        self._pictures = 0

    def _rows(self, scene: Scene) -> list[Detection]:
        if self._ranked_from is None:
            return list(scene.detections)
        return with_alternatives(scene.detections, self._ranked_from)

    def write_frame(self, frame: Frame, scene: Scene) -> None:
        if self._detects:
            lines = format_results(self._rows(scene), frame.offset)
            write_file(self._out / "labels" / f"{frame.stem}.txt", lines)
        if scene.depth is not None and frame.depth is None:  # Or it would be a copy.
            write_depth(
                self._out / "depth" / f"{frame.stem}.png", scene.depth, frame.image.shape[1::-1]
            )
        if scene.scan:
            write_file(self._out / "scan" / f"{frame.stem}.txt", format_scan(scene.scan))

    def write_sequence(self, frame: Frame, tracked: Scene, style: Style) -> None:
        rate = self._source.rate
        if rate is not None and self._detects:
            number = int(frame.stem) if frame.stem.isdecimal() else self._count
            lines = format_tracks(number, tracked.detections, frame.offset)
            self._append(f"tracks/{self._source.name}.txt", lines)
        if frame.camera:
            sigmas = [round(d.box3d.z_sigma, 3) if d.box3d else None for d in self._rows(tracked)]
            entry = {"stem": frame.stem, "stamp": frame.stamp, "topic": self._source.topic}
            self._append(FRAME_INDEX, json.dumps(entry | {"z_sigma": sigmas}) + "\n")
        self._count += 1
        if self._overlay:
            picture = draw_overlay(frame.image, tracked, frame.camera, style)
            if rate is None:
                write_image(self._out / "overlay" / f"{frame.stem}.jpg", picture)
            else:
                self._add_to_video(picture, rate)

    def _append(self, name: str, lines: str) -> None:
        if name not in self._lists:
            partial = self.enter_context(atomic(self._out / name))
            self._lists[name] = self.enter_context(partial.open("w", encoding="utf-8"))
        self._lists[name].write(lines)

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
