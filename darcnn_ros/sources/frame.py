"""What every source yields, and where its cameras come from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.calibration import SUFFIXES, CalibrationFile, is_rectified
from darcnn_ros.camera.kitti import RAW_CAMERAS
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.plausibility import check_possible
from darcnn_ros.errors import CalibrationError, InputError, naming
from darcnn_ros.io.files import files_by_stem
from darcnn_ros.scene.mounting import Mounting

USUAL_RATE = 10.0  # Frames a second, where a source does not say.
OPTICAL_FRAME = "camera_optical"  # Where it names none.


@dataclass(frozen=True)
class Frame:
    stem: str
    stamp: int  # Nanoseconds.
    image: Array
    camera: Camera | None
    # Result files give positions less this: KITTI's are in the frame of its camera 0.
    offset: Array = field(default_factory=lambda: np.zeros(3))
    uncalibrated: str = ""  # Why there is no camera, if there is none.
    pose: Array | None = None  # (4, 4) from the optical frame to one fixed to the ground.
    depth: Array | None = None  # Metres, for an RGB-D model.
    origin: Path | None = None  # Its file, if it has one of its own.
    frame_id: str = OPTICAL_FRAME
    fixed_frame: str = "odom"  # That `pose` leads to.
    to_base: Array | None = None  # (4, 4) from the optical frame to base_link.
    mounting: Mounting | None = None
    recorded: int = 0  # Nanoseconds at which a bag took it in.


@dataclass(frozen=True)
class Source:
    frames: Iterator[Frame | InputError]  # A bad frame comes as its error, and the rest follow.
    count: int | None
    rate: float | None  # None for pictures that are no sequence.
    name: str
    topic: str = ""  # Of a bag.


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    calib: Path | None = None
    fov: float | None = None
    topic: str | None = None
    info_topic: str | None = None
    rectified: bool | None = None  # None: by the topic's or folder's name.
    split: Path | None = None

    def is_rectified(self, topic: str) -> bool:
        return is_rectified(topic) if self.rectified is None else self.rectified


class Cameras:
    """Gives frames their cameras: from `--calib` or `--fov`, or from a file found with them."""

    def __init__(
        self, options: SourceOptions, uncalibrated: str, topic: str = "", *, pixel_shape: float = 1
    ) -> None:
        """`topic` is the images' own, or their folder. `pixel_shape` is width over height."""
        self._pixel_shape = pixel_shape
        self._options = options
        self._uncalibrated = uncalibrated
        self._topic = topic
        self._latest: tuple[Path, CalibrationFile] | None = None
        self._shared = options.calib
        self._by_stem = {}
        self.given = options.calib is not None or options.fov is not None
        if options.calib is not None and options.fov is not None:
            raise InputError("give --calib or --fov, not both")
        if options.calib is not None and options.calib.is_dir():
            self._by_stem = files_by_stem(options.calib, SUFFIXES)
            self._shared = self._by_stem.get(Path(RAW_CAMERAS).stem)
            if not self._by_stem:
                raise InputError(
                    f"{options.calib}: no calibration files (.txt, .yaml) in this folder"
                )
        if self._shared is not None:
            self._read(self._shared)

    def _read(self, path: Path) -> CalibrationFile:
        if self._latest is None or self._latest[0] != path:
            self._latest = (
                path,
                CalibrationFile(
                    path, self._topic, rectified=self._options.is_rectified(self._topic)
                ),
            )
        return self._latest[1]

    def _from_fov(self, width: int, height: int, degrees: float) -> Camera:
        camera = Camera.from_fov(width, height, degrees)
        with naming(f"--fov {degrees:g}"):
            check_possible(camera)
        return replace(camera, fy=camera.fx * self._pixel_shape)

    def _from_file(self, file: CalibrationFile, width: int, height: int, stem: str) -> Camera:
        try:
            return file.camera((width, height), stem)
        except InputError:
            if self._pixel_shape == 1:
                raise
            # It may have been made for the pictures as a player shows them.
            shown = (round(width * self._pixel_shape), height)
            return file.camera(shown, stem).resized(width, height)

    def frame(self, stem: str, stamp: int, image: Array, found: Path | None = None) -> Frame:
        height, width = image.shape[:2]
        path = self._shared or self._by_stem.get(stem) if self.given else found
        try:
            if self._options.fov is not None:
                return Frame(stem, stamp, image, self._from_fov(width, height, self._options.fov))
            if path is not None:
                file = self._read(path)
                camera = self._from_file(file, width, height, stem)
                return Frame(stem, stamp, image, camera, file.offset)
        except CalibrationError as error:
            return Frame(stem, stamp, image, None, uncalibrated=str(error))
        if self.given:
            raise InputError(f"{self._options.calib}: no {stem}.txt or {stem}.yaml in this folder")
        return Frame(stem, stamp, image, None, uncalibrated=self._uncalibrated)
