"""A crop as a camera mounted higher or lower would have taken it."""

from dataclasses import replace

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import PADDING
from darcnn_training.data.example import Example

NEAREST = 4.0  # Metres. Nearer things move as if they were here, or they would tear the picture.


def _nearness(crop: Example) -> Array:
    """1 / depth without holes, and level inside each object's box, so that objects move whole."""
    assert crop.depth is not None and crop.labels is not None
    known = crop.depth > 0
    inverse = known / crop.depth.clip(min=NEAREST)
    total, weight = (
        cv2.blur(values, (5, 5)) + 1e-3 * cv2.blur(values, (61, 61))
        for values in (inverse, known.astype(np.float32))
    )
    nearness = total / np.maximum(weight, 1e-6)
    for i in np.argsort(-crop.labels.centres[:, 2]):
        if crop.labels.has_3d[i]:
            left, top, right, bottom = (crop.labels.boxes[i] // crop.depth_stride).astype(int)
            region = np.s_[max(0, top - 1) : bottom + 2, max(0, left - 1) : right + 2]
            nearness[region] = 1 / max(crop.labels.centres[i, 2], NEAREST)
    return nearness


def remount(crop: Example, lift: float) -> Example:
    """Raising the camera by `lift` metres moves each pixel down by focal length x lift / depth."""
    assert crop.depth is not None and crop.labels is not None
    shift = _nearness(crop) * (crop.camera.fy * lift)
    rows = np.arange(len(shift), dtype=np.float32)
    # Where rows land on each other, the lower one, which is nearer, shows.
    landing = np.minimum.accumulate((rows[:, None] + shift / crop.depth_stride)[::-1])[::-1]
    back = [np.interp(rows, column, rows - column) for column in landing.T]
    coarse = np.stack(back, axis=1).astype(np.float32)
    fine = cv2.resize(coarse, crop.camera.size) * crop.depth_stride

    def moved(values: Array, offsets: Array, method: int, fill: tuple[int, ...]) -> Array:
        grid: Array = np.indices(offsets.shape, np.float32)
        return cv2.remap(
            values, grid[1], grid[0] + offsets, method, None, cv2.BORDER_CONSTANT, fill
        )

    boxes = crop.labels.boxes.copy()
    height = crop.camera.height
    u, v = ((boxes[:, :2] + boxes[:, 2:]) // (2 * crop.depth_stride)).astype(int).T
    own = crop.camera.fy * lift / crop.labels.centres[:, 2].clip(min=NEAREST)
    boxes[:, 1::2] += np.where(crop.labels.has_3d, own, shift[v, u])[:, None]
    boxes[:, 1::2] = boxes[:, 1::2].clip(0, height - 1)
    labels = replace(crop.labels, boxes=boxes, centres=crop.labels.centres + np.array([0, lift, 0]))
    depth, surfaces = (moved(values, coarse, cv2.INTER_NEAREST, (0,)) for values in crop.maps)
    return replace(
        crop,
        image=moved(crop.image, fine, cv2.INTER_LINEAR, PADDING),
        labels=labels.select(boxes[:, 3] - boxes[:, 1] > 4),
        depth=depth,
        surfaces=surfaces,
    )
