"""Image and `Camera` in, `Scene` out: the one inference path."""

import functools
import itertools
import logging
import threading
import time
from pathlib import Path

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.depth_input import at_image_size, check_depth
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.plausibility import check_possible
from darcnn_ros.camera.sight import check_sight
from darcnn_ros.camera.view import PADDING, View
from darcnn_ros.engine.backends import Backend, Engine, choose_backend
from darcnn_ros.engine.decoding import decode_objects, decode_relief
from darcnn_ros.engine.model_file import DEFAULT_MODEL, ModelFile
from darcnn_ros.engine.outputs import NO_OBJECTS
from darcnn_ros.engine.uprightness import Uprightness
from darcnn_ros.errors import CalibrationError, EngineError, InputError
from darcnn_ros.scene.mask import Mask, is_hidden
from darcnn_ros.scene.mounting import HEIGHTS, Mounting, MountingCheck
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.types import Scene

log = logging.getLogger("darcnn")


def uncalibrated(width: int, height: int) -> Camera:
    """What stands in where there is no camera. It only sizes the view: no metres are given out."""
    return Camera.from_fov(width, height, 70)


@functools.lru_cache(64)  # So that it is said once, not for every frame.
def _tell(message: str) -> None:
    log.warning("%s", message)


def _usable(camera: Camera | None, width: int, height: int) -> Camera | None:
    """For images of this size; None if it cannot be right."""
    if camera is None:
        return None
    try:
        check_possible(camera)
    except CalibrationError as error:
        _tell(f"This camera's calibration gives 2D boxes only: {error}")
        return None
    return camera.for_size(width, height)


class Perceiver:
    """Runs a model on the frames of any cameras. Calls from several threads take turns.

    `model` is a shipped name or a file, `backend` is auto, tensorrt or cpu, and `score` the least
    that a detection needs (the model's own by default). `mask` is a picture that is black over
    what to leave out, such as the bonnet. `threads` is for the CPU back end, `gpu` for TensorRT.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        backend: str | Backend = "auto",
        *,
        score: float | None = None,
        mask: str | Path | None = None,
        threads: int | None = None,
        gpu: int = 0,
    ) -> None:
        self.model = file = ModelFile(model)
        self.backend = backend if isinstance(backend, Backend) else choose_backend(backend, gpu)
        self.score = file.score_threshold if score is None else score
        self.stage_ms: dict[str, float] = {}  # Of the latest frame.
        self._mask = Mask(Path(mask).expanduser()) if mask else None
        self._view = functools.lru_cache(8)(functools.partial(View, input_limit=file.input_limit))
        self._engine = functools.lru_cache(4)(
            functools.partial(self.backend.engine, file, threads=threads)
        )
        self._uprightness = functools.lru_cache(8)(lambda _camera: Uprightness())
        self._mounting_check = functools.lru_cache(8)(lambda _camera: MountingCheck())
        self._shown = functools.lru_cache(8)(self._shown_cells)
        self._turn = threading.Lock()
        log.info("Back end: %s", self.backend)

    def prepare(self, camera: Camera) -> None:
        """Build or load this camera's engine now rather than on its first frame."""
        with self._turn:
            self._engine(*self._view(camera).pinhole.size)

    def _run(self, engine: Engine, inputs: list[Array]) -> dict[str, Array]:
        try:
            outputs = dict(zip(self.model.outputs, engine.run(*inputs), strict=True))
            table = outputs.setdefault("objects", NO_OBJECTS)
            maps = outputs.get("depth", 0)
            if not np.isfinite(table).all() or np.isnan(maps).any():
                raise EngineError(f"{self.model.path}: the engine's output holds NaN or infinity")
        except EngineError:
            self._engine.cache_clear()  # The next frame loads it afresh.
            raise
        return outputs

    def _scores(self, engine: Engine, view: View, picture: Array) -> list[float]:
        """Of the objects in a picture of any shape, which is shrunk into the camera's."""
        scale = min(np.array(view.camera.size) / picture.shape[1::-1])
        shift = (np.array(view.camera.size) - scale * np.array(picture.shape[1::-1])) / 2
        move = np.column_stack([scale * np.eye(2), shift])
        image = cv2.warpAffine(picture, move, view.camera.size, borderValue=PADDING)
        return list(self._run(engine, [view.fit(image), view.rays])["objects"][:, 0].tolist())

    def _shown_cells(self, view: View, size: tuple[int, int]) -> Array:
        return view.shown(size, self._mask.hidden(*view.camera.size) if self._mask else None)

    def perceive(
        self,
        image: Array,
        camera: Camera | None = None,
        *,
        depth: Array | None = None,
        height: float | None = None,
    ) -> Scene:
        """`image` is (H, W, 3) uint8 BGR. Without `camera` there are 2D boxes and no metres.

        `height` is the camera's, in metres over the road; it corrects the scale.
        An RGB-D model needs `depth`: float metres, aligned with the image, 0 or NaN in holes.
        A picture that shows nothing, or is not upright, raises `BlindCameraError`.
        """
        mounting = None if height is None else Mounting(height)
        if mounting and not mounting.is_possible:
            raise InputError(f"height must be {HEIGHTS[0]} to {HEIGHTS[1]:g} metres, not {height}")
        observation = self.observe(image, camera, depth=depth, mounting=mounting)
        for stage in ("depth", "scan"):
            began = time.perf_counter()
            getattr(observation, stage)
            self.stage_ms[stage] = 1000 * (time.perf_counter() - began)
        return observation.completed()

    def observe(
        self,
        image: Array,
        camera: Camera | None = None,
        *,
        depth: Array | None = None,
        mounting: Mounting | None = None,
    ) -> Observation:
        """The first half of `perceive`: the depth and the scan are left until they are wanted."""
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
            found = (
                f"{image.dtype} {image.shape}"
                if isinstance(image, np.ndarray)
                else type(image).__name__
            )
            raise InputError(f"the image must be a uint8 array of shape (H, W, 3), not {found}")
        self.model.check_depth_given(depth is not None, "depth")
        if depth is not None:
            check_depth(depth, image)
        height, width = image.shape[:2]
        camera = _usable(camera, width, height)
        lens = camera or uncalibrated(width, height)
        check_sight(image)
        with self._turn:
            view = self._view(lens)
            engine = self._engine(*view.pinhole.size)
            times = [time.perf_counter()]
            inputs = [view.fit(image), view.rays]
            metres = None
            if depth is not None:
                metres = at_image_size(depth, image)
                inputs.append(view.fit_depth(metres))
            times.append(time.perf_counter())
            outputs = self._run(engine, inputs)
            if "objects" in self.model.outputs and depth is None:
                scores_of = functools.partial(self._scores, engine, view)
                self._uprightness(lens).check(image, outputs["objects"][:, 0].tolist(), scores_of)
            times.append(time.perf_counter())
            observation = self._decode(outputs, view, metres, mounting, metric=camera is not None)
            times.append(time.perf_counter())
            milliseconds = [1000 * (end - start) for start, end in itertools.pairwise(times)]
            self.stage_ms = dict(zip(("fit", "engine", "decode"), milliseconds, strict=True))
        return observation

    def _decode(
        self,
        outputs: dict[str, Array],
        view: View,
        measured: Array | None,
        mounting: Mounting | None,
        *,
        metric: bool,
    ) -> Observation:
        classes = self.model.classes
        only_2d = self.model.flat_classes if metric else classes
        found = decode_objects(outputs["objects"], view, classes, score=self.score, only_2d=only_2d)
        if self._mask:
            hidden = self._mask.hidden(*view.camera.size)
            found = tuple(detection for detection in found if not is_hidden(detection, hidden))
        if not metric:
            return Observation(found, view)
        relief = None
        if (maps := outputs.get("depth")) is not None:
            relief = decode_relief(maps, view, self._shown(view, maps.shape[:0:-1]))
        observation = Observation(
            found, view, relief, measured=measured, mounting=mounting, mask=self._mask
        )
        if mounting:
            check = self._mounting_check(view.camera)
            check.update(mounting, observation.seen_ground)
            observation.warning = check.fault
        return observation
