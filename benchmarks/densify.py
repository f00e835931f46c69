"""Densifies a drive with half of each scan withheld, and scores against that half."""

import time
from pathlib import Path

import numpy as np
import typer

from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.datasets.kitti.lidar import measured_depth
from darcnn_ros.io.images import read_image
from darcnn_ros.offline.densify import densify


def main(drive: Path) -> None:
    rng = np.random.default_rng(0)
    rows = []
    for frame in require_layout(drive).frames:
        left = read_image(frame.image)
        right = read_image(frame.right_image)
        calibration = Calibration(frame.calibration)
        camera = calibration.camera(left.shape[1], left.shape[0])
        lidar = measured_depth(frame, camera)
        given = lidar * (rng.random(lidar.shape) < 0.5)
        began = time.perf_counter()
        dense = densify(left, right, camera.fx * calibration.baseline(), given)
        seconds = time.perf_counter() - began
        withheld = lidar > given
        scored = withheld & (dense > 0)
        error = np.abs(dense[scored] / lidar[scored] - 1).mean()
        rows.append(
            ((dense > 0).sum() / (lidar > 0).sum(), scored.sum() / withheld.sum(), error, seconds)
        )
    coverage, answered, error, seconds = np.mean(rows, axis=0)
    print(f"{coverage:.1f} times the whole scan's pixels, at {seconds:.2f} s a frame")
    print(f"AbsRel {error:.3f} on the {answered:.0%} of withheld points that got a value")


if __name__ == "__main__":
    typer.run(main)
