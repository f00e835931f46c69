"""Sky labels from colour."""

from dataclasses import replace

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.io.images import resized_map
from darcnn_training.data.example import NOT_SKY, Example


def sky_seeds(image: Array, horizon: float) -> Array:
    """(H, W) float32: 1 for plain sky, 0 for plainly not, NaN for unsure.

    LiDAR never sees sky, so without outlines these colour rules are its only labels. They are
    wrong on some white walls, which the teacher, seeing what things are, mostly does not follow.
    """
    blue, green, red = cv2.split(cv2.GaussianBlur(image, (3, 3), 0).astype(np.int16))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    smooth = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 12
    coloured = ((blue > 150) & (blue > red + 25) & (blue >= green - 3)) | (
        np.minimum(blue, green) > 240
    )
    below = (np.arange(len(image)) > horizon)[:, None]
    _, regions = cv2.connectedComponents((smooth & coloured & ~below).astype(np.uint8))
    from_top = np.isin(regions, np.unique(regions[:3])) & (regions > 0)
    seeds = np.full(grey.shape, np.nan, np.float32)
    seeds[below | (blue < 110) | (red > blue + 10)] = 0
    seeds[from_top] = 1
    return seeds


def add_plain_sky(example: Example) -> Example:
    """Stereo lends the depth of branches and wires to the sky around them, so the sky wins."""
    depth, surfaces = example.maps
    sky = resized_map(sky_seeds(example.image, example.camera.cy), depth.shape[::-1])
    depth = np.where(sky == 1, np.float32("inf"), depth)
    surfaces = np.where((sky == 0) & (surfaces == 0), np.uint8(NOT_SKY), surfaces * (sky != 1))
    return replace(example, depth=depth, surfaces=surfaces)
