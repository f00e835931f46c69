"""Cityscapes: `leftImg8bit/<split>/<city>`, the polygons in `gtFine`, and the files in `camera`."""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError, entry_fault
from darcnn_ros.io.files import files_by_stem, list_folders, read_json
from darcnn_ros.io.images import IMAGE_SUFFIXES, check_size
from darcnn_ros.scene.labels import DONT_CARE, Labels, labels_2d

IMAGES = "leftImg8bit"
LABELS = "gtFine"
CAMERAS = "camera"
THINGS = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
UNSCORED = {"caravan", "trailer", *(f"{name}group" for name in THINGS)}
GROUND = ("road", "sidewalk", "parking", "rail track", "ground", "terrain")
SKY = "sky"
OWN_VEHICLE = "ego vehicle"
NOT_SCENE = ("unlabeled", "rectification border", "out of roi")
LEAST_PIXELS = 100  # That an instance must show, in the benchmark's own evaluator.


class Outlines(NamedTuple):
    """A frame's polygons. Each hides those that come before it."""

    names: list[str]
    polygons: list[Array]  # (K, 2) whole pixels
    owner: Array  # (H, W): the number of the polygon that shows, or -1

    def mask(self, names: Collection[str]) -> Array:
        """(H, W) bool: where polygons with these names show."""
        return np.array([*(name in names for name in self.names), False])[self.owner]

    def visible(self, number: int) -> tuple[Array, Array]:
        """The rows and columns at which a polygon shows."""
        polygon = self.polygons[number]
        left, top = polygon.min(axis=0).clip(min=0)
        right, bottom = (polygon.max(axis=0) + 1).clip(min=0)
        rows, columns = np.nonzero(self.owner[top:bottom, left:right] == number)
        return rows + top, columns + left


def read_outlines(path: Path) -> Outlines:
    content = read_json(path)
    try:
        width, height = int(content["imgWidth"]), int(content["imgHeight"])
        check_size(width, height)
        entries = [
            entry
            for entry in content["objects"]
            if len(entry["polygon"]) > 1 and not entry.get("deleted")
        ]
        names = [entry["label"].lower() for entry in entries]
        polygons = [np.rint(entry["polygon"]).astype(np.int32).reshape(-1, 2) for entry in entries]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not Cityscapes' polygons: {entry_fault(error)}") from error

    canvas = Image.new("I", (width, height), -1)  # Pillow's edges are the benchmark's.
    for number, (name, polygon) in enumerate(zip(names, polygons, strict=True)):
        if name != "license plate":  # It is part of its car.
            ImageDraw.Draw(canvas).polygon(polygon.ravel().tolist(), fill=number)
    return Outlines(names, polygons, np.asarray(canvas))


def read_boxes(path: Path) -> Labels:
    """The box of what shows of each instance."""
    outlines = read_outlines(path)
    names = []
    boxes = []
    for number, name in enumerate(outlines.names):
        if name in THINGS or name in UNSCORED:
            rows, columns = outlines.visible(number)
            if len(rows):
                names.append(name if name in THINGS and len(rows) >= LEAST_PIXELS else DONT_CARE)
                boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return labels_2d(names, np.array(boxes) - 0.5)


def find(root: Path) -> Layout | None:
    if not (root / IMAGES).is_dir():
        return None
    frames = []
    splits = dict[str, list[str]]()
    for split in list_folders(root / IMAGES):
        for city in list_folders(split):
            polygons = files_by_stem(root / LABELS / split.name / city.name, [".json"])
            cameras = files_by_stem(root / CAMERAS / split.name / city.name, [".json"])
            for name, image in files_by_stem(city, IMAGE_SUFFIXES).items():
                stem = name.removesuffix(f"_{IMAGES}")
                # The test set's files name no objects.
                path = None if split.name == "test" else polygons.get(f"{stem}_{LABELS}_polygons")
                files = FrameFiles(
                    stem,
                    image,
                    cameras.get(f"{stem}_{CAMERAS}"),
                    labels=path,
                    label_reader=functools.partial(read_boxes, path) if path else None,
                    outlines=path,
                )
                frames.append(files)
                splits.setdefault(split.name, []).append(stem)
    return Layout(frames, is_sequence=False, splits=splits)
