"""A frame to train on, with its labels in the camera's own frame."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import psutil

from darcnn_ros.arrays import Array
from darcnn_ros.camera import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.files import read_lines, read_text
from darcnn_ros.imagefiles import read_depth, read_image
from darcnn_ros.kitti.calibration import Calibration
from darcnn_ros.kitti.labels import Labels
from darcnn_ros.kitti.layout import FrameFiles
from darcnn_ros.kitti.lidar import measured_depth
from darcnn_ros.perceiver import uncalibrated
from darcnn_ros.progress import track
from darcnn_training.data.coco import CocoImage
from darcnn_training.data.surfaces import paint_objects
from darcnn_training.recipe import NetworkRecipe

DEPTH_SHRINK = 3  # Labels are kept at a third of the image's size, unless a network is finer.


@dataclass(frozen=True)
class Example:
    """A picture with what is known of it."""

    image: Array
    camera: Camera
    labels: Labels | None  # Centres in this camera's frame. None: objects were not labelled.
    depth: Array | None  # Any size, covering the image. Metres; 0 unknown; +Inf sky.

    @property
    def depth_stride(self) -> int:
        """Of a crop."""
        assert self.depth is not None
        return self.camera.width // int(self.depth.shape[1])


def shrink_depth(depth: Array, size: tuple[int, int]) -> Array:
    """Average the known values in each cell, so that a sparse map loses none."""
    total, known = (
        cv2.resize(values, size, interpolation=cv2.INTER_AREA)
        for values in (depth, (depth > 0).astype(np.float32))
    )
    return np.divide(total, known, out=np.zeros_like(total), where=known > 0)


def _read_labels(files: FrameFiles) -> tuple[list[str], Labels | None]:
    """The names as they are spelled, and the labels."""
    if (path := files.labels) is None:
        return [], None
    labels = files.read_labels()
    if files.label_reader:
        return labels.names.tolist(), labels
    lines = read_lines(path)
    for (number, _), (left, top, right, bottom) in zip(lines, labels.boxes, strict=True):
        if right < left or bottom < top:
            raise InputError(f"{path}:{number}: its box is not left, top, right, bottom")
    return [line.split()[0] for _, line in lines], labels


class TrainingFrame:
    """A frame on disk. Its text files are read at once, so that bad labels stop a run early."""

    def __init__(self, files: FrameFiles, coco: CocoImage | None = None) -> None:
        self.files, self._stated_size = files, coco.size if coco else None
        self.calibration = Calibration(files.calibration) if files.calibration else None
        self.spellings, self.labels = (coco.names, coco.labels) if coco else _read_labels(files)
        if self.calibration and self.labels:
            self.labels = replace(
                self.labels, centres=self.labels.centres + self.calibration.offset()
            )
        metric = files.depth or files.lidar or (self.labels and self.labels.has_3d.any())
        if metric and not self.calibration:
            raise InputError(f"{files.image}: has no calibration file, which its metres need")
        self.derived_depth: Path | None = None
        self.derived_sky: Path | None = None
        self.held: Example | None = None
        self._shrink, self._depth_is_input = DEPTH_SHRINK, False

    @property
    def has_depth(self) -> bool:
        return any((self.files.depth, self.files.lidar, self.derived_depth))

    def suit(self, network: NetworkRecipe) -> None:
        self._shrink = min(DEPTH_SHRINK, network.label_stride)
        self._depth_is_input = network.takes_depth  # The labels must then not be painted into it.

    def load(self) -> Example:
        if self.held:
            return self.held
        image = read_image(self.files.image)
        height, width = image.shape[:2]
        if self._stated_size not in (None, (width, height)):
            stated = "x".join(map(str, self._stated_size or ()))
            raise InputError(f"{self.files.image}: is {width}x{height}, but labelled as {stated}")
        if self.calibration is None:  # Boxes need no metres.
            return Example(image, uncalibrated(image), self.labels, None)
        camera = self.calibration.camera(width, height)
        return Example(image, camera, self.labels, self._depth(camera) if self.has_depth else None)

    def _depth(self, camera: Camera) -> Array:
        assert self.calibration is not None
        size = (camera.width // self._shrink, camera.height // self._shrink)
        depth = np.zeros(size[::-1], np.float32)
        if self.derived_depth:
            depth = shrink_depth(read_depth(self.derived_depth), size)
        if self.derived_sky:
            depth[cv2.resize(read_image(self.derived_sky, cv2.IMREAD_GRAYSCALE), size) > 127] = (
                np.inf
            )
        if self.derived_depth and self.labels and not self._depth_is_input:
            paint_objects(depth, camera, self.labels)
        if (measured := measured_depth(self.files, self.calibration, camera)) is not None:
            measured = shrink_depth(measured, size)
            depth = np.where(measured > 0, measured, depth)
        return depth


def sighting_odds(objects: Sequence[tuple[TrainingFrame, int]], discount: float) -> Array:
    """Lower for each sighting of an object that many frames show, which its exact size gives away.

    KITTI's 734 training cyclists are about 62 people, and one of them is in 69 frames.
    """
    sizes = [frame.labels.sizes[row] for frame, row in objects if frame.labels]
    table = np.reshape(sizes, (-1, 3))
    _, kind, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    return np.where(table[:, 0] > 0, counts[kind.ravel()], 1.0) ** -discount


def hold_in_memory(frames: Sequence[TrainingFrame], processes: int = 1) -> None:
    """Decode frames once, for loader processes to share, in up to a third of the free memory."""
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's, which the free memory ignores.
    allowed = read_text(limit).strip() if limit.is_file() else ""
    room = min(psutil.virtual_memory().available, int(allowed) if allowed.isdigit() else 2**62)
    room //= 3 * processes

    def hold(frame: TrainingFrame) -> None:
        nonlocal room
        if room > 0:
            with contextlib.suppress(InputError):  # It is reported when training meets it.
                frame.held = example = frame.load()
                room -= sum(a.nbytes for a in (example.image, example.depth) if a is not None)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(track(pool.map(hold, frames), "Decoding", len(frames)))
