"""Image files: one, a folder of them, or any of KITTI's layouts."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets import find_dataset
from darcnn_ros.datasets.exports import find_export
from darcnn_ros.datasets.kitti.layout import find_layout, read_timestamps
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import list_files
from darcnn_ros.io.images import IMAGE_SUFFIXES, read_image
from darcnn_ros.scene.mounting import Mounting
from darcnn_ros.sources.frame import USUAL_RATE, Cameras, Frame, Source, SourceOptions


def _plain_folder(folder: Path) -> Layout:
    images = list_files(folder, IMAGE_SUFFIXES)
    uses = Counter(image.stem for image in images)
    # a.png and a.jpg must not share their results' names.
    return Layout(
        [
            FrameFiles(image.stem if uses[image.stem] == 1 else image.name, image)
            for image in images
        ],
        False,
    )


def _one_image(path: Path) -> Layout:
    around = find_layout(Path(os.path.abspath(path)).parent)
    frames = [frame for frame in around.frames if frame.image.samefile(path)] if around else []
    return Layout(frames or [FrameFiles(path.stem, path)], False)


def frame_stamps(layout: Layout) -> list[int]:
    """Nanoseconds. A raw drive's file has a line for every frame number, present or not."""
    if layout.timestamps is None:
        return [round((1 + index / USUAL_RATE) * 1e9) for index in range(len(layout.frames))]
    stamps = read_timestamps(layout.timestamps)
    if len(stamps) == len(layout.frames):
        return stamps
    try:
        return [stamps[int(frame.stem)] for frame in layout.frames]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"{layout.timestamps}: has {len(stamps)} times for {len(layout.frames)} images"
        ) from error


def _whereabouts(layout: Layout) -> tuple[Array | None, dict[str, Array]]:
    """Of a drive's camera: the (4, 4) to base_link, and its poses by stem."""
    from darcnn_ros.datasets.kitti import poses  # Slow to import, and only drives need it.

    if not (path := layout.frames[0].calibration):
        return None, {}
    try:
        to_base = poses.camera_to_base(Calibration(path))
        return to_base, {stem: pose @ to_base for stem, pose in poses.read_poses(layout).items()}
    except InputError as error:
        logging.getLogger("darcnn").info("%s; tracking without the car's own motion", error)
        return None, {}


def open_images(path: Path, options: SourceOptions, stems: Collection[str] | None = None) -> Source:
    layout = find_layout(path) or find_dataset(path)
    split = options.split
    is_plain = path.suffix.lower() in IMAGE_SUFFIXES or list_files(path, IMAGE_SUFFIXES)
    if not (layout or is_plain) and (layout := find_export(path, split, "val")):
        split = None
    layout = layout or (_plain_folder(path) if path.is_dir() else _one_image(path))
    if not layout.frames:
        raise InputError(f"{path}: no images here, and neither a KITTI drive or sequence nor a bag")
    chosen = {
        files.stem: (files, stamp)
        for files, stamp in zip(layout.frames, frame_stamps(layout), strict=True)
    }
    if split:
        stems = [files.stem for files in layout.choose(split)]
    if stems is not None:
        chosen = {stem: chosen[stem] for stem in stems}
    folder = layout.frames[0].image.absolute().parent
    named = folder.parent if folder.name == "data" else folder
    cameras = Cameras(options, f"{path}: no calibration found", named.name)
    # Where some frames have a calibration, one that lacks it has lost it.
    example = next((files.calibration for files in layout.frames if files.calibration), None)
    to_base, poses = _whereabouts(layout) if layout.poses else (None, {})
    mounting = None if to_base is None else Mounting.over(to_base)

    def frames() -> Iterator[Frame | InputError]:
        for files, stamp in chosen.values():
            found = files.calibration or (example and example.with_name(f"{files.stem}.txt"))
            try:
                frame = cameras.frame(files.stem, stamp, read_image(files.image), found)
                frame = replace(frame, origin=files.image, to_base=to_base, mounting=mounting)
                yield replace(frame, pose=poses.get(files.stem))
            except InputError as error:
                yield error

    rate = USUAL_RATE if layout.is_sequence else None
    return Source(frames(), len(chosen), rate, layout.name)
