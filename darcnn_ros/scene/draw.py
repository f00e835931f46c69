"""Pictures of a `Scene`: boxes on the image, depth in colour, and the view from above."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.ground import UP, Plane
from darcnn_ros.scene.scan import FARTHEST as FARTHEST_SCANNED
from darcnn_ros.scene.types import BOX_EDGES, Box3D, Detection, Scan, Scene, corners

NEAREST, FARTHEST = 2.5, 90.0  # Metres at the two ends of the depth colours.
MAP_RANGE = 60.0
MAX_SIDE = 1280  # Of an overlay's image. Larger ones are shrunk.
STACKED_ROWS = 540  # At most, of an image over its depth: together they fit a 1080p screen.
_SKY = (235, 215, 190)
_UNKNOWN = (0, 0, 0)
_BACKGROUND = (32, 28, 26)
_FREE = (62, 66, 48)
_OBSTACLE = (245, 245, 245)
_SCALE_MARKS = (3, 5, 10, 20, 40, 80)  # Metres.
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


def class_colours(classes: Sequence[str]) -> dict[str, Colour]:
    """BGR by name in lower case. A new class takes the bright colour furthest from all others."""
    colours = dict(_CLASS_COLOURS)
    offered = np.array(list(itertools.product(range(30, 256, 45), repeat=3)))
    offered = offered[(offered.max(axis=1) >= 210) & (np.ptp(offered, axis=1) >= 90)]
    for name in map(str.lower, classes):
        if name not in colours:
            gaps = np.linalg.norm(offered[:, None] - list(colours.values()), axis=2).min(axis=1)
            colours[name] = tuple(offered[gaps.argmax()].tolist())
    return colours


class Style(NamedTuple):
    """How detections look, in every picture and marker."""

    colours: Mapping[str, Colour] = _CLASS_COLOURS
    trusting: bool = False  # Unconfirmed tracks are drawn whole, as at a sequence's start.

    def colour(self, detection: Detection) -> Colour:
        return self.colours.get(detection.label.lower(), _OBSTACLE)

    def plays_down(self, detection: Detection) -> bool:
        """So that passing mistakes do not flash."""
        return detection.doubtful and not self.trusting


PLAIN = Style()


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


def _edge_lines(boxes: Array, camera: Camera) -> list[Array]:
    """For each box of (N, 8, 3) corners, the (pieces, 2, 2) pixels of its edges."""
    edges = boxes[:, np.array(BOX_EDGES)]
    # In short pieces, where a lens bends them or some pass beside or behind the camera.
    whole = not camera.distortion and (np.abs(boxes[..., :2]) < 2 * boxes[..., 2:]).all()
    shares = np.linspace(0, 1, 2 if whole else 5)[:, None]
    points = edges[:, :, :1] + (edges[:, :, 1:] - edges[:, :, :1]) * shares
    pieces = np.stack([points[:, :, :-1], points[:, :, 1:]], axis=3).reshape(len(boxes), -1, 2, 3)
    ahead = (np.abs(pieces[..., :2]) < 2 * pieces[..., 2:]).all(axis=(2, 3))
    return np.split(camera.project(pieces[ahead]), np.cumsum(ahead.sum(axis=1))[:-1])


def _as_pictured(detection: Detection, box: Box3D) -> Box3D:
    """Where this frame shows it, with its track's heading, which does not flip."""
    track = detection.track
    return replace(box, yaw=track.yaw) if track and track.yaw is not None else box


def draw_boxes(
    image: Array,
    scene: Scene,
    camera: Camera | None,
    style: Style = PLAIN,
    most_rows: int = MAX_SIDE,
) -> Array:
    """A copy of the image, at most `MAX_SIDE` a side, with each object's boxes and caption."""
    scale = min(1.0, MAX_SIDE / image.shape[1], most_rows / len(image))
    size = (max(32, round(image.shape[1] * scale)), max(32, round(image.shape[0] * scale)))
    picture = cv2.resize(image, size)
    camera = camera and camera.resized(*size)
    placed = [pair for pair in scene.with_3d_boxes() if not style.plays_down(pair[0])]
    if camera and placed:
        edges = _edge_lines(corners([_as_pictured(*pair) for pair in placed]), camera)
        for (detection, _), lines in zip(placed, edges, strict=True):
            _lines(picture, lines, style.colour(detection))
    captions: list[tuple[int, int, int]] = []
    for detection in scene.detections:
        colour = style.colour(detection)
        left, top, right, bottom = (round(side * scale) for side in detection.box)
        if style.plays_down(detection):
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


def _draw_scan(picture: Array, scan: Scan, scale: float, origin: tuple[int, int]) -> None:
    """Free space as a pale fan, and a stroke across each bearing that ends at something."""
    angles = np.radians(scan.bearings[:, None] + (-0.5, 0.5))
    reach = np.nan_to_num(scan.ranges.clip(max=FARTHEST_SCANNED))  # Past it, only boxes are known.
    ends = origin - scale * reach[:, None, None] * np.stack([np.sin(angles), np.cos(angles)], -1)
    fan = np.rint(np.vstack([origin, ends.reshape(-1, 2)])).astype(np.int32)
    cv2.fillPoly(picture, [fan], _FREE)
    _lines(picture, ends[scan.ranges < FARTHEST_SCANNED], _OBSTACLE)


def draw_from_above(scene: Scene, width: int, height: int, style: Style = PLAIN) -> Array:
    """Free space, footprints and headings around a camera at the bottom, looking up the picture."""
    empty, scale, origin = _empty_map(width, height)
    picture = empty.copy()
    if scene.scan:
        _draw_scan(picture, scene.scan, scale, origin)
        cv2.max(picture, empty, picture)  # The rings show through.
    shown = [d for d in (*scene.detections, *scene.hidden) if not style.plays_down(d)]
    placed = [(detection, box) for detection in shown if (box := detection.tracked_box3d())]
    forward_left = (scene.ground or Plane(np.array(UP), 0)).axes[:2]
    footprints = origin - scale * (corners([box for _, box in placed]) @ forward_left.T)[..., ::-1]
    for (detection, _), ground in zip(placed, footprints, strict=True):
        front = ground[:2].mean(axis=0)
        outline = [front, *ground[[1, 5, 4, 0]], front, ground.mean(axis=0)]
        thickness = 1 if detection in scene.hidden else 2
        _lines(picture, np.array([outline]), style.colour(detection), thickness)
    return np.asarray(picture)


@functools.lru_cache(2)
def _depth_scale(width: int) -> Array:
    """A strip of the depth's colours, with metres on it."""
    metres = np.geomspace(NEAREST, FARTHEST, width, dtype=np.float32)
    strip = colour_depth(np.tile(metres, (14, 1)))
    for mark in _SCALE_MARKS:
        at = (max(0, min(int(np.searchsorted(metres, mark)) - 12, width - 30)), 11)
        ink = (0, 0, 0) if 4 < mark < 50 else (255, 255, 255)
        cv2.putText(strip, f"{mark} m", at, _FONT, 0.35, ink, 1, cv2.LINE_AA)
    return strip


def _with_scale(picture: Array) -> Array:
    strip = _depth_scale(min(picture.shape[1], 360))
    picture[-len(strip) :, : strip.shape[1]] = strip
    return picture


def draw_depth(depth: Array, size: tuple[int, int]) -> Array:
    """In colour at this (width, height), over its scale."""
    width, height = size
    small = cv2.resize(depth, (width // 3, height // 3), interpolation=cv2.INTER_NEAREST)
    return _with_scale(cv2.resize(colour_depth(small), size))


def _dotted(image: Array, where: Array, colours: Array) -> Array:
    """The image dimmed and at most `MAX_SIDE` a side, with dots at (N, 2) rows and columns."""
    scale = min(1.0, MAX_SIDE / max(image.shape))
    picture = cv2.resize(image, None, fx=scale, fy=scale) // 3 * 2
    rows, columns = (where * scale).astype(int).clip(0, np.array(picture.shape[:2]) - 2).T
    for down, across in itertools.product((0, 1), repeat=2):
        picture[rows + down, columns + across] = colours
    return np.asarray(picture)


def draw_points(image: Array, measured: Array) -> Array:
    """A LiDAR's points on their image, in the depth's colours."""
    known = measured > 0
    colours = colour_depth(np.append(measured[known], 0)[None])[0, :-1]
    return _with_scale(_dotted(image, np.argwhere(known), colours))


def draw_comparison(image: Array, measured: Array, found: Array) -> Array:
    """The points by how far off the depth is, over the depth. 0 in either map is no value."""
    known = measured > 0
    ratios = np.where(found[known] > 0, found[known], np.inf) / measured[known]
    near_to_far = np.array(
        [(255, 90, 40), (255, 220, 90), (80, 220, 60), (60, 220, 255), (40, 40, 255)]
    )
    dotted = _dotted(
        image, np.argwhere(known), near_to_far[np.digitize(ratios, [0.75, 0.9, 1.1, 1.3])]
    )
    return np.vstack([dotted, draw_depth(found, dotted.shape[1::-1])])


def draw_overlay(image: Array, scene: Scene, camera: Camera | None, style: Style = PLAIN) -> Array:
    """Boxes over depth, beside the view from above. Without metres, only the boxes."""
    if camera is None:
        return draw_boxes(image, scene, camera, style)
    boxes = draw_boxes(image, scene, camera, style, STACKED_ROWS)
    height, width = boxes.shape[:2]
    if scene.depth is None:
        return np.hstack([boxes, draw_from_above(scene, height * 9 // 16, height, style)])
    above = draw_from_above(scene, height * 9 // 8, 2 * height, style)
    picture = np.empty((2 * height, width + above.shape[1], 3), np.uint8)
    picture[:height, :width] = boxes
    picture[:, width:] = above
    picture[height:, :width] = draw_depth(scene.depth, (width, height))
    return picture
