"""COCO's JSON: one file of 2D boxes, with its images beside it or in `images/`."""

import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError, entry_fault
from darcnn_ros.io.files import files_by_stem, list_files, read_json, read_text
from darcnn_ros.scene.labels import DONT_CARE, labels_2d

_LISTS = ("images", "annotations", "categories")


def find_coco(path: Path) -> Path | None:
    """`path` if it is a JSON file, or the one in that folder."""
    if path.is_file() and path.suffix.lower() == ".json":
        return path
    files = list_files(path, [".json"])
    if len(files) > 1:
        raise InputError(f"{path}: holds {len(files)} JSON files; give the one that is meant")
    return files[0] if files else None


def _line(text: str, key: str, index: int) -> int:
    """Where entry `index` of the top-level list `key` begins."""
    decoder = json.JSONDecoder()
    gap = re.compile(r"[\s,:]*")

    def past(at: int) -> int:
        return next(gap.finditer(text, at)).end()

    at = past(text.index("{") + 1)
    name = None
    while name != key:
        at = past(decoder.raw_decode(text, at)[1]) if name is not None else at
        name, end = decoder.raw_decode(text, at)
        at = past(end)
    at = past(at + 1)
    for _ in range(index):
        at = past(decoder.raw_decode(text, at)[1])
    return text.count("\n", 0, at) + 1


def _box(bbox: Any) -> list[float]:
    """COCO counts from the picture's corner; we count from the first pixel's centre."""
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    x, y, width, height = map(float, bbox)
    if not (math.isfinite(x + y + width + height) and min(width, height) >= 0):
        raise ValueError(f"bbox {bbox} has no size that a box can have")
    return [x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5]


def _image_path(folder: Path, name: str) -> Path:
    relative = Path(name.replace("\\", "/"))
    places = (folder / relative, folder / "images" / relative, folder / "images" / relative.name)
    if found := next((place for place in places if place.is_file()), None):
        return found
    raise ValueError(f"{name} is neither beside this file nor in images/")


def read_coco(path: Path) -> Layout:
    """A crowd is neither object nor background. An image with no annotation is background.

    KITTI's `calib` and `depth_2` folders, beside the JSON file, give it metres.
    """
    content = read_json(path)
    if not isinstance(content, dict) or not all(isinstance(content.get(k), list) for k in _LISTS):
        raise InputError(f"{path}: not COCO's JSON, which lists {', '.join(_LISTS)}")

    @contextmanager
    def reading(key: str, index: int) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            place = f"{path}:{_line(read_text(path), key, index)}: {key}[{index}]"
            raise InputError(f"{place}: {entry_fault(error)}") from error

    names = {}
    images = {}
    objects = defaultdict(list)
    for index, entry in enumerate(content["categories"]):
        with reading("categories", index):
            names[entry["id"]] = entry["name"].strip()
    for index, entry in enumerate(content["images"]):
        with reading("images", index):
            if entry["id"] in images:
                raise ValueError(f"another image has the id {entry['id']}")
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
            images[entry["id"]] = (_image_path(path.parent, entry["file_name"]), size)
    for index, entry in enumerate(content["annotations"]):
        with reading("annotations", index):
            for key, known in (("image_id", images), ("category_id", names)):
                if entry[key] not in known:
                    raise ValueError(f"its {key} {entry[key]!r} is not listed")
            name = DONT_CARE if entry.get("iscrowd") else names[entry["category_id"]]
            objects[entry["image_id"]].append((name, _box(entry["bbox"])))

    calibrations = files_by_stem(path.parent / "calib", [".txt"])
    depths = files_by_stem(path.parent / "depth_2", [".png"])
    frames = []
    for key, (image, size) in images.items():
        spelled = [name for name, _ in objects[key]]
        boxes = [box for _, box in objects[key]]
        files = FrameFiles(
            image.stem,
            image,
            calibrations.get(image.stem),
            depth=depths.get(image.stem),
            labels=path,
            label_reader=functools.partial(labels_2d, spelled, np.array(boxes)),
            spellings=tuple(spelled),
            labelled_size=size,
        )
        frames.append(files)
    return Layout(frames, is_sequence=False)
