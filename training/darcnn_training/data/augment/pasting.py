"""Stands rare objects, cut out of their frames, on the ground of others.

Pasted, people also appear far away, at night, in shade and in front of cars.
"""

import contextlib
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.cityscapes import read_outlines
from darcnn_ros.errors import InputError
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.labels import join_labels
from darcnn_training.data.augment.appearance import turn_hue
from darcnn_training.data.augment.cutouts import ROWS, Cutout, cut_out, in_the_clear
from darcnn_training.data.example import RAISED, Example
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.pools import Sighting, sighting_odds
from darcnn_training.recipes.schema import DataRecipe

MOST_CUTOUTS = 500  # Of each class.
PASTED_ROWS = (25, 120)
CAMERA_HEIGHTS = (1.1, 2.1)  # Metres. What lies this far below the camera is taken for ground.
TRIES = 8  # In a crop. Few find room.
LEAST_CONTRAST = 12  # Grey levels. An object that cannot be seen would teach phantoms.


def _disguised(cutout: Cutout, rng: Generator) -> Cutout:
    """In other clothes, and of another build."""
    columns = round(cutout.pixels.shape[1] * rng.uniform(0.85, 1.15))
    pixels = cv2.resize(cutout.pixels, (columns, ROWS))
    pixels[..., :3] = turn_hue(pixels[..., :3], rng)
    return cutout._replace(pixels=pixels)


def stand(crop: Example, cutout: Cutout, rng: Generator) -> tuple[Array, float] | None:
    """A box and distance at which the cut-out stands on free ground, if this try finds one."""
    assert crop.depth is not None and crop.labels is not None
    camera = crop.camera
    rows = round(math.exp(rng.uniform(*np.log(PASTED_ROWS))))
    z = cutout.reach * camera.fy / rows
    columns = max(4, cutout.pixels.shape[1] * rows // ROWS)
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
    nearer = np.where(crop.labels.has_3d, crop.labels.centres[:, 2] < z, others[:, 3] > bottom)
    blocked = (hidden > np.where(nearer, 0, 0.4)).any() or (behind < 0.8 * z).mean() > 0.25
    return None if blocked else (box, z)


def paste(crop: Example, cutout: Cutout, box: Array, z: float, rng: Generator) -> Example:
    """Changes the crop's image and maps in place."""
    assert crop.depth is not None and crop.labels is not None
    label = cutout.label
    x, _, old_z = cutout.label.centres[0]
    pixels = cutout.pixels
    share = cutout.centre
    alpha = label.yaw - math.atan2(x, old_z)
    if rng.random() < 0.5:
        pixels = pixels[:, ::-1]
        share = share * (-1, 1) + (1, 0)
        alpha = math.pi - alpha
    left, top, right, bottom = box
    size = box[2:] - box[:2]
    pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    region = crop.image[top:bottom, left:right]
    opacity = pixels[..., 3:] / np.float32(255)
    gain = ((region.mean() + 10) / (cutout.light + 10)) ** rng.uniform(0.5, 1) * rng.uniform(
        0.8, 1.2, 3
    )
    pasted = region + ((pixels[..., :3] * gain).clip(max=255) - region) * opacity
    if min(np.abs(pasted - region).mean() / opacity.mean(), pasted.std()) < LEAST_CONTRAST:
        return crop
    region[:] = pasted
    middle = crop.depth_stride // 2
    v, u = np.nonzero(opacity[middle :: crop.depth_stride, middle :: crop.depth_stride, 0] > 0.5)
    cells = v + (top + middle) // crop.depth_stride, u + (left + middle) // crop.depth_stride
    depth, surfaces = crop.maps
    depth[cells] = z
    surfaces[cells] = RAISED

    centre = crop.camera.rays(box[:2] - 0.5 + share * size) * z
    yaw = alpha + math.atan2(centre[0], z)
    added = replace(label, boxes=box[None] - 0.5, centres=centre[None], yaw=yaw)
    return replace(crop, labels=join_labels([crop.labels, added]))


def _clear_objects(frames: Sequence[TrainingFrame], name: str) -> list[Sighting]:
    return [
        (frame, int(row))
        for frame in frames
        if frame.labels and name.lower() in frame.labels.names
        for row in in_the_clear(frame.labels, name.lower())
    ]


class Paster:
    """It prefers objects with labelled outlines, since GrabCut's are rough."""

    def __init__(
        self, frames: Sequence[TrainingFrame], names: Sequence[str], recipe: DataRecipe
    ) -> None:
        outlined = [frame for frame in frames if frame.files.outlines and frame.usual_sizes]
        placed = [frame for frame in frames if frame.labels and frame.labels.has_3d.any()]
        objects: list[Sighting] = []
        for name in names:
            found = _clear_objects(outlined, name) or _clear_objects(placed, name)
            objects += found[:: 1 + len(found) // MOST_CUTOUTS]

        def cut(found: Sighting) -> Cutout | None:
            frame, row = found
            with contextlib.suppress(InputError):  # It is reported when training meets it.
                path = frame.files.outlines
                return cut_out(frame.load(), row, read_outlines(path) if path else None)
            return None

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
