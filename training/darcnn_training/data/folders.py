"""The frames that `--data` folders hold, and which of them may be trained on."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from darcnn_ros.datasets import find_dataset
from darcnn_ros.datasets.exports import find_export
from darcnn_ros.datasets.kitti.layout import (
    find_layout,
    is_validation_drive,
    read_drives,
    require_layout,
)
from darcnn_ros.datasets.layout import FrameFiles, Layout, check_boxes, read_split
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import files_by_stem, list_files, list_folders
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.recipes.schema import Recipe

log = logging.getLogger("darcnn")


def _split_frames(folder: Path, layout: Layout, split: str) -> list[FrameFiles]:
    """The frames that the split lists; all of them in a folder that it does not apply to."""
    is_file = split.lower().endswith(".txt")
    file_applies = is_file and any(frame.labels for frame in layout.frames)
    if layout.splits:
        name = split if file_applies or split in layout.splits else "train"
        if not file_applies and name not in layout.splits:
            raise InputError(f"{folder}: holds only {', '.join(layout.splits)} frames, not {name}")
        return layout.choose(Path(name))
    root = layout.frames[0].image.parents[1]
    lists = next((f for f in (root / "ImageSets", root.parent / "ImageSets") if f.is_dir()), None)
    if file_applies:
        split_file = Path(split)
    elif lists:
        split_file = lists / ("train.txt" if is_file else f"{split}.txt")
    else:
        log.info("%s: no ImageSets folder, so all %d frames are used", folder, len(layout.frames))
        return layout.frames
    frames = layout.choose(split_file)
    if lists and (validation := lists / "val.txt").is_file():
        drives = read_drives(root)
        stems = [frame.stem for frame in frames]
        train, val = ({drives.get(s, s) for s in part} for part in (stems, read_split(validation)))
        if shared := sorted(train & val):
            log.warning(
                "%s shares %s with val.txt: scores on it will flatter",
                split_file,
                ", ".join(shared[:5]),
            )
    return frames


def _without_validation_drives(frames: list[TrainingFrame]) -> list[TrainingFrame]:
    """KITTI's depth benchmark trains on drives that its object benchmark's splits validate on."""
    labelled = defaultdict(set)
    for frame in frames if any(frame.files.drive for frame in frames) else ():
        if frame.labels:
            labelled[frame.files.image.parents[1]].add(frame.files.stem)
    held_out: set[str] = set()
    for root, stems in labelled.items():
        if not (drives := read_drives(root)):
            log.warning(
                "%s: without the devkit's mapping folder, the depth frames may show its "
                "validation scenes",
                root,
            )
        held_out |= set(drives.values()) - {drives.get(stem, "") for stem in stems}
    kept = [frame for frame in frames if frame.files.drive not in held_out]
    if len(kept) < len(frames):
        log.info("%d depth frames are left out: validation drives", len(frames) - len(kept))
    return kept


def _listed_frames(source: Source, split: str) -> list[FrameFiles] | None:
    """None if the folder holds derived labels instead."""
    folder = source.path
    if layout := find_dataset(folder) or find_layout(folder):
        if split == "train" and is_validation_drive(layout.name):
            raise InputError(
                f"{folder}: is one of KITTI's validation drives, and would flatter every score "
                "there; data.split=trainval takes it all the same"
            )
        frames = _split_frames(folder, layout if layout.frames else require_layout(folder), split)
        check_boxes(frames)
        return frames
    own_split = None if split == "train" or split.lower().endswith(".txt") else Path(split)
    if export := find_export(folder, own_split, "train"):
        return export.frames
    if any(list_files(place / "depth", [".png"]) for place in (folder, *list_folders(folder))):
        return None
    return require_layout(folder).frames


def add_derived(folder: Path, frames: Sequence[TrainingFrame]) -> int:
    """Give frames the labels that `densify` or `teach` wrote. Returns how many had any."""
    depth, sky, surfaces = (
        files_by_stem(folder / name, [".png"]) for name in ("depth", "sky", "surfaces")
    )
    labelled = [frame for frame in frames if frame.files.stem in depth]
    for frame in labelled:
        stem = frame.files.stem
        if frame.calibration is None and stem not in sky:  # The teacher's need no focal length.
            raise InputError(f"{frame.files.image}: has no calibration file, which depth needs")
        frame.derived_depth = depth[stem]
        frame.derived_sky = sky.get(stem)
        frame.derived_surfaces = surfaces.get(stem)
    return len(labelled)


def read_frames(folders: Sequence[Path], split: str = "train") -> list[TrainingFrame]:
    """KITTI, COCO, YOLO or a data set, each as `DIR` or `NAME=DIR`.

    An output of `densify` or `teach` labels the folder before it, and with its subfolders the
    sources of their names.
    """
    frames: list[TrainingFrame] = []
    latest: list[TrainingFrame] = []
    for source in map(Source.parse, folders):
        if (listed := _listed_frames(source, split)) is not None:
            latest = [TrainingFrame(files, source) for files in listed]
            frames += latest
            continue
        count = add_derived(source.path, latest)
        for part in list_folders(source.path):
            count += add_derived(
                part, [frame for frame in frames if frame.source.name == part.name]
            )
        if not count:
            raise InputError(
                f"{source.path}: give these depth labels right after the folder they are for"
            )
    return _without_validation_drives(frames)


def suited_frames(folders: Sequence[Path], recipe: Recipe) -> list[TrainingFrame]:
    """Those of the recipe's split, with their labels in its classes."""
    for source in map(Source.parse, folders):
        source.recipe(recipe.data)  # A misspelt name is told before minutes of reading.
    frames = read_frames(folders, recipe.data.split)
    for frame in frames:
        frame.suit(recipe)
    return frames
