"""The Washington RGB-D Object data set, cropped: `<category>/<object>/<name>_crop.png`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import list_files, list_folders, read_bytes
from darcnn_training.network.layers import IMAGENET_MEAN, IMAGENET_STD

EVERY = 5  # Frames. They count from 1, and the set's own evaluation takes 1, 6, 11 and so on.
FOCAL = 570.3  # Of its Kinect, in pixels.
_NAME = re.compile(r"(.*_(\d+))_crop\.png", re.IGNORECASE)


class Sample(NamedTuple):
    image: Path
    depth: Path
    label: int


def _samples(folder: Path, label: int) -> list[Sample]:
    """A few of the set's frames have no depth."""
    files = {path.name.lower(): path for path in list_files(folder, [".png"])}
    return [
        Sample(path, depth, label)
        for name, path in files.items()
        if (match := _NAME.fullmatch(name))
        and int(match[2]) % EVERY == 1
        and (depth := files.get(f"{match[1]}_depthcrop.png"))
    ]


def read_splits(root: Path, seed: int) -> tuple[list[str], dict[str, list[Sample]]]:
    """The categories, and train, val and test. Those two get one whole object of each category."""
    categories = list_folders(root)
    rng = np.random.default_rng(seed)
    if not categories:
        raise InputError(f"{root}: no folders of categories here, such as apple/apple_1")
    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
    for label, category in enumerate(categories):
        objects = list(filter(None, (_samples(f, label) for f in list_folders(category))))
        if len(objects) < 3:
            raise InputError(
                f"{category}: has {len(objects)} objects with _crop.png and _depthcrop.png files; "
                "training, validation and test need one each"
            )
        for place, index in enumerate(rng.permutation(len(objects))):
            splits[("val", "test", "train")[min(place, 2)]] += objects[index]
    return [category.name for category in categories], splits


def fill_holes(depth: Array) -> Array:
    """Each 0 takes the mean of the known values in the 5 x 5 around it, until none is left."""
    depth = depth.astype(np.float32)
    while depth.any() and not depth.all():
        total, count = (
            cv2.boxFilter(values, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT)
            for values in (depth, (depth > 0).astype(np.float32))
        )
        np.divide(total, count, out=depth, where=(depth == 0) & (count > 0.5))
    return depth


def surface_normals(depth: Array) -> Array:
    """(H, W, 3) unit vectors of a filled map, for a crop near the optical axis. z is towards us."""
    down, across = np.gradient(cv2.blur(depth, (3, 3)))
    normals = np.dstack([across, down, depth.clip(min=1) / FOCAL])
    return normals / np.linalg.norm(normals, axis=2, keepdims=True)


def _read(path: Path, flags: int) -> Array:
    """Crops may be smaller than `read_image` allows."""
    data = np.frombuffer(read_bytes(path), np.uint8)
    if not data.size or (image := cv2.imdecode(data, flags)) is None:
        raise InputError(f"{path}: not an image, or a damaged one")
    return image


def load_view(sample: Sample, view: str, side: int) -> Tensor:
    """(3, side, side) of about unit size: the longer side fitted, and the other padded with 0."""
    if view == "rgb":
        values = ((_read(sample.image, cv2.IMREAD_COLOR) - IMAGENET_MEAN) / IMAGENET_STD)[..., ::-1]
    else:
        depth = fill_holes(_read(sample.depth, cv2.IMREAD_ANYDEPTH))  # Millimetres.
        relief = ((depth - np.median(depth)) / 100).clip(-3, 3)
        values = surface_normals(depth) if view == "normals" else np.dstack([relief] * 3)
    height, width = (max(1, round(n * side / max(values.shape[:2]))) for n in values.shape[:2])
    top = (side - height) // 2
    left = (side - width) // 2
    square = torch.zeros(3, side, side)
    fitted = torch.from_numpy(cv2.resize(values.astype(np.float32), (width, height)))
    square[:, top : top + height, left : left + width] = fitted.permute(2, 0, 1)
    return square


class Views(Dataset[tuple[list[Tensor], int]]):
    def __init__(self, samples: Sequence[Sample], views: Sequence[str], side: int) -> None:
        self._samples = samples
        self._views = views
        self._side = side

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[list[Tensor], int]:
        sample = self._samples[index]
        return [load_view(sample, view, self._side) for view in self._views], sample.label
