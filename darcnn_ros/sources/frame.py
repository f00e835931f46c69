"""What every source yields, and where its cameras come from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.calibration import YAML_SUFFIXES, CalibrationFile, is_rectified
from darcnn_ros.camera.kitti import RAW_CAMERAS
from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import files_by_stem

USUAL_RATE = 10.0  # Frames a second, where a source does not say.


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


@dataclass(frozen=True)
class Source:
    frames: Iterator[
        Frame | InputError
    ]  # A bad frame is yielded as its error, and the rest follow.
    count: int | None
    rate: float | None  # None for pictures that are no sequence.
    name: str


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    calib: Path | None = None
    fov: float | None = None
    topic: str | None = None
    rectified: bool | None = None  # None: by the topic's name.
    split: Path | None = None

    def is_rectified(self, topic: str) -> bool:
        return is_rectified(topic) if self.rectified is None else self.rectified


class Cameras:
    """Gives frames their cameras: from `--calib` or `--fov`, or from a file found with them."""

    def __init__(self, options: SourceOptions, uncalibrated: str, topic: str = "") -> None:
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
            self._by_stem = files_by_stem(options.calib, (".txt", *YAML_SUFFIXES))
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

    def frame(self, stem: str, stamp: int, image: Array, found: Path | None = None) -> Frame:
        height, width = image.shape[:2]
        if self._options.fov is not None:
            return Frame(stem, stamp, image, Camera.from_fov(width, height, self._options.fov))
        path = self._shared or self._by_stem.get(stem) if self.given else found
        if path is None and self.given:
            raise InputError(f"{self._options.calib}: no {stem}.txt or {stem}.yaml in this folder")
        if path is None:
            return Frame(stem, stamp, image, None, uncalibrated=self._uncalibrated)
        file = self._read(path)
        return Frame(stem, stamp, image, file.camera((width, height), stem), file.offset)
