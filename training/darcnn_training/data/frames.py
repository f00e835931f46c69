"""A frame to train on, with its labels in the camera's own frame and the recipe's classes."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.calibration import frame_calibration
from darcnn_ros.camera.cityscapes import CameraFile
from darcnn_ros.camera.model import Camera
from darcnn_ros.datasets.class_map import ClassMap, alternatives
from darcnn_ros.datasets.kitti.labels import split_line
from darcnn_ros.datasets.kitti.lidar import measured_depth
from darcnn_ros.datasets.layout import FrameFiles
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_lines
from darcnn_ros.io.images import image_size, read_depth, read_image, resized_map
from darcnn_ros.perceiver import uncalibrated
from darcnn_ros.scene.labels import Labels
from darcnn_training.data.depth_maps import shrink_depth, tell_ground
from darcnn_training.data.example import MODELLED, OWN_VEHICLE, Example
from darcnn_training.data.footing import Road, expected_road, place_objects
from darcnn_training.data.object_depth import paint_objects
from darcnn_training.data.source import Source
from darcnn_training.recipes.schema import Recipe, SourceRecipe

DEPTH_SHRINK = 3  # Labels are kept at a third of the image's size, unless a network is finer.


class Known(NamedTuple):
    """What an `Example` has beside its image, in that order."""

    camera: Camera
    labels: Labels | None
    depth: Array | None
    surfaces: Array | None


def _read_labels(files: FrameFiles) -> tuple[list[str], Labels | None]:
    """The names as they are spelled, and the labels."""
    if (path := files.labels) is None:
        return [], None
    labels = files.read_labels()
    if files.label_reader:
        return list(files.spellings) or labels.names.tolist(), labels
    lines = read_lines(path)
    for (number, _), (left, top, right, bottom) in zip(lines, labels.boxes, strict=True):
        if right < left or bottom < top:
            raise InputError(f"{path}:{number}: its box is not left, top, right, bottom")
    return [split_line(line)[0] for _, line in lines], labels


class TrainingFrame:
    """A frame on disk. Its text files are read at once, so that bad labels stop a run early."""

    def __init__(self, files: FrameFiles, source: Source) -> None:
        self.files = files
        self.source = source
        self.calibration = frame_calibration(files.calibration) if files.calibration else None
        self.spellings, self.labels = _read_labels(files)
        if self.calibration and self.labels:
            self.labels = replace(
                self.labels, centres=self.labels.centres + self.calibration.offset()
            )
        metric = files.depth or files.lidar or (self.labels and self.labels.has_3d.any())
        if metric and not self.calibration:
            raise InputError(f"{files.image}: has no calibration file, which its metres need")
        self.derived_depth: Path | None = None
        self.derived_sky: Path | None = None  # Only model-labelled depth comes with one.
        self.derived_surfaces: Path | None = None
        self._image: Array | None = None
        self._known: Known | None = None
        self.use = SourceRecipe()
        self.usual_sizes: dict[str, list[float]] = {}  # Of the classes that get estimated 3D boxes.
        self.unlabelled: frozenset[str] = frozenset()
        self._shrink = DEPTH_SHRINK
        self._depth_is_input = False

    @property
    def has_depth(self) -> bool:
        return any((self.files.depth, self.files.lidar, self.derived_depth))

    @property
    def classes(self) -> set[str]:
        """All that its labels name, in lower case."""
        names = self.labels.names.tolist() if self.labels else []
        return {option for name in names for option in alternatives(name)}

    def suit(self, recipe: Recipe) -> None:
        """Call it once: it puts the labels into the recipe's classes."""
        self.use = self.source.recipe(recipe.data)
        self._shrink = min(DEPTH_SHRINK, recipe.network.label_stride)
        self._depth_is_input = recipe.network.takes_depth  # Labels must not be painted into it.
        if self.use.camera_height:
            sizes = recipe.data.usual_sizes
            self.usual_sizes = {name.lower(): size for name, size in sizes.items()}
        if self.labels and self.use.classes:
            self.labels = ClassMap(self.use.classes)(self.labels)
            targets = [name for text in self.use.classes.values() for name in alternatives(text)]
            named = self.classes
            self.spellings = [name for name in self.spellings + targets if name.lower() in named]

    def on_road(self, camera: Camera) -> tuple[Labels | None, Road | None]:
        """The labels with their model-labelled 3D boxes, and the road under them, if it has any."""
        if self.labels is None or not self.use.camera_height:
            return self.labels, None
        if isinstance(self.calibration, CameraFile):
            expected = expected_road(self.calibration.height, self.calibration.pitch)
        else:
            expected = expected_road(self.use.camera_height, None)
        return place_objects(self.labels, camera, self.usual_sizes, expected)

    def load(self) -> Example:
        image = read_image(self.files.image) if self._image is None else self._image
        height, width = image.shape[:2]
        known = self._known
        if known is None or known.camera.size != (width, height):
            known = self._describe(width, height)
        return Example(image, *known, self.unlabelled)

    def known(self) -> Known:
        """All but the image, which is not decoded for this."""
        return self._describe(*image_size(self.files.image))

    def hold_labels(self, known: Known) -> int:
        """Keep that in memory. Returns the bytes that this takes."""
        self._known = known
        return sum(values.nbytes for values in (known.depth, known.surfaces) if values is not None)

    def hold_image(self) -> int:
        """Likewise."""
        self._image = read_image(self.files.image)
        return self._image.nbytes

    def _describe(self, width: int, height: int) -> Known:
        # Label Studio states a turned photo's size as it is stored, and draws on it upright.
        if self.files.labelled_size not in (None, (width, height), (height, width)):
            stated = "x".join(map(str, self.files.labelled_size or ()))
            raise InputError(f"{self.files.image}: is {width}x{height}, but labelled as {stated}")
        camera = (self.calibration.camera if self.calibration else uncalibrated)(width, height)
        labels, _ = self.on_road(camera)
        depth, surfaces = self._maps(camera, labels) if self.has_depth else (None, None)
        return Known(camera, labels, depth, surfaces)

    def _maps(self, camera: Camera, labels: Labels | None) -> tuple[Array, Array]:
        """Measured depth, over that of objects' boxes, over derived labels."""
        size = (camera.width // self._shrink, camera.height // self._shrink)
        depth = np.zeros(size[::-1], np.float32)
        surfaces = np.zeros(size[::-1], np.uint8)
        if self.derived_depth:
            depth = shrink_depth(read_depth(self.derived_depth), size)
        if self.derived_surfaces:
            surfaces = resized_map(read_image(self.derived_surfaces, cv2.IMREAD_GRAYSCALE), size)
        if self.derived_sky:
            sky = read_image(self.derived_sky, cv2.IMREAD_GRAYSCALE)
            depth[resized_map(sky, size) > 127] = np.inf
            surfaces |= MODELLED
        if self.derived_depth and labels and not (self._depth_is_input or self.files.outlines):
            paint_objects(depth, surfaces, camera, labels)
        if (measured := measured_depth(self.files, camera)) is not None:
            measured = shrink_depth(measured, size)
            # A LiDAR on the roof sees the road behind the bonnet.
            taken = (measured > 0) & (surfaces & OWN_VEHICLE == 0)
            depth[taken] = measured[taken]
            surfaces[taken] = 0
        tell_ground(depth, surfaces, camera)
        return depth, surfaces
