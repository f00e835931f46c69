"""COCO's JSON: one file of 2D boxes, and its images wherever the labelling tool put them."""

import functools
import json
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from darcnn_ros.datasets.layout import FrameFiles, Layout, check_boxes
from darcnn_ros.errors import InputError, entry_fault
from darcnn_ros.io.files import files_by_stem, list_files, list_folders, read_json, read_text
from darcnn_ros.scene.labels import DONT_CARE, labels_2d

log = logging.getLogger("darcnn")
_LISTS = ("images", "annotations", "categories")
_ANNOTATIONS = "annotations"  # The folder in which CVAT, and COCO itself, keep the JSON.
_CROWD_FLAGS = {"0": False, "false": False, "none": False, "": False, "1": True, "true": True}


class _Annotation(NamedTuple):
    name: str
    box: list[float]
    is_crowd: bool


def coco_files(path: Path) -> list[Path]:
    """`path` if it is a JSON file; else those in its `annotations`, in it, or in its subsets."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    inner = list_folders(path)
    beside_images = [file for part in inner for file in list_files(part, [".json"])]
    places = (
        [file for file in beside_images if file.parent.name.lower() == _ANNOTATIONS],
        list_files(path, [".json"]),
        [file for file in beside_images if file.name.lower().endswith(".coco.json")],  # Roboflow's.
    )
    files = next(filter(None, places), [])
    return [file for file in files if file.name.lower().startswith("instances")] or files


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


def _is_crowd(flag: Any) -> bool:
    text = str(flag).strip().lower().removesuffix(".0")
    if text not in _CROWD_FLAGS:
        raise ValueError(f"iscrowd must be 0 or 1, not {flag!r}")
    return _CROWD_FLAGS[text]


def _root(path: Path) -> Path:
    folder = path.parent if path.parent.name else path.parent.resolve()
    return folder.parent if folder.name.lower() == _ANNOTATIONS else path.parent


def _image_folders(path: Path) -> list[Path]:
    """Where the images may lie. `instances_train2017.json` has those in `train2017` first."""
    root = _root(path)
    subsets = [*list_folders(root / "images"), *list_folders(root)]
    named = [folder for folder in subsets if path.stem.lower().endswith(folder.name.lower())]
    return [*named, path.parent, root, root / "images", *subsets]


def _image_path(folders: Sequence[Path], name: str) -> Path:
    relative = Path(name.replace("\\", "/"))
    places = (folder / part for part in (relative, relative.name) for folder in folders)
    if found := next((place for place in places if place.is_file()), None):
        return found
    raise ValueError(f"{name} is neither beside this file nor in images/ or a subset's folder")


def _masked_classes(path: Path, annotations: Sequence[_Annotation]) -> set[str]:
    """Those that are mostly crowds. CVAT calls every mask that, though each is one object."""
    counts = Counter(annotation.name for annotation in annotations)
    crowds = Counter(annotation.name for annotation in annotations if annotation.is_crowd)
    masked = {name for name, count in crowds.items() if 2 * count > counts[name]}
    for name in sorted(masked):
        log.warning(
            "%s: %d of %d %s are marked iscrowd, as masks often are; each is taken as one object",
            *(path, crowds[name], counts[name], name),
        )
    return masked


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

    folders = _image_folders(path)
    names: dict[Any, str] = {}
    images = {}
    objects = defaultdict(list)
    for index, entry in enumerate(content["categories"]):
        with reading("categories", index):
            name = entry["name"].strip()
            if names.setdefault(entry["id"], name) != name:
                raise ValueError(
                    f"{name} has the id {entry['id']}, and so has {names[entry['id']]}"
                )
    for index, entry in enumerate(content["images"]):
        with reading("images", index):
            if entry["id"] in images:
                raise ValueError(f"another image has the id {entry['id']}")
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
            images[entry["id"]] = (_image_path(folders, entry["file_name"]), size)
    for index, entry in enumerate(content["annotations"]):
        with reading("annotations", index):
            for key, known in (("image_id", images), ("category_id", names)):
                if entry[key] not in known:
                    raise ValueError(f"its {key} {entry[key]!r} is not listed")
            is_crowd = _is_crowd(entry.get("iscrowd"))
            annotation = _Annotation(names[entry["category_id"]], _box(entry["bbox"]), is_crowd)
            objects[entry["image_id"]].append(annotation)

    masked = _masked_classes(path, [each for listed in objects.values() for each in listed])
    calibrations = files_by_stem(_root(path) / "calib", [".txt"])
    depths = files_by_stem(_root(path) / "depth_2", [".png"])
    frames = []
    for key, (image, size) in images.items():
        spelled = [
            DONT_CARE if is_crowd and name not in masked else name
            for name, _, is_crowd in objects[key]
        ]
        boxes = [annotation.box for annotation in objects[key]]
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
    check_boxes(frames)
    return Layout(frames, is_sequence=False)
