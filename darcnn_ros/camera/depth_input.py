"""The depth that an RGB-D model is given: float metres, aligned with the image."""

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.io.images import resized_map, same_proportions


def check_depth(depth: Array, image: Array) -> None:
    if not isinstance(depth, np.ndarray) or depth.dtype.kind != "f" or depth.ndim != 2:
        found = f"{depth.dtype} {depth.shape}" if hasattr(depth, "dtype") else type(depth).__name__
        raise InputError(f"the depth must be a float array of metres, of shape (H, W), not {found}")
    rows, columns = depth.shape
    height, width = image.shape[:2]
    if not same_proportions(depth.shape, image.shape):
        raise InputError(
            f"the depth is {columns}x{rows}, so it is not aligned with the {width}x{height} image"
        )
    if not ((depth > 0) & (depth < np.inf)).any():
        raise InputError("the depth is all holes")


def at_image_size(depth: Array, image: Array) -> Array:
    """A float32 copy. What is no distance, such as 0, turns to NaN; +Inf stays."""
    metres = np.where(depth > 0, depth, np.nan).astype(np.float32, order="C", copy=False)
    return resized_map(metres, image.shape[1::-1])
