"""Changes how a crop looks, and leaves its objects where they are."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.labels import DONT_CARE, Labels
from darcnn_training.data.example import Example

MOST_HIDDEN = 0.45  # Of an object's box.


def _paint_sky(image: Array, depth: Array, rng: Generator) -> Array:
    """KITTI's sky is mostly blown out; other cameras see deep blue, or cloud."""
    size = image.shape[1::-1]
    blue = np.array([rng.uniform(170, 255), rng.uniform(120, 190), rng.uniform(50, 150)])
    cloud = (rng.random((3, 5, 1)) * rng.uniform(0, 1.5)).clip(0, 1)
    colours = (blue * (1 - cloud) + cloud * rng.uniform(140, 250)).astype(np.uint8)
    share = cv2.resize(np.isinf(depth).astype(np.float32), size)
    share *= cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) > 120  # Spare the twigs and wires.
    return cv2.blendLinear(
        cv2.resize(colours, size, interpolation=cv2.INTER_CUBIC), image, share, 1 - share
    )


def _shade(image: Array, depth: Array, camera: Camera, rng: Generator) -> Array:
    """Shadows on the near ground, which are no bonnet. Elsewhere they pass for dark hedges."""
    below = (np.linspace(0, camera.height, len(depth))[:, None] - camera.cy) / camera.fy
    drop = below * np.where(below > 0.1, depth, 0)
    ground = cv2.blur(((drop > 1.5) & (drop < 2.2)).astype(np.float32), (5, 5))
    cells = int(rng.integers(2, 8))
    blotches = rng.random((int(rng.integers(cells, 3 * cells)), cells), np.float32)
    field = cv2.resize(blotches, depth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    shadow = ((field - rng.uniform(0.4, 0.7)) * rng.uniform(4, 40)).clip(0, 1) * ground
    shadow = cv2.resize(shadow * rng.uniform(0.5, 1), camera.size)
    return cv2.blendLinear(image // 4, image, shadow, 1 - shadow)


def turn_hue(image: Array, rng: Generator) -> Array:
    """A turn about the axis of greys. A car's colour must not tell its size."""
    return cv2.transform(image, cv2.Rodrigues(np.full(3, rng.uniform(-np.pi, np.pi) / 3**0.5))[0])


def _hide(image: Array, depth: Array, surfaces: Array, labels: Labels, rng: Generator) -> None:
    """Cover a side or the foot of each of a few objects with a piece of background."""
    image_size = np.array(image.shape[1::-1])
    stride = len(image) // len(depth)
    whole = labels.boxes[(labels.occlusion == 0) & (labels.names != DONT_CARE)]
    for box in rng.permutation(whole)[:2]:
        size = box[2:] - box[:2]
        near_corner = box[:2] + size * rng.uniform((-0.7, 0), (0.9, 0.9))
        corners = np.array([near_corner, near_corner + size * rng.uniform(0.4, 1.3, 2)])
        low, high = corners.clip(0, image_size).astype(int)
        source = rng.integers(image_size - (high - low) + 1)
        piece = np.concatenate([source, source + high - low])
        covered = shared_area(labels.boxes, np.concatenate([low, high]))
        areas = shared_area(labels.boxes, labels.boxes)
        if (covered < MOST_HIDDEN * areas).all() and not shared_area(labels.boxes, piece).any():
            image[low[1] : high[1], low[0] : high[0]] = image[
                piece[1] : piece[3], piece[0] : piece[2]
            ]
            left, top = low // stride
            right, bottom = -(-high // stride)
            depth[top:bottom, left:right] = surfaces[top:bottom, left:right] = 0


def disguise(crop: Example, share: float, rng: Generator) -> Example:
    """Covered objects, other hues and shadows, each in `share` of crops; at times another sky."""
    image, depth, surfaces = (values.copy() for values in (crop.image, *crop.maps))
    if rng.random() < share and crop.labels:
        _hide(image, depth, surfaces, crop.labels, rng)
    if rng.random() < share:
        image = turn_hue(image, rng)
    if rng.random() < share:
        image = _shade(image, depth, crop.camera, rng)
    if rng.random() < 0.3 and np.isinf(depth).any():
        image = _paint_sky(image, depth, rng)
    return replace(crop, image=image, depth=depth, surfaces=surfaces)


def relight(crop: Example, rng: Generator) -> Example:
    """Another exposure, white balance, sharpness and noise."""
    image = crop.image
    if rng.random() < 0.8:
        saturation = rng.uniform(0.5, 1.4) * (rng.random() > 0.04)
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
        gain = rng.uniform(0.3, 0.6) if rng.random() < 0.1 else rng.uniform(0.75, 1.25)
        curve = np.linspace(0, 1, 256)[:, None] ** math.exp(rng.uniform(-0.45, 0.3))
        table = curve * 255 * gain * rng.uniform(0.9, 1.1, 3) + rng.uniform(-10, 20)
        image = cv2.LUT(image, table.clip(0, 255).astype(np.uint8)[None])
    if rng.random() < 0.15:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.3))
    if rng.random() < 0.12:
        strength = int(rng.integers(3, 14))
        noise = rng.integers(-strength, strength + 1, image.shape, np.int16)
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    return replace(crop, image=image)
