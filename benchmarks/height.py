"""What a known height of the camera gives: errors against the LiDAR, without it and with it.

Each FOLDER has KITTI's layout with depth_2, and a Tr_velo_to_cam that leads from the road.
KITTI's own depth frames are re-imaged from lower and higher up, through the model's own depth.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from darcnn_ros import Perceiver
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.cli import options
from darcnn_ros.datasets.kitti.labels import detection_labels
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.against_lidar import Scores
from darcnn_ros.io.images import resized_map
from darcnn_ros.scene.ground import fit_ground, measured_points
from darcnn_ros.scene.lidar import project_points
from darcnn_ros.scene.mounting import Mounting
from darcnn_ros.sources import open_source
from darcnn_ros.sources.lidar import Measured
from darcnn_training.data.augment.mounting import remount
from darcnn_training.data.example import Example

MEASURES = ("abs_rel", "obstacle_abs_rel", "distance_error")


def mounted(folder: Path, most: int) -> Iterator[Measured]:
    listed = require_layout(folder).frames
    chosen = set(listed[:: 1 + (len(listed) - 1) // most])
    for files, frame in zip(listed, open_source(folder).frames, strict=True):
        if files in chosen:
            to_road = np.linalg.inv(Calibration(files.calibration).lidar_to_camera())
            yield Measured(replace(frame, mounting=Mounting.over(to_road)), files.read_depth())


def reimaged(folder: Path, height: float, perceiver: Perceiver) -> Iterator[Measured]:
    for files, frame in zip(require_layout(folder).frames, open_source(folder).frames, strict=True):
        _, points = measured_points(files.read_depth(), frame.camera)
        if (road := fit_ground(points)) is None:
            continue
        lift = height - road.height
        camera = frame.camera.cropped(0, 0, *(side // 4 * 4 for side in frame.camera.size))
        image = frame.image[: camera.height, : camera.width]
        scene = perceiver.perceive(image, camera)
        depth = resized_map(
            np.nan_to_num(scene.depth, posinf=1e3), (camera.width // 4, camera.height // 4)
        )
        moved = remount(
            Example(image, camera, detection_labels(scene.detections), depth), lift
        ).image
        shown = cv2.inRange(moved, (114,) * 3, (114,) * 3) == 0
        truth = project_points(points + np.array([0, lift, 0]), np.eye(4), camera) * shown
        mounting = Mounting(height, road.normal)
        yield Measured(replace(frame, image=moved, camera=camera, mounting=mounting), truth)


def row(name: str, frames: Iterator[Measured], perceiver: Perceiver) -> None:
    scores = [Scores() for _ in range(3)]
    for measured in frames:
        frame = measured.frame
        mountings = (None, Mounting(frame.mounting.height), frame.mounting)
        for its, mounting in zip(scores, mountings, strict=True):
            seen = perceiver.observe(frame.image, frame.camera, mounting=mounting)
            found = detection_labels(seen.scene.detections)
            its.add(measured, np.nan_to_num(seen.depth, posinf=0), found, found.scores * np.nan)
    figures = [its.figures() for its in scores]
    cells = (" / ".join(f"{one[measure]:.2f}" for one in figures) for measure in MEASURES)
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main(
    kitti_depth: Path, folders: list[Path], model: options.Model = "realtime", frames: int = 40
) -> None:
    perceiver = Perceiver(model)
    print(
        "| Unknown / stated / TF | AbsRel | Obstacle AbsRel | Distance error |\n|---|--:|--:|--:|"
    )
    for folder in folders:
        row(folder.name, mounted(folder, frames), perceiver)
    for height in (0.5, 2.5):
        row(f"KITTI from {height} m", reimaged(kitti_depth, height, perceiver), perceiver)


if __name__ == "__main__":
    typer.run(main)
