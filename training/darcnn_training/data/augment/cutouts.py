"""Objects cut out of their frames: along their labelled outlines, or else GrabCut's guesses."""

from typing import NamedTuple

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.cityscapes import THINGS, Outlines
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.scene.labels import Labels
from darcnn_training.data.example import Example

ROWS = 96  # Of a cut-out.
MARGIN = 8  # The picture around it, which shows GrabCut the background.
LEAST_ROWS = 50  # Of an object that is worth cutting out.
FILL = (0.25, 0.75)  # Of its box. With less it has lost limbs; with more it has kept background.
LEAST_SHOWN = 0.9  # Of its outline.


class Cutout(NamedTuple):
    pixels: Array  # (ROWS, w, 4) BGR and opacity; it fills the object's box.
    light: float  # The mean brightness around it.
    label: Labels
    centre: Array  # Where the 3D centre projects, as shares of the box.
    reach: float  # Its distance, if it were one focal length tall in the picture.


def in_the_clear(labels: Labels, name: str) -> Array:
    """The rows of this class's objects that are large, whole and alone."""
    crowded = (box_iou(labels.boxes, labels.boxes) > 0.05).sum(axis=1) > 1
    tall = labels.boxes[:, 3] - labels.boxes[:, 1] >= LEAST_ROWS
    whole = (labels.occlusion == 0) & (labels.truncation == 0)
    return np.flatnonzero((labels.names == name) & whole & tall & ~crowded)


def _outlined(outlines: Outlines, box: Array) -> Array:
    """(H, W) uint8 opacity of the instances inside `box`; none if something hides part of them."""
    shown, drawn = (np.zeros(outlines.owner.shape, np.uint8) for _ in range(2))
    for number, (name, polygon) in enumerate(zip(outlines.names, outlines.polygons, strict=True)):
        if name in THINGS and (polygon >= box[:2] - 3).all() and (polygon <= box[2:] + 3).all():
            shown[outlines.visible(number)] = 255
            cv2.fillPoly(drawn, [polygon], (255,))
    return shown * (np.count_nonzero(shown) >= LEAST_SHOWN * np.count_nonzero(drawn))


def _guessed(around: Array) -> Array:
    """The opacity of the person in the middle of a picture with a margin."""
    inside = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    x, y = np.meshgrid(np.linspace(-1, 1, around.shape[1] - 2 * MARGIN), np.linspace(-1, 1, ROWS))
    guess = np.full(around.shape[:2], cv2.GC_BGD, np.uint8)
    guess[inside] = np.where(np.abs(x) < 0.75 + 0.25 * y, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    guess[inside][(np.abs(x) < 0.12) & (np.abs(y + 0.3) < 0.58)] = cv2.GC_FGD  # Head and spine.
    cv2.grabCut(around, guess, None, None, None, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    return cv2.GaussianBlur((guess & 1) * np.uint8(255), (3, 3), 0)


def cut_out(example: Example, row: int, outlines: Outlines | None = None) -> Cutout | None:
    """None if it has no 3D box, or does not come out cleanly."""
    assert example.labels is not None
    label = example.labels.select(np.array([row]))
    if not label.has_3d[0]:
        return None
    corner = label.boxes[0, :2]
    size = label.boxes[0, 2:] - label.boxes[0, :2]
    padded = np.array([max(8, round(ROWS * size[0] / size[1])), ROWS]) + 2 * MARGIN

    def patch(picture: Array) -> Array:
        region = np.rint(padded * size[1] / ROWS).astype(int).tolist()
        part = cv2.getRectSubPix(picture, region, (corner + size / 2).tolist())
        return cv2.resize(part, padded.tolist(), interpolation=cv2.INTER_AREA)

    around = patch(example.image)
    opacity = patch(_outlined(outlines, label.boxes[0])) if outlines else _guessed(around)
    pixels = np.dstack([around, opacity])[MARGIN:-MARGIN, MARGIN:-MARGIN]
    has_feet = pixels[-ROWS // 8 :, :, 3].mean() > 25
    if not (has_feet and FILL[0] < pixels[..., 3].mean() / 255 < FILL[1]):
        return None
    return Cutout(
        pixels,
        float(around.mean()),
        label,
        (example.camera.project(label.centres[0]) - corner) / size,
        label.centres[0, 2] * size[1] / example.camera.fy,
    )
