"""What labelling tools export, in COCO's layout or YOLO's, with their own splits."""

import re
from collections.abc import Collection
from pathlib import Path

from darcnn_ros.datasets.coco import coco_files, read_coco
from darcnn_ros.datasets.layout import Layout
from darcnn_ros.datasets.yolo import SPLITS, find_yolo, read_yolo, yolo_splits
from darcnn_ros.errors import InputError


def _choose(path: Path, splits: Collection[str], wanted: str | None, usual: str) -> str:
    """An export with one split is that, unless another is asked for."""
    name = SPLITS.get(wanted.lower(), wanted) if wanted else usual
    if name in splits:
        return name
    if not wanted and len(splits) == 1:
        return next(iter(splits))
    raise InputError(f"{path}: has no {name} split; it has {', '.join(splits) or 'none'}")


def _coco_splits(path: Path, files: list[Path]) -> dict[str, Path]:
    """By a word of each file's name or its folder's: `instances_val2017`, `valid/…`."""
    splits = {}
    for file in files:
        words = re.findall("[a-z]+", f"{file.stem} {file.parent.name}".lower())
        name = next((SPLITS[word] for word in words if word in SPLITS), "all")
        if name in splits:
            raise InputError(f"{path}: holds {len(files)} JSON files; give the one that is meant")
        splits[name] = file
    return splits


def find_export(path: Path, split: Path | None, usual: str) -> Layout | None:
    """One split's frames; None if `path` is no export.

    `split` is a split's name, or a file that picks stems of the `usual` one.
    """
    listed = split if split and split.is_file() else None
    wanted = str(split) if split and not listed else None
    if yolo := find_yolo(path):
        layout = read_yolo(yolo, _choose(yolo, yolo_splits(yolo), wanted, usual))
    elif files := coco_files(path):
        splits = _coco_splits(path, files)
        layout = read_coco(splits[_choose(path, splits, wanted, usual)])
    else:
        return None
    return Layout(layout.choose(listed), is_sequence=False) if listed else layout
