"""KITTI's depth-prediction benchmark: annotated depth for raw drives, and its selections."""

import logging
from dataclasses import replace
from pathlib import Path

from darcnn_ros.datasets.kitti.layout import find_layout
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import files_by_stem, list_folders
from darcnn_ros.io.images import IMAGE_SUFFIXES

ANNOTATED = "proj_depth/groundtruth/image_02"


def _raw_drive(root: Path, annotated: Path) -> Layout | None:
    """Its images come with the raw data: merged in, or by day in, under or beside the root."""
    in_its_day = Path(annotated.name[: len("2011_09_26")], annotated.name)
    around = (root, *list_folders(root), root.parent)
    return next(
        filter(None, map(find_layout, (annotated, *(f / in_its_day for f in around)))), None
    )


def find(root: Path) -> Layout | None:
    drives = [
        (split, drive)
        for split in ("train", "val")
        for drive in list_folders(root / split)
        if (drive / ANNOTATED).is_dir()
    ]
    if not drives:
        return None
    frames = []
    splits = dict[str, list[str]]()
    lacking = []
    for split, drive in drives:
        if (raw := _raw_drive(root, drive)) is None:
            lacking.append(drive.name)
            continue
        depths = files_by_stem(drive / ANNOTATED, [".png"])
        for frame in raw.frames:
            if depth := depths.get(frame.stem):
                stem = f"{drive.name}_{frame.stem}"
                frames.append(replace(frame, stem=stem, depth=depth, drive=drive.name))
                splits.setdefault(split, []).append(stem)
    if not frames:
        raise InputError(
            f"{root}: has depth but no images; put or link the raw data's days, "
            f"such as {drives[0][1].name[:10]}, in this folder"
        )
    if lacking:
        logging.getLogger("darcnn").warning(
            "%s: %d drives are left out for want of raw images, the first %s",
            *(root, len(lacking), lacking[0]),
        )
    return Layout(frames, is_sequence=False, splits=splits)


def find_selection(root: Path) -> Layout | None:
    """`val_selection_cropped` or `test_depth_prediction_anonymous`."""
    matrices = files_by_stem(root / "intrinsics", [".txt"])
    images = files_by_stem(root / "image", IMAGE_SUFFIXES) if matrices else {}
    depths = files_by_stem(root / "groundtruth_depth", [".png"])
    frames = [
        FrameFiles(
            stem,
            image,
            matrices.get(stem),
            depth=depths.get(stem.replace("_sync_image_", "_sync_groundtruth_depth_")),
        )
        for stem, image in images.items()
    ]
    name = "val" if depths else "test"
    return Layout(frames, is_sequence=False, splits={name: list(images)}) if frames else None
