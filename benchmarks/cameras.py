"""Whether metres hold on other cameras: KITTI's frames re-imaged, scored in their own pixels."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import typer

from darcnn_ros import Box2D, Camera, Perceiver
from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import carry_boxes
from darcnn_ros.cli import options
from darcnn_ros.datasets.kitti.labels import format_results
from darcnn_ros.datasets.kitti.layout import require_layout
from darcnn_ros.evaluation.depth import depth_errors
from darcnn_ros.evaluation.evaluate import evaluate
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import read_depth
from darcnn_ros.sources import Frame, SourceOptions, open_source

OTHERS: dict[str, Callable[[Camera], Camera]] = {
    "plain": lambda c: c,
    "resized by 0.75": lambda c: c.resized(round(c.width * 0.75), round(c.height * 0.75)),
    "resized by 2": lambda c: c.resized(c.width * 2, c.height * 2),
    "off-centre 16:9 crop": lambda c: c.cropped(130, 10, 640, 360),
    "part of a 106° 16:9 picture": lambda c: c.cropped(-339, -365, 1920, 1080),
    "strong barrel": lambda c: replace(c, distortion=(-0.35, 0.12, 0, 0, 0)),
    "fisheye": lambda c: replace(c, lens="equidistant", distortion=(-0.04, -0.004, 0.004, -0.002)),
}


@cache
def lookup(source: Camera, target: Camera) -> Array:
    """For each of `target`'s pixels, where `source` sees the same ray."""
    return np.nan_to_num(source.project(target.rays(target.pixel_grid())), nan=-9).astype(
        np.float32
    )


def retake(frame: Frame, other: Camera) -> Array:
    if other == frame.camera.resized(*other.size):
        return cv2.resize(
            frame.image,
            other.size,
            interpolation=cv2.INTER_AREA if other.fx < frame.camera.fx else cv2.INTER_LINEAR,
        )
    return cv2.remap(frame.image, lookup(frame.camera, other), None, cv2.INTER_LINEAR)


def car_figures(
    perceiver: Perceiver, change: Callable[[Camera], Camera], objects: Path, split: Path
) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        for frame in open_source(objects, SourceOptions(split=split)).frames:
            other = change(frame.camera)
            found = perceiver.perceive(retake(frame, other), other).detections
            boxes = carry_boxes(
                np.array([d.box for d in found]).reshape(-1, 4), other, frame.camera
            )
            moved = [
                replace(d, box=Box2D(*box))
                for d, box in zip(found, boxes, strict=True)
                if np.isfinite(box).all()
            ]
            write_file(Path(folder, f"{frame.stem}.txt"), format_results(moved, frame.offset))
        return evaluate(Path(folder), objects, split, perceiver.score)["objects"]["classes"]["Car"]


def abs_rel(perceiver: Perceiver, change: Callable[[Camera], Camera], depth: Path) -> float:
    """On the labelled pixels that lie in the other camera's picture."""
    errors = []
    for files, frame in zip(require_layout(depth).frames, open_source(depth).frames, strict=True):
        other = change(frame.camera)
        found = np.nan_to_num(perceiver.perceive(retake(frame, other), other).depth, posinf=0)
        back = cv2.remap(
            found, lookup(other, frame.camera), None, cv2.INTER_NEAREST, borderValue=-1
        )
        errors.append(
            depth_errors(back, read_depth(files.depth) * (back >= 0), garg_crop=True)["abs_rel"]
        )
    return float(np.mean(errors))


def main(objects: Path, split: Path, depth: Path, model: options.Model = "realtime") -> None:
    """OBJECTS has label_2, scored on the frames of SPLIT; DEPTH has depth_2."""
    perceiver = Perceiver(model)
    print("| Re-imaged as | Car distance error | Cars found | Depth AbsRel |\n|---|--:|--:|--:|")
    for name, change in OTHERS.items():
        cars = car_figures(perceiver, change, objects, split)
        error = abs_rel(perceiver, change, depth)
        print(
            f"| {name} | {cars['distance_error']:.2f}% "
            f"| {cars['distance_matched']:.0f}% | {error:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
