"""KITTI's calibration, in its object, tracking and raw spellings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import files_by_stem, read_lines
from darcnn_ros.io.images import IMAGE_SUFFIXES, read_image

RAW_CAMERAS = "calib_cam_to_cam.txt"
LEFT, RIGHT = 2, 3  # The colour cameras.
TRIMMED = 4  # Pixels that an image may lack at its right or bottom, as video codecs cut them.
# The image size of each recording day, by its fx, cx and cy. Object and tracking files state none.
_RIGS = {
    (721.54, 609.56, 172.85): (1242, 375),
    (707.05, 604.08, 180.51): (1224, 370),
    (718.34, 600.39, 181.51): (1238, 374),
    (707.09, 601.89, 183.11): (1226, 370),
    (718.86, 607.19, 185.22): (1241, 376),
}


def rig_size(projection: Sequence[float]) -> tuple[int, int] | None:
    """The size of KITTI's rectified images, if these 12 numbers are the P of one of its rigs."""
    fx, cx, cy = (round(projection[i], 2) for i in (0, 2, 6))
    return _RIGS.get((fx, cx, cy))


def _read_table(path: Path) -> dict[str, list[str]]:
    rows = [line.replace(":", " ", 1).split() for _, line in read_lines(path)]
    k = [word for row in rows for word in row]
    if len(k) == 9 and not k[0][0].isalpha():  # A bare camera matrix, as the depth benchmark has.
        return {"p2": [*k[:3], "0", *k[3:6], "0", *k[6:], "0"]}
    return {row[0].lower(): row[1:] for row in rows if row}


def _rigid(rotation_translation: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, : rotation_translation.shape[1]] = rotation_translation
    return matrix


class Calibration:
    """One calibration file; for a raw drive, `calib_cam_to_cam.txt` and its two siblings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = _read_table(path)

    @property
    def has_camera(self) -> bool:
        return bool(self._table.keys() & {"p2", "p_rect_02"})

    def _matrix(self, shape: tuple[int, ...], *spellings: str) -> Array:
        key = next((key for key in spellings if key.lower() in self._table), None)
        if key is None:
            raise InputError(f"{self.path}: no {' or '.join(spellings)} in this calibration")
        try:
            return np.asarray_chkfinite(self._table[key.lower()], dtype=float).reshape(shape)
        except ValueError as error:
            raise InputError(f"{self.path}: {key} must be {np.prod(shape)} numbers") from error

    def _projection(self, index: int) -> Array:
        return self._matrix((3, 4), f"P{index}", f"P_rect_0{index}")

    def _transform(self, raw_file: str, *spellings: str) -> Array:
        if "p_rect_02" not in self._table:
            return _rigid(self._matrix((3, 4), *spellings))
        sibling = Calibration(self.path.with_name(raw_file))
        return _rigid(np.hstack([sibling._matrix((3, 3), "R"), sibling._matrix((3, 1), "T")]))

    def _known_size(self) -> tuple[int, int] | None:
        if "s_rect_02" in self._table:
            width, height = self._matrix((2,), "S_rect_02")
            return int(width), int(height)
        return rig_size(self._projection(LEFT).ravel().tolist())

    def image_size(self) -> tuple[int, int]:
        """(width, height). Only raw drives state it, so it may take a look at the frame's image."""
        folder = self.path.absolute().parent.with_name("image_2")
        if image := files_by_stem(folder, IMAGE_SUFFIXES).get(self.path.stem):
            height, width = read_image(image).shape[:2]
            return width, height
        if size := self._known_size():
            return size
        raise InputError(
            f"{self.path}: states no image size, and no image lies beside it; give one"
        )

    def camera(self, width: int, height: int, *, own: bool = True) -> Camera:
        """The left colour camera, rectified, for images of this size.

        A frame's `own` file would have changed with any crop but one at the right or bottom.
        """
        (fx, _, cx, _), (_, fy, cy, _), _ = self._projection(LEFT).tolist()
        size = self._known_size() or (width, height)
        least, most = sorted((size[0] - width, size[1] - height))
        if 0 <= least <= TRIMMED and (most <= TRIMMED or (own and "s_rect_02" not in self._table)):
            size = (width, height)
        with naming(self.path):
            if cx >= size[0] or cy >= size[1]:
                raise InputError(
                    f"made for larger images than {width}x{height}: centred on {cx:.0f}, {cy:.0f}"
                )
            return Camera(width=size[0], height=size[1], fx=fx, fy=fy, cx=cx, cy=cy).for_size(
                width, height
            )

    def offset(self, index: int = LEFT) -> Array:
        """(3,) metres to add to a point in the labels' frame (camera 0) for camera `index`."""
        projection = self._projection(index)
        try:
            return np.linalg.solve(projection[:, :3], projection[:, 3])
        except np.linalg.LinAlgError as error:
            raise InputError(f"{self.path}: not calibrated: P{index} is singular") from error

    def baseline(self) -> float:
        """Metres from the left colour camera to the right one."""
        metres = float(self.offset()[0] - self.offset(RIGHT)[0])
        if metres <= 0:
            raise InputError(f"{self.path}: P3 is not a camera to the right of P2")
        return metres

    def lidar_to_camera(self) -> Array:
        """(4, 4): LiDAR points to the left colour camera's optical frame."""
        is_odometry = "tr" in self._table  # Whose transform includes the rectification.
        turn = np.eye(3) if is_odometry else self._matrix((3, 3), "R0_rect", "R_rect", "R_rect_00")
        rectify = _rigid(turn)
        rectify[:3, 3] = self.offset()
        return rectify @ self._transform(
            "calib_velo_to_cam.txt", "Tr_velo_to_cam", "Tr_velo_cam", "Tr"
        )

    def imu_to_lidar(self) -> Array:
        return self._transform("calib_imu_to_velo.txt", "Tr_imu_to_velo", "Tr_imu_velo")
