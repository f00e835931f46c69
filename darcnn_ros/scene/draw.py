"""Pictures of a `Scene`: boxes on the image, depth in colour, and the view from above."""

import functools
import math
import zlib
from collections.abc import Iterable

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.types import BOX_EDGES, Box3D, Detection, Scene, box_corners

NEAREST, FARTHEST = 2.5, 90.0  # Metres at the two ends of the depth colours.
MAP_RANGE = 60.0
MAX_SIDE = 1280  # Of an overlay's image. Larger ones are shrunk.
_SKY = (235, 215, 190)
_UNKNOWN = (0, 0, 0)
_BACKGROUND = (32, 28, 26)
_CLASS_COLOURS = {
    "car": (80, 220, 60),
    "van": (255, 200, 40),
    "truck": (40, 150, 255),
    "bus": (255, 140, 150),
    "motorcycle": (90, 90, 255),
    "pedestrian": (200, 90, 255),
    "cyclist": (60, 235, 255),
}
_FONT = cv2.FONT_HERSHEY_SIMPLEX
Colour = tuple[int, int, int]


def class_colour(label: str) -> Colour:
    """BGR, the same in every picture and marker."""
    name = label.lower()
    palette = list(_CLASS_COLOURS.values())
    return _CLASS_COLOURS.get(name) or palette[zlib.crc32(name.encode()) % len(palette)]


def caption(detection: Detection) -> str:
    name = f"{detection.label} #{detection.track.id}:" if detection.track else detection.label
    box = detection.tracked_box3d()
    return f"{name} {box.center[2]:.0f} m" if box else f"{name} {detection.score:.0%}"


def _depth_palette() -> Array:
    palette = cv2.applyColorMap(np.arange(255, -1, -1, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(
        256, 1, 3
    )
    palette[0] = _UNKNOWN
    palette[255] = _SKY
    return palette


_DEPTH_PALETTE = _depth_palette()


def colour_depth(depth: Array) -> Array:
    """Red near and blue far, on a log scale. Sky is pale, and what has no value black."""
    level = (
        np.log(depth.clip(NEAREST, FARTHEST) / NEAREST) * (253 / math.log(FARTHEST / NEAREST)) + 1.5
    )
    index = np.where(depth > 0, level, 0).astype(np.uint8)
    index[depth == np.inf] = 255
    return cv2.applyColorMap(index, _DEPTH_PALETTE)


def _lines(picture: Array, lines: Array, colour: Colour, thickness: int = 1) -> None:
    """(N, points, 2) pixels, drawn to a sixteenth of one."""
    fixed = np.rint(lines.clip(-1e4, 1e4) * 16).astype(np.int32)
    cv2.polylines(picture, list(fixed), False, colour, thickness, cv2.LINE_AA, shift=4)


def _edge_lines(corners: Array, camera: Camera) -> list[Array]:
    """For each box of (N, 8, 3) corners, the (pieces, 2, 2) pixels of its edges."""
    edges = corners[:, np.array(BOX_EDGES)]
    # In short pieces, where a lens bends them or some pass beside or behind the camera.
    whole = not camera.distortion and (np.abs(corners[..., :2]) < 2 * corners[..., 2:]).all()
    shares = np.linspace(0, 1, 2 if whole else 5)[:, None]
    points = edges[:, :, :1] + (edges[:, :, 1:] - edges[:, :, :1]) * shares
    pieces = np.stack([points[:, :, :-1], points[:, :, 1:]], axis=3).reshape(len(corners), -1, 2, 3)
    ahead = (np.abs(pieces[..., :2]) < 2 * pieces[..., 2:]).all(axis=(2, 3))
    return np.split(camera.project(pieces[ahead]), np.cumsum(ahead.sum(axis=1))[:-1])


def _corners(boxes: Iterable[Box3D]) -> Array:
    rows = [(*box.center, box.length, box.width, box.height, box.yaw) for box in boxes]
    table = np.array(rows).reshape(-1, 7)
    return box_corners(table[:, :3], table[:, 3:6], table[:, 6])


def draw_boxes(image: Array, scene: Scene, camera: Camera | None) -> Array:
    """A copy of the image, at most `MAX_SIDE` a side, with each object's boxes and caption.

    A doubtful one gets only a thin outline, so that passing mistakes do not flash.
    """
    scale = min(1.0, MAX_SIDE / max(image.shape))
    size = (max(32, round(image.shape[1] * scale)), max(32, round(image.shape[0] * scale)))
    picture = cv2.resize(image, size)
    camera = camera and camera.resized(*size)
    placed = [
        (detection, box) for detection, box in scene.with_3d_boxes() if not detection.doubtful
    ]
    if camera and placed:
        edges = _edge_lines(_corners(box for _, box in placed), camera)
        for (detection, _), lines in zip(placed, edges, strict=True):
            _lines(picture, lines, class_colour(detection.label))
    captions: list[tuple[int, int, int]] = []
    for detection in scene.detections:
        colour = class_colour(detection.label)
        left, top, right, bottom = (round(side * scale) for side in detection.box)
        if detection.doubtful:
            cv2.rectangle(picture, (left, top), (right, bottom), colour)
            continue
        box3d = detection.box3d
        cv2.rectangle(
            picture,
            (left, top),
            (right, bottom),
            (255, 255, 255) if box3d else colour,
            1 if box3d else 2,
        )
        text = caption(detection)
        width = cv2.getTextSize(text, _FONT, 0.4, 1)[0][0] + 4
        left, top = min(left, size[0] - width), max(top, 14)
        while top > 28 and any(
            left < b and a < left + width and abs(top - y) < 14 for a, b, y in captions
        ):
            top -= 14
        captions.append((left, left + width, top))
        cv2.rectangle(picture, (left, top - 13), (left + width, top), colour, cv2.FILLED)
        cv2.putText(picture, text, (left + 2, top - 3), _FONT, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    return picture


@functools.lru_cache(2)
def _empty_map(width: int, height: int) -> tuple[Array, float, tuple[int, int]]:
    """The rings of distance, with their pixels a metre and their centre."""
    picture = cv2.resize(np.array([[_BACKGROUND]], np.uint8), (width, height))
    scale = height / (MAP_RANGE + 6)
    origin = (width // 2, height - 10)
    for metres in range(10, int(MAP_RANGE) + 1, 10):
        radius = round(metres * scale)
        cv2.circle(picture, origin, radius, (75, 70, 66), 1)
        cv2.putText(
            picture,
            f"{metres} m",
            (4, origin[1] - radius),
            _FONT,
            0.4,
            (170, 165, 160),
            1,
            cv2.LINE_AA,
        )
    cv2.drawMarker(picture, origin, (255, 255, 255), cv2.MARKER_TRIANGLE_UP, 10)
    return picture, scale, origin


def draw_from_above(scene: Scene, width: int, height: int) -> Array:
    """Footprints and headings around a camera at the bottom, looking up the picture."""
    empty, scale, origin = _empty_map(width, height)
    placed = [(d, box) for d in scene.detections if not d.doubtful and (box := d.tracked_box3d())]
    picture = empty.copy()
    corners = _corners(box for _, box in placed)
    footprints = corners[..., ::2] * (scale, -scale) + origin
    for (detection, _), ground in zip(placed, footprints, strict=True):
        front = ground[:2].mean(axis=0)
        outline = [front, *ground[[1, 5, 4, 0]], front, ground.mean(axis=0)]
        _lines(picture, np.array([outline]), class_colour(detection.label), 2)
    return np.asarray(picture)


def draw_overlay(image: Array, scene: Scene, camera: Camera | None) -> Array:
    """Boxes over depth, beside the view from above. Without metres, only the boxes."""
    boxes = draw_boxes(image, scene, camera)
    if camera is None:
        return boxes
    height, width = boxes.shape[:2]
    if scene.depth is None:
        return np.hstack([boxes, draw_from_above(scene, height * 9 // 16, height)])
    depth = cv2.resize(scene.depth, (width // 3, height // 3), interpolation=cv2.INTER_NEAREST)
    above = draw_from_above(scene, height * 9 // 8, 2 * height)
    picture = np.empty((2 * height, width + above.shape[1], 3), np.uint8)
    picture[:height, :width] = boxes
    picture[:, width:] = above
    picture[height:, :width] = cv2.resize(colour_depth(depth), (width, height))
    return picture
