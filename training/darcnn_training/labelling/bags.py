"""A recording with a LiDAR, unpacked into a KITTI folder that training can draw from at random."""

import functools
import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import InputLimit, View
from darcnn_ros.errors import BlindCameraError, InputError
from darcnn_ros.evaluation.against_lidar import POINTS_PICTURE
from darcnn_ros.evaluation.survey import survey, visible_frames
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import write_depth, write_image
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.perceiver import Perceiver
from darcnn_ros.scene.ground import measured_points
from darcnn_ros.scene.lidar import project_points
from darcnn_ros.sources import is_bag
from darcnn_ros.sources.bag import folder_name
from darcnn_ros.sources.lidar import Measured, Recording, find_recordings
from darcnn_training.data.source import Source

MOST_FRAMES = 2000  # Of a camera in a bag, evenly apart. Each takes about 0.2 MB of disk.
DONE = "unpacked.txt"
_view = functools.lru_cache(8)(View)


def look_over(recording: Recording, perceiver: Perceiver, folder: Path) -> Array:
    """The `survey` of a recording, by a model's depth."""

    def depth_of(measured: Measured) -> Array | None:
        try:
            return perceiver.perceive(measured.frame.image, measured.frame.camera).depth
        except BlindCameraError:
            return None

    picture = folder / f"{folder_name(recording.path.name + recording.topic)}-{POINTS_PICTURE}"
    return survey(recording, depth_of, picture)


def _write_frame(measured: Measured, limit: InputLimit, folder: Path, stem: str) -> Camera:
    """As the network sees it: with no distortion, and at its own size."""
    camera = measured.frame.camera
    assert camera is not None
    view = _view(camera, limit)
    _, points = measured_points(measured.depth, camera)
    projection = np.column_stack([view.pinhole.matrix, np.zeros(3)])
    write_file(folder / "calib" / f"{stem}.txt", f"P2: {' '.join(map(str, projection.ravel()))}\n")
    write_depth(folder / "depth_2" / f"{stem}.png", project_points(points, np.eye(4), view.pinhole))
    write_image(folder / "image_2" / f"{stem}.jpg", view.fit(measured.frame.image))
    return view.pinhole


def unpack(
    recording: Recording, numbers: range, own_vehicle: Array, limit: InputLimit, folder: Path
) -> float:
    """Adds those frames to `folder`, unless they are there. Returns their focal length."""
    name = f"{folder_name(recording.topic)}-{zlib.crc32(bytes(recording.path.resolve())):08x}"
    done = folder / f"{name}-{DONE}"
    if not done.is_file():
        frames = visible_frames(recording, numbers, own_vehicle, Skipped())
        focals = [
            _write_frame(measured, limit, folder, f"{name}-{measured.frame.stem}").fx
            for measured in track(frames, "Unpacking", len(numbers))
        ]
        if not focals:
            raise InputError(f"{recording}: none of the frames to train on has a scan")
        logging.getLogger("darcnn").info("%s: %d frames with a scan", recording, len(focals))
        write_file(done, f"{np.median(focals)}\n")
    return float(done.read_text())


def unpack_bags(data: Sequence[Path], derived: Path) -> list[Path]:
    """`data`, with each bag replaced by a folder under `derived` that holds all its cameras."""
    folders = []
    for source in map(Source.parse, data):
        if is_bag(source.path):
            folder = derived / f"bag-{zlib.crc32(bytes(source.path.resolve())):08x}"
            if not (folder / DONE).is_file():
                perceiver = Perceiver()
                for recording in find_recordings(source.path):
                    own_vehicle = look_over(recording, perceiver, derived)
                    limit = perceiver.model.input_limit
                    unpack(recording, recording.spread(MOST_FRAMES), own_vehicle, limit, folder)
                write_file(folder / DONE, f"{source.path}\n")
            source = replace(source, path=folder)
        folders.append(source.argument if source.name else source.path)
    return folders
