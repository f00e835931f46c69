"""The frames that `--data` folders hold, and their labels in the camera's own frame."""

import contextlib
import functools
import logging
import os
from collections import Counter, defaultdict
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
from darcnn_ros.files import files_by_stem, read_lines, read_text
from darcnn_ros.imagefiles import read_depth, read_image
from darcnn_ros.kitti.calibration import Calibration
from darcnn_ros.kitti.labels import DONT_CARE, Labels, read_labels
from darcnn_ros.kitti.layout import FrameFiles, find_layout, read_drives, read_split, require_layout
from darcnn_ros.kitti.lidar import measured_depth
from darcnn_ros.perceiver import uncalibrated
from darcnn_ros.progress import track
from darcnn_training.data.coco import CocoImage, find_coco, read_coco
from darcnn_training.data.surfaces import paint_objects

log = logging.getLogger("darcnn")
DEPTH_SHRINK = 3  # Labels are kept at a third of the image's size; the network gives a quarter.


@dataclass(frozen=True)
class Example:
    """A picture with what is known of it."""

    image: Array
    camera: Camera
    labels: Labels | None  # Centres in this camera's frame. None: objects were not labelled.
    depth: Array | None  # Any size, covering the image. Metres; 0 unknown; +Inf sky.


def shrink_depth(depth: Array, size: tuple[int, int]) -> Array:
    """Average the known values in each cell, so that a sparse map loses none."""
    total, known = (
        cv2.resize(values, size, interpolation=cv2.INTER_AREA)
        for values in (depth, (depth > 0).astype(np.float32))
    )
    return np.divide(total, known, out=np.zeros_like(total), where=known > 0)


def _read_labels(path: Path | None) -> tuple[list[str], Labels | None]:
    """The names as they are spelled, and the labels."""
    if path is None:
        return [], None
    labels, lines = read_labels(path), read_lines(path)
    for (number, _), (left, top, right, bottom) in zip(lines, labels.boxes, strict=True):
        if right < left or bottom < top:
            raise InputError(f"{path}:{number}: its box is not left, top, right, bottom")
    return [line.split()[0] for _, line in lines], labels


class TrainingFrame:
    """A frame on disk. Its text files are read at once, so that bad labels stop a run early."""

    def __init__(self, files: FrameFiles, coco: CocoImage | None = None) -> None:
        self.files, self._stated_size = files, coco.size if coco else None
        self.calibration = Calibration(files.calibration) if files.calibration else None
        self.spellings, self.labels = (
            (coco.names, coco.labels) if coco else _read_labels(files.labels)
        )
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

    @property
    def has_depth(self) -> bool:
        return any((self.files.depth, self.files.lidar, self.derived_depth))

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
        size = (camera.width // DEPTH_SHRINK, camera.height // DEPTH_SHRINK)
        depth = np.zeros(size[::-1], np.float32)
        if self.derived_depth:
            depth = shrink_depth(read_depth(self.derived_depth), size)
        if self.derived_sky:
            depth[cv2.resize(read_image(self.derived_sky, cv2.IMREAD_GRAYSCALE), size) > 127] = (
                np.inf
            )
        if self.derived_depth and self.labels:
            paint_objects(depth, camera, self.labels)
        if (measured := measured_depth(self.files, self.calibration, camera)) is not None:
            measured = shrink_depth(measured, size)
            depth = np.where(measured > 0, measured, depth)
        return depth


def _split_frames(folder: Path, split: str) -> list[FrameFiles]:
    """The frames that the split lists; all of them in a folder that has no splits."""
    frames = require_layout(folder).frames
    root = frames[0].image.parents[1]
    split_folder = next(
        (f for f in (root / "ImageSets", root.parent / "ImageSets") if f.is_dir()), None
    )
    if split_folder is None:
        log.info("%s: no ImageSets folder, so all %d frames are used", folder, len(frames))
        return frames
    split_file = split_folder / f"{split}.txt"
    stems, by_stem = read_split(split_file), {frame.stem: frame for frame in frames}
    if missing := [stem for stem in stems if stem not in by_stem]:
        raise InputError(
            f"{split_file}: {len(missing)} frames have no image, the first {missing[0]}"
        )
    if (validation := split_folder / "val.txt").is_file():
        drives = read_drives(root)
        train, val = ({drives.get(s, s) for s in part} for part in (stems, read_split(validation)))
        if shared := sorted(train & val):
            log.warning(
                "%s shares %s with val.txt: scores on it will flatter",
                split_file,
                ", ".join(shared[:5]),
            )
    return [by_stem[stem] for stem in stems]


def _coco_frames(path: Path) -> list[TrainingFrame]:
    """KITTI's `calib` and `depth_2` folders, beside the JSON file, give it metres."""
    calibrations = files_by_stem(path.parent / "calib", [".txt"])
    depths = files_by_stem(path.parent / "depth_2", [".png"])
    frames = []
    for entry in read_coco(path):
        stem = entry.path.stem
        files = FrameFiles(stem, entry.path, calibrations.get(stem), depth=depths.get(stem))
        frames.append(TrainingFrame(files, entry))
    return frames


def read_frames(folders: Sequence[Path], split: str = "train") -> list[TrainingFrame]:
    """KITTI or COCO frames. An output of `densify` or `teach` labels the folder before it."""
    frames: list[TrainingFrame] = []
    latest: list[TrainingFrame] = []
    for folder in folders:
        depth = files_by_stem(folder / "depth", [".png"])
        is_kitti = find_layout(folder) is not None
        coco = None if is_kitti else find_coco(folder)
        if is_kitti or coco or not depth:
            latest = (
                _coco_frames(coco)
                if coco
                else [TrainingFrame(files) for files in _split_frames(folder, split)]
            )
            frames += latest
            continue
        sky = files_by_stem(folder / "sky", [".png"])
        labelled = [frame for frame in latest if frame.files.stem in depth]
        if not labelled:
            raise InputError(
                f"{folder}: give these depth labels right after the folder they are for"
            )
        for frame in labelled:
            if frame.calibration is None:
                raise InputError(f"{frame.files.image}: has no calibration file, which depth needs")
            frame.derived_depth, frame.derived_sky = (
                depth[frame.files.stem],
                sky.get(frame.files.stem),
            )
    return frames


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


def tuning_frames(frames: Sequence[TrainingFrame], wanted: int) -> list[TrainingFrame]:
    """Up to `wanted` frames in whole drives, smallest first, to keep out of training.

    Only drives that mostly show the commonest class are taken: the rare ones cannot be spared.
    """
    drives_in = functools.cache(read_drives)
    members: dict[str, list[TrainingFrame]] = defaultdict(list)
    names: dict[str, Counter[str]] = defaultdict(Counter)
    for frame in frames:
        if frame.labels and (
            drive := drives_in(frame.files.image.absolute().parent.parent).get(frame.files.stem)
        ):
            members[drive].append(frame)
            names[drive].update(name for name in frame.labels.names if name != DONT_CARE)
    overall = sum(names.values(), Counter[str]())
    commonest = max(overall, key=overall.__getitem__, default="")
    chosen: list[TrainingFrame] = []
    for drive in sorted(members, key=lambda drive: (len(members[drive]), drive)):
        fits = len(chosen) + len(members[drive]) <= min(wanted, len(frames) // 10)
        if fits and names[drive][commonest] > 0.6 * names[drive].total():
            chosen += members[drive]
    return chosen
