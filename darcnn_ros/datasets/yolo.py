"""YOLO's layout: `data.yaml`, and beside each folder of images one of labels, a file an image."""

import functools
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import list_files, list_folders, read_lines, read_yaml
from darcnn_ros.io.images import IMAGE_SUFFIXES, image_size
from darcnn_ros.scene.labels import Labels, labels_2d

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
SLACK = 0.05  # By which a coordinate may pass the picture's edge.


def find_yolo(path: Path) -> Path | None:
    """`path` if it is a YOLO export's YAML file, or the one in that folder."""
    suffixes = (".yaml", ".yml")
    if path.is_file():
        return path if path.suffix.lower() in suffixes else None
    files = sorted(list_files(path, suffixes), key=lambda file: file.stem.lower() != "data")
    return next((file for file in files if "names" in read_yaml(file)), None)


def _names(path: Path, stated: Any) -> dict[int, str]:
    try:
        pairs = stated.items() if isinstance(stated, Mapping) else enumerate(list[Any]() + stated)
        return {int(number): str(name).strip() for number, name in pairs if name is not None}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: names must list the classes, or number them") from error


def _locate(folder: Path, stated: str) -> Path | None:
    """By its longest ending that exists there: it was often written on another machine."""
    parts = [part for part in stated.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    endings = (folder.joinpath(*parts[start:]) for start in range(len(parts) or 1))
    return next((place for place in (*endings, folder / stated) if place.exists()), None)


def _images_under(folder: Path) -> list[Path]:
    inner = (_images_under(part) for part in list_folders(folder) if part.name != "labels")
    return [*list_files(folder, IMAGE_SUFFIXES), *(image for images in inner for image in images)]


def _images(path: Path, root: str, entry: str) -> list[Path]:
    """Of one folder, or of one file that lists them."""
    folders = filter(None, (path.parent, _locate(path.parent, root) if root else None))
    place = next(filter(None, (_locate(folder, entry) for folder in folders)), None)
    if place is None:
        raise InputError(f"{path}: {entry} is nowhere in its folder")
    if place.is_dir():
        return _images_under(place)
    images = []
    for number, line in read_lines(place):
        if not (image := _locate(place.parent, line) or _locate(path.parent, line)):
            raise InputError(f"{place}:{number}: {line} is nowhere in its folder")
        images.append(image)
    return images


def _label_file(image: Path) -> Path:
    parts = list(image.with_suffix(".txt").parts)
    named = [index for index, part in enumerate(parts[:-1]) if part.lower() == "images"]
    if named and not image.with_suffix(".txt").is_file():
        parts[named[-1]] = "labels"
    return Path(*parts)


def _read_rows(path: Path, names: Mapping[int, str]) -> tuple[list[str], list[list[float]]]:
    """Classes, and boxes as shares of the picture. A picture with no file has no objects."""
    spelled, boxes = [], []
    for number, line in read_lines(path) if path.is_file() else ():
        try:
            index, *values = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from error
        if index not in names:
            raise InputError(f"{path}:{number}: the class {index:g} is not among the names")
        if len(values) in (4, 5):  # The fifth is a score.
            x, y, width, height = values[:4]
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) < 6 or len(values) % 2:
            raise InputError(f"{path}:{number}: neither a box (x, y, width, height) nor a polygon")
        points = np.reshape(values, (-1, 2))
        if not (np.abs(points.mean(axis=0) - 0.5) <= 0.5 + SLACK).all():
            raise InputError(f"{path}:{number}: YOLO's coordinates run from 0 to 1")
        spelled.append(names[int(index)])
        boxes.append([*points.min(axis=0), *points.max(axis=0)])
    return spelled, boxes


def _in_pixels(image: Path, names: list[str], boxes: list[list[float]]) -> Labels:
    size = image_size(image) if boxes else (0, 0)
    return labels_2d(names, np.reshape(boxes, (-1, 4)).clip(0, 1) * np.tile(size, 2) - 0.5)


def yolo_splits(path: Path) -> dict[str, list[str]]:
    """Where each split's images are said to be."""
    stated = {SPLITS.get(str(key).lower()): value for key, value in read_yaml(path).items()}
    return {
        name: list(map(str, value if isinstance(value, list) else [value]))
        for name, value in stated.items()
        if name and value
    }


def read_yolo(path: Path, split: str) -> Layout:
    stated = read_yaml(path)
    names = _names(path, stated.get("names"))
    root = str(stated.get("path") or "")
    images = [image for entry in yolo_splits(path)[split] for image in _images(path, root, entry)]
    if not any(_label_file(image).is_file() for image in images):
        raise InputError(f"{path}: its {split} split has no images with a file in labels/")
    uses = Counter(image.stem for image in images)
    frames = []
    for image in dict.fromkeys(images):
        spelled, boxes = _read_rows(_label_file(image), names)
        files = FrameFiles(
            image.stem if uses[image.stem] == 1 else f"{image.parent.name}-{image.name}",
            image,
            labels=_label_file(image),
            label_reader=functools.partial(_in_pixels, image, spelled, boxes),
            spellings=tuple(spelled),
        )
        frames.append(files)
    return Layout(frames, is_sequence=False)
