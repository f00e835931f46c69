"""The network's view of a camera, and the way back from it.

The network always sees an ideal pinhole with square pixels, looking the same way as the real
camera. So metres in the view's frame are metres in the camera's.

source: the real camera, or its image.
pinhole, view: that ideal camera.
input limit: how large a model lets the view be.
"""

import functools
import math

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.io.images import MIN_SIDE, resized_map

SIDE_MULTIPLE = 32  # The backbone's coarsest stride.
RAY_STRIDE = 8
PADDING = (114, 114, 114)
MIN_CELLS = 4  # A side. Proposals need enough places to choose from.
# The view's focal length in pixels. An image is enlarged to the usual one where the budget allows,
# and shrunk to the longest. Rather than go under the shortest, a wide lens loses its rim.
SHORTEST_FOCAL, USUAL_FOCAL, LONGEST_FOCAL = 360.0, 700.0, 1000.0
WIDEST = np.array([2.7, 1.5])  # Tangents of half angles, in the proportion in which the rim goes.
EDGE_RATIO = 1.25  # Neighbouring depths further apart than this lie on different surfaces.
# So many pixels in the camera's own shape, or one width and height.
InputLimit = int | tuple[int, ...]


def ray_input(view: Camera) -> Array:
    """(3, H / 8, W / 8) float32 rays (u - cx, v - cy, f), whose z tells the focal length."""
    u, v = (np.arange(0, side, RAY_STRIDE) + (RAY_STRIDE - 1) / 2 for side in view.size)
    return np.array(np.broadcast_arrays(u - view.cx, v[:, None] - view.cy, view.fx), np.float32)


@functools.lru_cache(8)
def ray_extent(camera: Camera) -> tuple[Array, Array]:
    """The least and most x / z and y / z in view. Past them a lens's curve folds back."""
    u, v = (np.linspace(-0.5, side - 0.5, 65) for side in camera.size)
    rays = camera.rays(np.stack(np.meshgrid(u, v), axis=-1))[..., :2]
    return np.nanmin(rays, axis=(0, 1)), np.nanmax(rays, axis=(0, 1))


def fit_pinhole(camera: Camera, input_limit: InputLimit) -> Camera:
    """The view of `camera`, as sharp as `input_limit` allows."""
    low, high = ray_extent(camera)
    if isinstance(input_limit, tuple):
        columns, rows = np.array(input_limit)[:, None] // SIDE_MULTIPLE
        # A small input is meant to be coarse, and keeps the rim of an ordinary lens.
        shortest = min(SHORTEST_FOCAL, input_limit[0] / 3, input_limit[1] / 1.5)
    else:
        cells = input_limit // SIDE_MULTIPLE**2
        shortest = SHORTEST_FOCAL
        columns = np.arange(MIN_CELLS, cells // MIN_CELLS + 1)
        rows = cells // columns
    for share in np.linspace(1, 0.2, 41):
        low, high = np.maximum(low, -share * WIDEST), np.minimum(high, share * WIDEST)
        across, down = (high - low).clip(min=1e-3)
        # Of all the grids of cells within the budget, the one that holds the sharpest picture.
        affordable = np.minimum(columns / across, rows / down).max() * SIDE_MULTIPLE
        if affordable >= shortest:
            break
    focal = float(min(affordable, max(camera.fx, camera.fy, USUAL_FOCAL), LONGEST_FOCAL))
    width, height = (
        max(MIN_CELLS, math.ceil(side * focal / SIDE_MULTIPLE - 1e-6)) * SIDE_MULTIPLE
        for side in (across, down)
    )
    if isinstance(input_limit, tuple):
        width, height = input_limit
    cx, cy = (float(value) for value in -low * focal - 0.5)
    return Camera(width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy)


def carry_boxes(
    boxes: Array, source: Camera, target: Camera, rotation: Array | None = None
) -> Array:
    """(N, 4) boxes in one camera's pixels to those of another at the same place."""
    left, top, right, bottom = boxes.T
    x, y = (left + right) / 2, (top + bottom) / 2
    # An object touches its box along the sides; under a lens the corners would overshoot.
    rays = source.rays(np.array([left, y, x, top, right, y, x, bottom]).T.reshape(-1, 4, 2))
    pixels = target.project(rays if rotation is None else rays @ rotation.T)
    return np.concatenate([pixels.min(axis=1), pixels.max(axis=1)], axis=1)


def _is_resize(source: Camera, target: Camera) -> bool:
    """Pinholes that share their top left corner are a plain resize apart."""
    corner = target.project(source.rays(np.array([-0.5, -0.5]))) + 0.5
    return not (source.distortion or target.distortion) and bool(np.abs(corner).max() < 0.01)


def _scale(source: Camera, target: Camera) -> tuple[float, float]:
    return target.fx / source.fx, target.fy / source.fy


def _interpolated(depth: Array, scale: tuple[float, float]) -> Array:
    """Smooth within each surface. Interpolating across an edge would hang points in the air.

    Poisoned with NaN, the interpolation fails exactly there, and the nearest cell's value stands.
    """
    fx, fy = scale
    nearest_around = cv2.erode(np.fmin(depth, np.float32("inf")), np.ones((3, 3), np.uint8))
    surfaces = np.where(depth / EDGE_RATIO < nearest_around, depth, np.float32("nan"))
    smooth = cv2.resize(surfaces, None, fx=fx, fy=fy)
    nearest = cv2.resize(depth, None, fx=fx, fy=fy, interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(nearest, np.isnan(smooth).view(np.uint8), smooth)


class _Warp:
    """Resamples images of the camera `source` into images of the camera `target`."""

    def __init__(self, source: Camera, target: Camera, *, unseen: float | None = None) -> None:
        """Maps of measures state their `unseen` value, and take their nearest pixel's."""
        self._size = target.size
        self._fill = PADDING if unseen is None else (unseen,)
        self._method = cv2.INTER_LINEAR if unseen is None else cv2.INTER_NEAREST
        self._scale = _scale(source, target)
        self._map: Array | None = None
        # A resize to the nearest pixel would leave measures up to a pixel off their picture.
        if unseen is not None or not _is_resize(source, target):
            self._map = self._lookup(source, target)
            inside = (self._map >= -0.5) & (self._map <= np.array(source.size, np.float32) - 0.5)
            self._map[~(inside[..., 0] & inside[..., 1])] = -8
        if self._map is not None and unseen is not None:  # As whole numbers, it is faster.
            self._map = np.rint(self._map).astype(np.int16)

    @staticmethod
    def _lookup(source: Camera, target: Camera) -> Array:
        # Lenses are smooth, so solve on a coarse grid, one cell wider all round, and interpolate.
        step = max(4, max(target.size) // 256)
        u, v = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in target.size)
        rays = target.rays(np.stack(np.meshgrid(u, v), axis=-1))
        pixels = source.project(rays)
        # Past its valid radius a lens polynomial folds back into the picture.
        pixels[~(np.abs(source.rays(pixels) - rays).max(axis=-1) < 1e-2)] = np.nan
        fine = cv2.resize(pixels.astype(np.float32), None, fx=step, fy=step)
        return np.ascontiguousarray(fine[step : step + target.height, step : step + target.width])

    def __call__(self, image: Array) -> Array:
        border = cv2.BORDER_CONSTANT
        if self._map is None:
            width, height = self._size
            fx, fy = self._scale
            part = image if fx == fy == 1 else cv2.resize(image, None, fx=fx, fy=fy)
            part = part[:height, :width]
            below = height - part.shape[0]
            right = width - part.shape[1]
            return cv2.copyMakeBorder(part, 0, below, 0, right, border, value=self._fill)
        return cv2.remap(image, self._map, None, self._method, None, border, self._fill)  # type: ignore[call-overload, no-any-return]


class View:
    """Carries one camera's images to the network, and boxes and depth back."""

    def __init__(self, camera: Camera, input_limit: InputLimit) -> None:
        self.camera = camera
        self.pinhole = fit_pinhole(camera, input_limit)
        self.rays = ray_input(self.pinhole)
        # Interpolation alone would skip most pixels of a much larger image, so average it first.
        excess = min(camera.fx, camera.fy) / self.pinhole.fx
        most = max(1, min(int(excess * 0.8), min(camera.size) // MIN_SIDE))
        self._halvings = int(math.log2(most))  # OpenCV halves five times as fast as it thirds.
        shrink = 2**self._halvings
        width, height = (side // shrink for side in camera.size)
        whole_cells = camera.cropped(0, 0, width * shrink, height * shrink)
        self._to_view = _Warp(whole_cells.resized(width, height), self.pinhole)
        # Depth has far less detail than a large image, so it is resampled at about the view's size.
        step = max(1, round(math.sqrt(camera.width * camera.height / np.prod(input_limit))))
        self.depth_camera = camera.resized(*(max(MIN_SIDE, side // step) for side in camera.size))
        self._coarse: dict[tuple[int, ...], Camera] = {}

    def coarse(self, size: tuple[int, ...]) -> Camera:
        """The pinhole whose pixels are the cells of a map of this (width, height)."""
        if size not in self._coarse:
            self._coarse[size] = self.pinhole.resized(*size)
        return self._coarse[size]

    @functools.cached_property
    def _depth_to_view(self) -> _Warp:
        return _Warp(self.camera, self.pinhole, unseen=0)

    @functools.cached_property
    def _depth_from_view(self) -> _Warp | None:
        """None where the image is just the view's top left part, resized."""
        target = self.depth_camera
        covered = (
            np.multiply(_scale(self.pinhole, target), self.pinhole.size)
            > np.array(target.size) - 0.01
        )
        if covered.all() and _is_resize(self.pinhole, target):
            return None
        return _Warp(self.pinhole, target, unseen=np.nan)

    def fit(self, image: Array) -> Array:
        """The camera's (H, W, 3) image as the pinhole would have taken it."""
        for _ in range(self._halvings):
            height, width = (side // 2 for side in image.shape[:2])
            whole_cells = image[: 2 * height, : 2 * width]
            image = cv2.resize(whole_cells, (width, height), interpolation=cv2.INTER_AREA)
        return self._to_view(image)

    def fit_depth(self, metres: Array) -> Array:
        """A float32 map of the image's size, likewise. Holes and what is no number become 0."""
        fitted = self._depth_to_view(metres)
        return np.where(fitted < np.inf, fitted, np.float32(0))

    def shown(self, size: tuple[int, int], hidden: Array | None = None) -> Array:
        """For a coarse map of the view, its cells that show the image, less its `hidden` pixels."""
        clear = np.ones(self.camera.size[::-1], bool) if hidden is None else ~hidden
        warp = _Warp(self.camera, self.coarse(size), unseen=0)
        return warp(clear.view(np.uint8)) > 0

    def boxes_to_source(self, boxes: Array) -> Array:
        """(N, 4) left, top, right, bottom in the view to the same in the image, clipped to it."""
        bounds = carry_boxes(boxes, self.pinhole, self.camera)
        return np.asarray(np.minimum(np.maximum(bounds, 0), np.array(self.camera.size * 2) - 1))

    def depth_to_source(self, depth: Array, size: tuple[int, int] | None = None) -> Array:
        """A coarse float32 map of the view to the image, at its size or `size`. Unseen is NaN."""
        cells = self.coarse(depth.shape[::-1])
        if self._depth_from_view:
            fine = self._depth_from_view(_interpolated(depth, _scale(cells, self.pinhole)))
        else:
            width, height = self.depth_camera.size
            fine = _interpolated(depth, _scale(cells, self.depth_camera))[:height, :width]
        return resized_map(fine, size or self.camera.size)
