"""Dense depth labels: stereo matching, aligned with LiDAR where there is any."""

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.kitti import Calibration
from darcnn_ros.datasets.kitti.lidar import measured_depth
from darcnn_ros.datasets.layout import FrameFiles
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import read_image

DISPARITIES = 128  # 3 m on KITTI's rig.
MIN_DISPARITY = 4.0  # px. Below this, half a pixel of error is over a tenth of the distance.
MIN_TEXTURE = 1.0  # Grey levels a pixel along the row. Sky and blown-out walls have less.
MIN_POINTS = 200  # To align with.


def _match(left: Array, right: Array) -> Array:
    matcher = cv2.StereoSGBM.create(
        numDisparities=DISPARITIES,
        blockSize=5,
        P1=600,
        P2=2400,
        uniquenessRatio=10,
        speckleWindowSize=150,
        speckleRange=2,
        preFilterCap=63,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # The matcher leaves its first DISPARITIES columns empty, so give it some to spare.
    padded = [
        cv2.copyMakeBorder(image, 0, 0, DISPARITIES, 0, cv2.BORDER_REPLICATE)
        for image in (left, right)
    ]
    return matcher.compute(*padded)[:, DISPARITIES:].astype(np.float32) / 16


def trusted_disparity(left: Array, right: Array) -> Array:
    """(H, W) pixels; 0 where the two directions disagree or there is nothing to match."""
    disparity = _match(left, right)
    from_right = _match(cv2.flip(right, 1), cv2.flip(left, 1))[:, ::-1]
    columns = np.rint(np.arange(left.shape[1]) - disparity).astype(int)
    seen_back = np.take_along_axis(from_right, columns.clip(0, left.shape[1] - 1), axis=1)
    gradient = cv2.Sobel(cv2.cvtColor(left, cv2.COLOR_BGR2GRAY), cv2.CV_32F, 1, 0, scale=1 / 8)
    textured = cv2.blur(np.abs(gradient), (9, 9)) > MIN_TEXTURE
    agreed = (columns >= 0) & (np.abs(seen_back - disparity) <= 1)
    return np.where(agreed & textured & (disparity > MIN_DISPARITY), disparity, np.float32(0))


def align(disparity: Array, lidar_disparity: Array) -> Array:
    """Correct `disparity` by a robust line, and drop it where LiDAR nearby contradicts it."""
    both = (disparity > 0) & (lidar_disparity > 0)
    if both.sum() < MIN_POINTS:
        return disparity
    pairs = np.stack([disparity[both], lidar_disparity[both]], axis=1)
    dx, dy, x, y = cv2.fitLine(pairs, cv2.DIST_HUBER, 0.5, 0.01, 0.001).ravel()
    aligned = np.where(disparity > 0, y + (disparity - x) * dy / dx, np.float32(0))
    wrong = both & (np.abs(aligned - lidar_disparity) > np.maximum(1, 0.08 * lidar_disparity))
    wrong_near, checked_near = (
        cv2.blur(mask.astype(np.float32), (15, 15)) for mask in (wrong, both)
    )
    aligned[wrong_near > 0.3 * checked_near + 1e-6] = 0
    return aligned


def densify(left: Array, right: Array, focal_baseline: float, lidar: Array | None) -> Array:
    """(H, W) float32 metres, 0 for no value. `lidar` is a sparse map of the same kind, and wins."""

    def invert(values: Array) -> Array:
        return np.divide(focal_baseline, values, out=np.zeros_like(values), where=values > 0)

    disparity = trusted_disparity(left, right)
    if lidar is None:
        return invert(disparity)
    return np.where(lidar > 0, lidar, invert(align(disparity, invert(lidar))))


def densify_frame(frame: FrameFiles) -> Array:
    if frame.right_image is None or frame.calibration is None:
        lacking = "right image" if frame.calibration else "calibration"
        raise InputError(f"{frame.image}: has no {lacking}")
    left = read_image(frame.image)
    right = read_image(frame.right_image)
    if left.shape != right.shape:
        raise InputError(f"{frame.right_image}: not the size of {frame.image}")
    calibration = Calibration(frame.calibration)
    camera = calibration.camera(left.shape[1], left.shape[0])
    return densify(left, right, camera.fx * calibration.baseline(), measured_depth(frame, camera))
