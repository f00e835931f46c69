"""Paints things in front of a crop's scene: the own vehicle, and obstacles of no known class."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from darcnn_ros.arrays import Array
from darcnn_ros.scene.boxes import shared_area
from darcnn_ros.scene.labels import DONT_CARE
from darcnn_training.data.example import GROUND, OWN_VEHICLE, RAISED, Example

BONNET_METRES = 1.8  # For a network that cannot say "own vehicle".
PANEL_METRES = (4, 25)
PANEL_TRIES = 4
SKY_COLOURS = np.array([(250, 250, 250), (235, 190, 140), (200, 140, 70), (170, 170, 170)])


def _cover(crop: Example, covered: Array, paint: Array, metres: float, surface: int) -> Example:
    """`paint` goes over the (H, W) bool `covered`, and has the size of the box around that.

    Objects that it half hides are then ignored.
    """
    stride = crop.depth_stride
    labels = crop.labels
    image, depth, surfaces = (values.copy() for values in (crop.image, *crop.maps))
    mask = covered.view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    around = np.s_[top : top + height, left : left + width]
    image[around] = cv2.copyTo(paint.clip(0, 255).astype(np.uint8), mask[around], image[around])
    cells = covered[stride // 2 :: stride, stride // 2 :: stride]
    depth[cells] = metres
    surfaces[cells] = surface
    if labels:
        corners = labels.boxes.clip(min=0).astype(int)
        hidden = np.array([covered[t : b + 1, l : r + 1].mean() for l, t, r, b in corners])  # noqa: E741
        labels = replace(labels, names=np.where(hidden > 0.5, DONT_CARE, labels.names))
        labels = labels.select(hidden < 0.9)
    return replace(crop, image=image, labels=labels, depth=depth, surfaces=surfaces)


def _mottle(size: tuple[int, int], columns: int, rows: int, rng: Generator) -> Array:
    """(H, W, 1) smooth noise from 0 to 1."""
    return cv2.resize(rng.random((rows, columns), np.float32), size)[..., None]


def paint_bonnet(crop: Example, rng: Generator) -> Example:
    """A bonnet or a dashboard along the bottom, if the crop looks down far enough to meet one."""
    camera = crop.camera
    top = max(camera.cy + 0.13 * camera.fy, camera.height * rng.uniform(0.6, 0.95))
    across = (np.arange(camera.width) - camera.cx) / camera.fx - rng.normal(0, 0.15)
    edge = top + camera.fy * (rng.uniform(-0.02, 0.2) * across**2 + rng.normal(0, 0.015) * across)
    inside = np.arange(camera.height)[:, None] - edge  # Rows under the edge.
    covered = inside > 0
    if not covered.any():
        return crop
    left, first_row, width, height = cv2.boundingRect(covered.view(np.uint8))
    columns = np.arange(left, left + width)
    across, edge, inside = across[columns], edge[columns], inside[first_row:, columns]

    # Bands that follow the edge: the bonnet's rim, wipers, the windscreen's foot, the dashboard.
    light = float(np.clip(crop.image[::8, ::8].mean() / 90, 0.3, 1.2))
    bands = rng.random((12, 1)) ** 2.5 * rng.choice([70, 140, 255]) * light
    bands = bands * rng.uniform(0.85, 1.15, (12, 3)) * rng.uniform(0.8, 1.2, 3)
    ends = np.cumsum(rng.exponential(camera.fy * rng.uniform(0.01, 0.08), 11))
    band = np.searchsorted(ends, inside)
    paint = bands.astype(np.float32).take(band, axis=0)
    mottle = _mottle(camera.size, int(rng.integers(3, 12)), 24, rng)[:height, :width]
    paint *= 1 + rng.uniform(0, 1) * (mottle - 0.5)
    if rng.random() < 0.3:  # Air vents.
        slots = np.sin(across * rng.uniform(100, 400)) > 0
        paint[(band == rng.integers(1, 4)) & slots] *= 0.3
    if rng.random() < 0.7:  # The paintwork mirrors the scene above it, squeezed.
        rows = (edge - inside * rng.uniform(1, 6) - rng.uniform(0, 0.2) * camera.fy).astype(int)
        mirrored = crop.image[rows.clip(0, camera.height - 1), columns]
        glossy = (inside < ends[rng.integers(len(ends))])[..., None]
        paint += mirrored * glossy * np.float32(rng.uniform(0.1, 0.7))
    paint = cv2.GaussianBlur(paint, (0, 0), rng.uniform(0.5, 2))
    return _cover(crop, covered, paint, BONNET_METRES, OWN_VEHICLE)


def _panel_paint(crop: Example, size: tuple[int, int], rng: Generator) -> Array:
    """Mostly plain, and often of the sky's colours: such a wall is what passes for sky."""
    colour = SKY_COLOURS[rng.integers(len(SKY_COLOURS))] * rng.uniform(0.85, 1.05)
    if rng.random() < 0.45:
        colour = rng.uniform(10, 220) * rng.uniform(0.6, 1.3, 3)
    light = min(1.0, crop.image[::8, ::8].mean() / 60)
    grain = rng.choice([0, 0.06, 0.8], p=[0.3, 0.4, 0.3]) * rng.random()
    columns, rows = rng.integers(2, 80, 2).tolist()
    shading = 1 + grain * (
        _mottle(crop.camera.size, columns, rows, rng)[: size[1], : size[0]] - 0.5
    )
    return np.asarray((colour * light).astype(np.float32) * shading)


def stand_panel(crop: Example, rng: Generator) -> Example:
    """An upright rectangle on the ground, from a post to a lorry's side, if there is room."""
    depth, surfaces = crop.maps
    camera = crop.camera
    stride = crop.depth_stride
    for _ in range(PANEL_TRIES):
        wanted = math.exp(rng.uniform(*np.log(PANEL_METRES)))
        places = np.argwhere((surfaces & GROUND > 0) & (np.abs(depth / wanted - 1) < 0.1))
        if not len(places):
            continue
        row, column = places[rng.integers(len(places))]
        z = float(depth[row, column])
        width = rng.uniform(0.1, 1) if rng.random() < 0.35 else rng.uniform(1, 5)
        half = width / 2 * camera.fx / z
        height = rng.uniform(0.5, 4.5) * camera.fy / z
        u = (column + 0.5) * stride
        bottom = (row + 0.5) * stride
        box = np.array([u - half, bottom - height, u + half, bottom]).clip(0, camera.size * 2)
        left, top, right, bottom = box.astype(int)
        behind = depth[top // stride : row + 1, left // stride : right // stride + 1]
        others = crop.labels.boxes if crop.labels else np.zeros((0, 4))
        nearer = (others[:, 3] > bottom) & (shared_area(others, box) > 0)
        shows = left < right and top < bottom
        if shows and not nearer.any() and ((behind > 0) & (behind < 0.8 * z)).mean() < 0.1:
            covered = np.zeros(crop.image.shape[:2], bool)
            covered[top:bottom, left:right] = True
            paint = _panel_paint(crop, (right - left, bottom - top), rng)
            return _cover(crop, covered, paint, z, RAISED)
    return crop
