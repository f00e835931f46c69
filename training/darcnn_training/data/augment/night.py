"""Turns a daylight crop into night, so that depth and 3D labels, all taken by day, teach both."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_training.data.example import GROUND, Example

DARK = 50  # The median grey level of a night picture's top third is under this.
LAMPS = np.array([(255, 255, 255), (150, 215, 255), (70, 160, 255), (60, 60, 255), (170, 255, 90)])
VEHICLES = ("car", "van", "truck", "bus")


def is_daylight(image: Array) -> bool:
    return bool(np.median(image[: len(image) // 3 : 8, ::8]) >= DARK)


def _lighting(crop: Example, rng: Generator) -> Array:
    """(h, w): the share of daylight that street lamps and the own headlights give each pixel."""
    depth, _ = crop.maps
    coarse = crop.camera.resized(*depth.shape[::-1])
    x, y, _ = coarse.rays(coarse.pixel_grid()).transpose(2, 0, 1)
    patches = cv2.resize(rng.random((3, 6)) ** 3, coarse.size, interpolation=cv2.INTER_CUBIC)
    street = rng.uniform(0.07, 0.3) + rng.uniform(0, 0.5) * patches.clip(min=0)
    reach = np.exp(-np.where(depth > 0, depth, 15) / rng.uniform(8, 25))
    beam = reach * np.exp(-((x / rng.uniform(0.3, 0.8)) ** 2)) * (y * 12 + 0.7).clip(0, 1)
    high_up = (1 + 4 * y).clip(rng.uniform(0.2, 1), 1)
    return np.asarray(street * high_up + rng.uniform(0, 1) * beam, np.float32)


def _lamps(crop: Example, rng: Generator) -> Array:
    """(h, w, 3) glare: lamps about the horizon and on vehicles, and a wet road's streaks."""
    depth, surfaces = crop.maps
    stride = crop.depth_stride
    glare = np.zeros((*depth.shape, 3), np.float32)
    spots = [
        (
            rng.uniform(0, crop.camera.width),
            crop.camera.cy - crop.camera.fy * rng.exponential(0.07),
            LAMPS[rng.integers(len(LAMPS))],
        )
        for _ in range(rng.integers(12))
    ]
    if labels := crop.labels:
        for name, (left, top, right, bottom) in zip(labels.names, labels.boxes, strict=True):
            if name.startswith(VEHICLES) and rng.random() < 0.5:
                colour = LAMPS[rng.choice([0, 3, 3])]
                row = top + 0.55 * (bottom - top)
                spots += [(left + share * (right - left), row, colour) for share in (0.15, 0.85)]
    for u, v, colour in spots:
        centre = (int(u // stride), int(v // stride))
        cv2.circle(glare, centre, int(rng.integers(2)), colour.tolist(), cv2.FILLED)
    light = glare + rng.uniform(1, 6) * cv2.GaussianBlur(glare, (0, 0), rng.uniform(1.5, 4))
    if rng.random() < 0.4:
        streaks = cv2.blur(glare.max(axis=0, keepdims=True), (3, 1)) * rng.uniform(0.15, 0.7)
        ripples = cv2.blur(rng.random((*depth.shape, 3), np.float32), (5, 1))[..., :1] * 2
        light += streaks * ripples * (surfaces & GROUND > 0)[..., None]
    return np.asarray(light, np.float32)


def nightfall(crop: Example, rng: Generator) -> Example:
    size = crop.camera.size
    depth, _ = crop.maps
    tint = (np.ones(3) + rng.uniform(-0.1, 0.45) * np.array([-1, -0.2, 0.5])).astype(np.float32)
    # The sky's bright fringe goes with it, or a halo would give the sky away.
    sky = cv2.dilate(np.isinf(depth).astype(np.float32), np.ones((3, 3), np.uint8))[..., None]
    glow = rng.uniform(0, 1) ** 2 * 45 * rng.uniform(0.7, 1.2, 3).astype(np.float32)
    gain = cv2.resize(_lighting(crop, rng)[..., None] * tint * (1 - sky), size)
    added = cv2.resize(_lamps(crop, rng) + sky * glow, size)
    image = cv2.add(cv2.multiply(crop.image, gain, dtype=cv2.CV_32F), added, dtype=cv2.CV_8U)
    return replace(crop, image=cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.2)))
