"""A picture with what is known of it, whether a whole frame or a crop."""

from dataclasses import dataclass

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.labels import Labels

# The bits of a surface map. With none set, only the depth says what a pixel shows.
GROUND = 1
RAISED = 2  # It stands on the ground, or over it.
OWN_VEHICLE = 4
MODELLED = 8  # Its depth is model-labelled.
NOT_SKY = 16  # No more is known.


@dataclass(frozen=True)
class Example:
    image: Array
    camera: Camera
    labels: Labels | None  # Centres in this camera's frame. None: objects were not labelled.
    depth: Array | None = None  # Any size, covering the image. Metres; 0 unknown; +Inf sky.
    surfaces: Array | None = None  # uint8 bits, of the depth's size.
    unlabelled: frozenset[str] = frozenset()  # Classes that may show although they have no box.

    @property
    def maps(self) -> tuple[Array, Array]:
        """The depth and the surfaces, of an example that has depth. Every crop does."""
        assert self.depth is not None
        unknown = self.surfaces is None
        return self.depth, np.zeros(self.depth.shape, np.uint8) if unknown else self.surfaces  # type: ignore[return-value]

    @property
    def depth_stride(self) -> int:
        """Of a crop."""
        return self.camera.width // int(self.maps[0].shape[1])

    @property
    def has_dense_depth(self) -> bool:
        return self.depth is not None and bool((self.depth > 0).mean() > 0.5)
