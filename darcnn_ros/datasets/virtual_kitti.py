"""Virtual KITTI 1.3.1: its `rgb`, `depthgt` and `motgt` downloads, side by side."""

import functools
import hashlib
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from darcnn_ros.datasets.kitti.labels import table_labels
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError, entry_fault
from darcnn_ros.io.files import files_by_stem, list_folders, read_lines
from darcnn_ros.io.images import IMAGE_SUFFIXES
from darcnn_ros.scene.labels import Labels

PREFIX = "vkitti_1.3.1_"
CAMERA_MATRIX = Path(__file__).with_suffix(".txt")  # The same in every frame.
STEPS_PER_METRE = 100
TRAINING_SHARE = 5000 / 21260  # The fusion paper's.
# In the order of KITTI's labels. Here `truncated` is a grade, and `truncr` the share.
_COLUMNS = "truncr occluded alpha l t r b h3d w3d l3d x3d y3d z3d ry"


def read_tracks(path: Path) -> dict[int, Labels]:
    """By frame. One with no row in the file has no objects."""
    (_, header), *lines = read_lines(path) or [(0, "")]
    keys = header.lower().split()
    names = defaultdict(list)
    rows = defaultdict(list)
    if missing := [key for key in ("frame", "label", *_COLUMNS.split()) if key not in keys]:
        raise InputError(f"{path}: its first line names no column {missing[0]}")
    for number, line in lines:
        entry = dict(zip(keys, line.split(), strict=False))
        try:
            row = np.asarray_chkfinite([entry[key] for key in _COLUMNS.split()], dtype=float)
            names[int(entry["frame"])].append(entry["label"])
        except (KeyError, ValueError) as error:
            raise InputError(f"{path}:{number}: {entry_fault(error)}") from error
        rows[int(entry["frame"])].append([*row, math.nan])
    return {frame: table_labels(names[frame], rows[frame]) for frame in rows}


def _split(stem: str) -> str:
    """A fixed draw of single frames, as in the fusion paper. The rest is halved."""
    draw = int.from_bytes(hashlib.sha256(stem.encode()).digest()[:4], "big") / 2**32
    return (
        "train" if draw < TRAINING_SHARE else "val" if draw < (1 + TRAINING_SHARE) / 2 else "test"
    )


def find(root: Path) -> Layout | None:
    if not (root / f"{PREFIX}rgb").is_dir():
        return None
    tracks = files_by_stem(root / f"{PREFIX}motgt", [".txt"])
    read = functools.cache(read_tracks)

    def labels_of(path: Path, frame: int) -> Labels:
        return read(path).get(frame) or table_labels([], [])

    frames = []
    splits = dict[str, list[str]]()
    for world in list_folders(root / f"{PREFIX}rgb"):
        for variation in list_folders(world):
            video = f"{world.name}_{variation.name}"
            depths = files_by_stem(
                root / f"{PREFIX}depthgt" / world.name / variation.name, [".png"]
            )
            for number, image in files_by_stem(variation, IMAGE_SUFFIXES).items():
                stem = f"{video}_{number}"
                path = tracks.get(video) if number.isdecimal() else None
                frames.append(
                    FrameFiles(
                        stem,
                        image,
                        CAMERA_MATRIX,
                        depth=depths.get(number),
                        depth_steps=STEPS_PER_METRE,
                        labels=path,
                        label_reader=functools.partial(labels_of, path, int(number))
                        if path
                        else None,
                    )
                )
                splits.setdefault(_split(stem), []).append(stem)
    return Layout(frames, is_sequence=False, splits=splits)
