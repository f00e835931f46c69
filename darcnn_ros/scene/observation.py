"""One frame's results, each made when it is first asked for. Boxes need not wait for the depth."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import View, carry_boxes
from darcnn_ros.scene.ground import UP, Plane, fit_seen_ground
from darcnn_ros.scene.mask import Mask
from darcnn_ros.scene.mounting import HEIGHTS, Mounting
from darcnn_ros.scene.relief import Relief
from darcnn_ros.scene.rough_boxes import rough_box
from darcnn_ros.scene.scan import make_scan
from darcnn_ros.scene.types import Box3D, Detection, Scan, Scene, changed

USUAL_HEIGHT = 1.5  # Metres. It only picks the band that is scanned, where no ground shows.
# Standard deviations of how far a box's bottom lies under the camera: metres, and for each metre.
FOOT_SIGMA, FOOT_SIGMA_PER_METRE = 0.12, 0.02
GROUNDS_OWN_ERROR = 0.1  # Of the logarithm of its depth: so much says nothing of what stands on it.


def _rescaled(relief: Relief, scale: float) -> Relief:
    shared = math.copysign(max(0, abs(math.log(scale)) - GROUNDS_OWN_ERROR), scale - 1)
    assert relief.is_ground is not None
    scales = np.where(relief.is_ground, np.float32(scale), np.float32(math.exp(shared)))
    return relief._replace(metres=relief.metres * scales)


def _far_normal(relief: Relief, near: Plane) -> Array:
    """Near by, the network confuses a camera's height with its pitch. The far road parts them."""
    return (fit_seen_ground(relief.ground_points(80, 2000), by_range=True) or near).normal


def _on_known_ground(box: Box3D, ground: Plane) -> Box3D:
    """Moved along its ray towards where it would stand on the ground, as far as that is surer."""
    x, y, z = box.center
    drop = box.height / 2 - float(ground.normal @ box.center)
    if drop < 0.2 * ground.height:
        return box
    own_variance = (box.z_sigma / z) ** 2
    foot_variance = (FOOT_SIGMA**2 + (FOOT_SIGMA_PER_METRE * z) ** 2) / ground.height**2
    scale = math.pow(ground.height / drop, own_variance / (own_variance + foot_variance))
    return changed(
        box,
        center=(x * scale, y * scale, z * scale),
        length=box.length * scale,
        width=box.width * scale,
        height=box.height * scale,
        z_sigma=box.z_sigma * scale,
    )


def stood_on(detection: Detection, ground: Plane | None) -> Detection:
    """With its 3D box tilted to the ground."""
    if detection.box3d is None or ground is None:
        return detection
    return changed(detection, box3d=changed(detection.box3d, up=tuple(ground.normal.tolist())))


class Observation:
    """`scene` has the detections and the ground. `completed` adds the depth and the scan."""

    def __init__(
        self,
        detections: Sequence[Detection],
        view: View,
        relief: Relief | None = None,
        *,
        measured: Array | None = None,
        mounting: Mounting | None = None,
        mask: Mask | None = None,
    ) -> None:
        """`measured` is an RGB-D model's own depth, which takes the place of a `relief`."""
        self._view = view
        self._relief = relief
        self._measured = measured
        self._mask = mask
        self._mounting = mounting if mounting and mounting.is_possible else None
        self.warning = ""  # Of a mounting that the picture belies.
        points = relief.ground_points() if relief else np.zeros((0, 3))
        self.seen_ground = ground = fit_seen_ground(points)
        if relief and ground and self._mounting:
            height, normal = self._mounting
            normal = _far_normal(relief, ground) if normal is None else normal
            # The fitted plane's own height would carry its tilt's error back to under the camera.
            seen_height = max(HEIGHTS[0], float(np.median(-points @ normal)))
            self.seen_ground = Plane(ground.normal, seen_height)
            self._relief = _rescaled(relief, height / seen_height)
            ground = fit_seen_ground(points * (height / seen_height), foot=-height * normal)
        placed = (stood_on(self._placed(detection, ground), ground) for detection in detections)
        self.scene = Scene(tuple(placed), None, ground)

    def _placed(self, detection: Detection, ground: Plane | None) -> Detection:
        if detection.box3d is None and self._relief:
            (box,) = carry_boxes(np.array([detection.box]), self._view.camera, self._relief.camera)
            known = np.isfinite(box).all()
            return changed(detection, box3d=rough_box(box, self._relief, ground) if known else None)
        if detection.box3d and ground and self._mounting:
            return changed(detection, box3d=_on_known_ground(detection.box3d, ground))
        return detection

    @property
    def has_depth(self) -> bool:
        return self._relief is not None or self._measured is not None

    @property
    def has_scan(self) -> bool:
        return self._relief is not None and bool(self._relief.shown.any())

    def depth_at(self, size: tuple[int, int]) -> Array | None:
        """At another (width, height) than the image's, which costs less if it is smaller."""
        if self._relief:
            depth = self._view.depth_to_source(self._relief.metres, size)
        elif self._measured is not None:
            depth = cv2.resize(self._measured, size, interpolation=cv2.INTER_NEAREST)
        else:
            return None
        if self._mask:
            np.copyto(depth, np.nan, where=self._mask.hidden(*size))
        return depth

    @functools.cached_property
    def depth(self) -> Array | None:
        return self.depth_at(self._view.camera.size)

    @functools.cached_property
    def compact_depth(self) -> Array | None:
        """At the least size from which `depth` is only `enlarged`."""
        size = self._view.depth_camera.size
        is_smaller = self._relief and not self._mask and size != self._view.camera.size
        return self.depth_at(size) if is_smaller else self.depth

    @functools.cached_property
    def scan(self) -> Scan | None:
        if self._relief is None or not self.has_scan:
            return None
        # A wall right ahead hides the ground, and must show all the same.
        height, normal = self._mounting or Mounting(USUAL_HEIGHT)
        ground = self.scene.ground or Plane(np.array(UP) if normal is None else normal, height)
        return make_scan(self._relief, ground, [box for _, box in self.scene.with_3d_boxes()])

    def completed(self, scene: Scene | None = None, *, compact: bool = False) -> Scene:
        """`scene`, by default its own, with the depth and the scan."""
        depth = self.compact_depth if compact else self.depth
        return changed(scene or self.scene, depth=depth, scan=self.scan)
