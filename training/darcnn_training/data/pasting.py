"""Cuts rare objects out of their frames and stands them on the ground of others.

KITTI's people are mostly near, and in a few car-free places. Pasted, they also appear far away, in
shade and in front of cars. Their outlines are GrabCut's guesses from the boxes.
"""

import contextlib
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.boxes import box_iou, shared_area
from darcnn_ros.errors import InputError
from darcnn_ros.kitti.labels import Labels, join_labels
from darcnn_training.data.appearance import turn_hue
from darcnn_training.data.frames import Example, TrainingFrame, sighting_odds
from darcnn_training.recipe import DataRecipe

ROWS, MARGIN = 96, 8  # Of a cut-out, and the picture around it that shows GrabCut the background.
LEAST_ROWS = 50  # Of an object that is worth cutting out.
MOST_CUTOUTS = 2000
PASTED_ROWS = (25, 120)
CAMERA_HEIGHTS = (1.2, 2.1)  # Metres. What lies this far below the camera is taken for ground.
TRIES = 8  # In a crop. Few find room.
LEAST_CONTRAST = 12  # Grey levels. An object that cannot be seen would teach phantoms.


class Cutout(NamedTuple):
    pixels: Array  # (ROWS, w, 4) BGR and opacity; it fills the object's box.
    light: float  # The mean brightness around it.
    label: Labels
    centre: Array  # Where the 3D centre projects, as shares of the box.
    reach: float  # Its distance, if it were one focal length tall in the picture.


def _in_the_clear(labels: Labels, name: str) -> Array:
    crowded = (box_iou(labels.boxes, labels.boxes) > 0.05).sum(axis=1) > 1
    tall = labels.boxes[:, 3] - labels.boxes[:, 1] >= LEAST_ROWS
    whole = (labels.occlusion == 0) & (labels.truncation == 0) & labels.has_3d
    return np.flatnonzero((labels.names == name) & whole & tall & ~crowded)


def cut_out(example: Example, row: int) -> Cutout:
    assert example.labels is not None
    label = example.labels.select(np.array([row]))
    corner, size = label.boxes[0, :2], label.boxes[0, 2:] - label.boxes[0, :2]
    columns = max(8, round(ROWS * size[0] / size[1]))
    padded = np.array([columns, ROWS]) + 2 * MARGIN
    region = np.rint(padded * size[1] / ROWS).astype(int).tolist()
    around = cv2.getRectSubPix(example.image, region, (corner + size / 2).tolist())
    around = cv2.resize(around, padded.tolist(), interpolation=cv2.INTER_AREA)
    inside = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, ROWS))
    guess = np.full(around.shape[:2], cv2.GC_BGD, np.uint8)
    guess[inside] = np.where(np.abs(x) < 0.75 + 0.25 * y, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    guess[inside][(np.abs(x) < 0.12) & (np.abs(y + 0.3) < 0.58)] = cv2.GC_FGD  # Head and spine.
    cv2.grabCut(around, guess, None, None, None, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    opacity = cv2.GaussianBlur((guess[inside] & 1) * np.uint8(255), (3, 3), 0)
    if opacity[-ROWS // 8 :].mean() < 25 or opacity.mean() < 75:
        # It has lost the legs. A soft patch with some of the old background in it serves better.
        patch = (3 * (1.15 - x**4 - y**8)).clip(0, 1)
        opacity = np.maximum(opacity, (255 * patch).astype(np.uint8))
    return Cutout(
        np.dstack([around[inside], opacity]),
        float(around.mean()),
        label,
        (example.camera.project(label.centres[0]) - corner) / size,
        label.centres[0, 2] * size[1] / example.camera.fy,
    )


def _disguised(cutout: Cutout, rng: Generator) -> Cutout:
    """In other clothes, and of another build."""
    columns = round(cutout.pixels.shape[1] * rng.uniform(0.85, 1.15))
    pixels = cv2.resize(cutout.pixels, (columns, ROWS))
    pixels[..., :3] = turn_hue(pixels[..., :3], rng)
    return cutout._replace(pixels=pixels)


def stand(crop: Example, cutout: Cutout, rng: Generator) -> tuple[Array, float] | None:
    """A box and distance at which the cut-out stands on free ground, if this try finds one."""
    assert crop.depth is not None and crop.labels is not None
    camera, rows = crop.camera, round(math.exp(rng.uniform(*np.log(PASTED_ROWS))))
    z, columns = cutout.reach * camera.fy / rows, max(4, cutout.pixels.shape[1] * rows // ROWS)
    left = int(rng.integers(max(1, camera.width - columns)))
    ground = crop.depth[:, (left + columns // 2) // crop.depth_stride]
    v = (np.arange(len(ground)) + 0.5) * crop.depth_stride
    drop = (v - camera.cy) * z / camera.fy
    fits = (drop > CAMERA_HEIGHTS[0]) & (drop < CAMERA_HEIGHTS[1]) & (v > rows)
    miss = np.where(fits, np.abs(ground / z - 1), np.inf)
    if miss.min() > 0.1 or left + columns > camera.width:
        return None
    bottom = int(v[miss.argmin()])
    box = np.array([left, bottom - rows, left + columns, bottom])
    cells = box // crop.depth_stride
    behind = crop.depth[cells[1] : cells[3], cells[0] : cells[2] + 1]
    others = crop.labels.boxes
    hidden = shared_area(others, box) / shared_area(others, others)
    nearer = crop.labels.has_3d & (crop.labels.centres[:, 2] < z)
    blocked = (hidden > np.where(nearer, 0, 0.4)).any() or (behind < 0.8 * z).mean() > 0.25
    return None if blocked else (box, z)


def paste(crop: Example, cutout: Cutout, box: Array, z: float, rng: Generator) -> Example:
    """Changes the crop's image and depth in place."""
    assert crop.depth is not None and crop.labels is not None
    label, (x, _, old_z) = cutout.label, cutout.label.centres[0]
    pixels, share, alpha = cutout.pixels, cutout.centre, label.yaw - math.atan2(x, old_z)
    if rng.random() < 0.5:
        pixels, share, alpha = pixels[:, ::-1], share * (-1, 1) + (1, 0), math.pi - alpha
    (left, top, right, bottom), size = box, box[2:] - box[:2]
    pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    region, opacity = crop.image[top:bottom, left:right], pixels[..., 3:] / np.float32(255)
    gain = ((region.mean() + 10) / (cutout.light + 10)) ** rng.uniform(0.5, 1) * rng.uniform(
        0.8, 1.2, 3
    )
    pasted = region + ((pixels[..., :3] * gain).clip(max=255) - region) * opacity
    if min(np.abs(pasted - region).mean() / opacity.mean(), pasted.std()) < LEAST_CONTRAST:
        return crop
    region[:] = pasted
    middle = crop.depth_stride // 2
    v, u = np.nonzero(opacity[middle :: crop.depth_stride, middle :: crop.depth_stride, 0] > 0.5)
    crop.depth[
        v + (top + middle) // crop.depth_stride, u + (left + middle) // crop.depth_stride
    ] = z

    centre = crop.camera.rays(box[:2] - 0.5 + share * size) * z
    yaw = alpha + math.atan2(centre[0], z)
    added = replace(label, boxes=box[None] - 0.5, centres=centre[None], yaw=yaw)
    return replace(crop, labels=join_labels([crop.labels, added]))


class Paster:
    def __init__(
        self, frames: Sequence[TrainingFrame], names: Sequence[str], recipe: DataRecipe
    ) -> None:
        objects = [
            (frame, int(row))
            for name in names
            for frame in frames
            if frame.labels is not None
            for row in _in_the_clear(frame.labels, name.lower())
        ]

        def cut(found: tuple[TrainingFrame, int]) -> Cutout | None:
            with contextlib.suppress(InputError):  # It is reported when training meets it.
                return cut_out(found[0].load(), found[1])
            return None

        objects = objects[:: 1 + len(objects) // MOST_CUTOUTS]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            cutouts = list(pool.map(cut, objects))
        self._cutouts = [cutout for cutout in cutouts if cutout]
        self._odds = sighting_odds(objects, recipe.repeat_discount)[list(map(bool, cutouts))]
        self._disguised_share = recipe.disguised_share

    def __call__(self, crop: Example, rng: Generator) -> Example:
        if not self._cutouts:
            return crop
        for index in rng.choice(len(self._cutouts), TRIES, p=self._odds / self._odds.sum()):
            cutout = self._cutouts[index]
            if rng.random() < 2 * self._disguised_share:
                cutout = _disguised(cutout, rng)
            if place := stand(crop, cutout, rng):
                crop = paste(crop, cutout, *place, rng)
        return crop
