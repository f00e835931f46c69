"""Retakes an example with another camera: lens, principal point and tilt."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import PADDING, carry_boxes, fit_pinhole
from darcnn_ros.scene.labels import DONT_CARE, Labels
from darcnn_training.data.example import Example
from darcnn_training.recipes.schema import DataRecipe

UNIT_FOCAL = 720
MAX_PITCH = math.radians(5)
MAX_ROLL = math.radians(3)
HEADROOM = 0.45  # How far above the horizon some crops reach, in focal lengths; KITTI ends at 0.24.
MIN_HEIGHT = 11  # Pixels. A smaller object is ignored,
MIN_VISIBLE = 0.3  # and so is one of which the crop holds less than this.
LEAST_FILLED = 0.8  # Of a crop, by the picture. Padding teaches nothing.
_fitted = functools.lru_cache(64)(fit_pinhole)


def _rotation(rng: Generator) -> Array:
    """Takes points to the new camera's frame. Half the time it is a mirror as well."""
    tilt = rng.uniform(-1, 1, 3) * (MAX_PITCH, 0, MAX_ROLL) * (rng.random() < 0.3)
    return np.asarray(cv2.Rodrigues(tilt)[0] * (rng.choice([-1, 1]), 1, 1))


def _crop_camera(
    example: Example, focus: int | None, rotation: Array, recipe: DataRecipe, rng: Generator
) -> Camera:
    """A camera of the crop's size that looks at part of the picture, at object `focus` if given."""
    # Most crops stay near the middle of the zoom range, where most cameras' views are.
    low, high = np.log(recipe.zoom)
    usual = 0 if low <= 0 <= high else (low + high) / 2
    zoom = usual + (rng.uniform(low, high) - usual) * (1 if rng.random() < 0.6 else 0.3)
    size = np.array(recipe.crop)
    filling = example.camera.fx * math.sqrt(
        LEAST_FILLED * size.prod() / np.prod(example.camera.size)
    )
    focal = max(UNIT_FOCAL * math.exp(zoom), min(filling, UNIT_FOCAL * math.exp(usual)))
    centred = Camera(width=recipe.crop[0], height=recipe.crop[1], fx=focal, fy=focal, cx=0, cy=0)
    picture = carry_boxes(
        np.array([[0, 0, *example.camera.size]]), example.camera, centred, rotation
    )[0]
    if focus is None and rng.random() < 0.4:
        picture[1] = min(picture[1], -HEADROOM * focal)
    first, last = np.sort([picture[:2], picture[2:] - size], axis=0)
    corner = rng.uniform(first, last)
    if focus is not None and example.labels is not None:
        box = carry_boxes(example.labels.boxes[[focus]], example.camera, centred, rotation)[0]
        least, most = np.sort([box[2:] - size, box[:2]], axis=0).clip(first, last)
        corner = rng.uniform(least, most)
    cx, cy = -np.asarray(corner)
    return replace(centred, cx=cx, cy=cy)


def _move_labels(labels: Labels, source: Camera, crop: Camera, rotation: Array) -> Labels:
    whole = carry_boxes(labels.boxes, source, crop, rotation)
    boxes = whole.clip(0, np.tile(crop.size, 2) - 1)
    size, whole_size = (b[:, 2:] - b[:, :2] for b in (boxes, whole))
    poor = (
        (size[:, 1] < MIN_HEIGHT)
        | (size[:, 0] < 4)
        | (size.prod(1) < MIN_VISIBLE * whole_size.prod(1))
    )
    moved = replace(
        labels,
        names=np.where(poor, DONT_CARE, labels.names),
        boxes=boxes,
        centres=labels.centres @ rotation.T,
        yaw=labels.yaw if rotation[0, 0] > 0 else math.pi - labels.yaw,
    )
    return moved.select(size.min(axis=1) > 1)


def _warp(
    values: Array, source: Camera, crop: Camera, rotation: Array, method: int, fill: tuple[int, ...]
) -> Array:
    """Above the picture its top row goes on, as trees, walls and sky do; elsewhere is `fill`."""
    source = source.resized(*values.shape[1::-1])
    looks_up = crop.cy / crop.fy > source.cy / source.fy + 0.1
    extra = max(0, int(HEADROOM * source.fy - source.cy)) if looks_up else 0
    taller = cv2.copyMakeBorder(values, extra, 0, 0, 0, cv2.BORDER_REPLICATE) if extra else values
    back = replace(source, cy=source.cy + extra).matrix @ rotation.T @ np.linalg.inv(crop.matrix)
    return cv2.warpPerspective(
        taller, back, crop.size, None, method | cv2.WARP_INVERSE_MAP, cv2.BORDER_CONSTANT, fill
    )


def reframe(
    example: Example, focus: int | None, recipe: DataRecipe, rng: Generator, depth_stride: int = 4
) -> Example:
    """A crop with exact labels."""
    rotation = _rotation(rng)
    crop = _crop_camera(example, focus, rotation, recipe, rng)
    return _retake(example, crop, rotation, depth_stride)


def whole(example: Example, size: Sequence[int], rng: Generator, depth_stride: int) -> Example:
    """All of the picture, as a model of this input size is shown it; or its mirror image."""
    source = example.camera
    side = rng.choice([-1, 1])
    seen = source if side > 0 else replace(source, cx=source.width - 1 - source.cx)
    return _retake(example, _fitted(seen, tuple(size)), np.diag([side, 1.0, 1.0]), depth_stride)


def _retake(example: Example, crop: Camera, rotation: Array, depth_stride: int) -> Example:
    source = example.camera
    image = _warp(example.image, source, crop, rotation, cv2.INTER_LINEAR, PADDING)
    coarse = crop.resized(crop.width // depth_stride, crop.height // depth_stride)
    depth = np.zeros(coarse.size[::-1], np.float32)
    surfaces = np.zeros(coarse.size[::-1], np.uint8)
    if example.depth is not None:
        depth, surfaces = (
            _warp(values, source, coarse, rotation, cv2.INTER_NEAREST, (0,))
            for values in example.maps
        )
        if rotation[2, 2] < 1:  # Tilted, so z runs along another axis.
            depth /= coarse.rays(coarse.pixel_grid()) @ rotation[:, 2]
    labels = example.labels and _move_labels(example.labels, source, crop, rotation)
    return Example(image, crop, labels, depth, surfaces, example.unlabelled)


def blank(crop: Example, rng: Generator) -> Example:
    """A covered lens, fog or darkness: a plain or faintly shaded picture, with nothing in it."""
    assert crop.depth is not None and crop.labels is not None
    shades = rng.uniform(0, 255) + rng.normal(0, 25, (2, 3, 3)) * (rng.random() < 0.5)
    image = cv2.resize(shades.clip(0, 255).astype(np.uint8), crop.camera.size)
    return Example(image, crop.camera, crop.labels.select(np.arange(0)), np.zeros_like(crop.depth))


def punch_holes(crop: Example, rng: Generator) -> Example:
    """Depth as stereo and LiDAR leave it: speckled, and with patches missing."""
    assert crop.depth is not None
    patches = cv2.resize(rng.random((8, 16), np.float32), crop.depth.shape[::-1])
    kept = rng.random(crop.depth.shape, np.float32) < rng.uniform(0.03, 1.5)
    return replace(crop, depth=np.where(kept & (patches > rng.uniform(0, 0.4)), crop.depth, 0))
