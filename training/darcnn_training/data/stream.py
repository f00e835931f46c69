"""The endless stream of training batches.

frame: a picture on disk, with its labels.
crop: part of one, retaken with another camera and otherwise changed.
focus: the object that a crop is placed around.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.random import Generator
from torch.utils.data import IterableDataset, get_worker_info

from darcnn_ros.camera.model import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.io.progress import Skipped
from darcnn_ros.synthetic.render import render
from darcnn_ros.synthetic.street import make_street
from darcnn_training.data.augment.appearance import disguise, relight
from darcnn_training.data.augment.mounting import remount
from darcnn_training.data.augment.night import is_daylight, nightfall
from darcnn_training.data.augment.occluders import paint_bonnet, stand_panel
from darcnn_training.data.augment.pasting import Paster
from darcnn_training.data.augment.reframing import blank, punch_holes, reframe, whole
from darcnn_training.data.batch import Batch, make_batch
from darcnn_training.data.example import GROUND, RAISED, Example
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.pools import Pools
from darcnn_training.recipes.schema import Recipe

BLANK_SHARE = 0.012
MOST_FAILURES = 20  # In a row.
CROPS_A_STREET = 8  # Rendering one costs as much as twenty crops.
FIRST_SEED = 1000  # Streets below this are the demo's and the tests', and never trained on.


def rendered_example(rng: Generator) -> Example:
    focal = rng.uniform(450, 800)
    width = 832
    height = 416
    camera = Camera(
        width=width,
        height=height,
        fx=focal,
        fy=focal,
        cx=width * rng.uniform(0.3, 0.7),
        cy=height * rng.uniform(0.4, 0.65),
    )
    street = make_street(int(rng.integers(FIRST_SEED, 2**31)))
    position = np.array([rng.uniform(-0.7, 0.7), -rng.uniform(1.1, 2.2), rng.uniform(0, 10)])
    rendering = render(street, camera, position)
    ray_y = (np.arange(height)[:, None] - camera.cy + 1e-6) / focal
    on_ground = rendering.depth * ray_y > -position[1] - 0.02
    surfaces = np.where(on_ground, GROUND, RAISED) * np.isfinite(rendering.depth)
    return Example(
        rendering.image, camera, rendering.labels, rendering.depth, surfaces.astype(np.uint8)
    )


class BatchStream(IterableDataset[Batch]):
    def __init__(
        self, frames: Sequence[TrainingFrame], recipe: Recipe, seed: Sequence[int]
    ) -> None:
        self.recipe = recipe
        self.seed = seed
        self.tasks = recipe.network.tasks
        self._pools = Pools(frames, recipe)
        self._wanted = {name.lower() for name in recipe.classes}
        pasted = [name for name in recipe.data.pasted if name in recipe.classes]
        self._paste = Paster(frames, pasted if recipe.data.pasted_share else [], recipe.data)
        self._rendered: deque[Example] = deque(maxlen=32)

    def _choose(self, rng: Generator) -> tuple[Example, int | None]:
        if rng.random() >= self.recipe.data.rendered_share:
            frame, focus = self._pools.choose(self.tasks, rng)
            return frame.load(), focus
        if not self._rendered or rng.random() < 1 / CROPS_A_STREET:
            self._rendered.append(rendered_example(rng))
        example = self._rendered[rng.integers(len(self._rendered))]
        if example.labels is None or "car" not in self._wanted:  # Its cars are no background.
            return replace(example, labels=None), None
        return example, 0 if example.labels.names.size and rng.random() < 0.7 else None

    def _crop(self, rng: Generator) -> Example:
        data = self.recipe.data
        stride = self.recipe.network.label_stride
        example, focus = self._choose(rng)
        if not data.augment:
            return whole(example, data.crop, rng, stride)
        crop = reframe(example, focus, data, rng, stride)
        if crop.labels and rng.random() < data.pasted_share:
            crop = self._paste(crop, rng)
        if rng.random() < data.panel_share:
            crop = stand_panel(crop, rng)
        if crop.labels and rng.random() < BLANK_SHARE:
            crop = blank(crop, rng)
        elif crop.labels and rng.random() < data.remounted_share and crop.has_dense_depth:
            crop = remount(crop, rng.uniform(data.lift[0], data.lift[1]))
        crop = disguise(crop, data.disguised_share, rng)
        if rng.random() < data.night_share and crop.has_dense_depth and is_daylight(example.image):
            crop = nightfall(crop, rng)
        if rng.random() < data.bonnet_share:
            crop = paint_bonnet(crop, rng)
        return relight(crop, rng)

    def _crops(self, rng: Generator) -> Iterator[Example]:
        skipped = Skipped()
        failures = 0
        while True:
            try:
                crop = self._crop(rng)
                holed = (
                    self.recipe.network.takes_depth and rng.random() < self.recipe.data.holed_share
                )
                yield punch_holes(crop, rng) if holed else crop
                failures = 0
            except InputError as error:  # One damaged image must not end hours of training.
                failures += 1
                if failures > MOST_FAILURES:
                    raise
                skipped.add(error)

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        recipe = self.recipe
        crops = self._crops(np.random.default_rng([*self.seed, worker.id if worker else 0]))
        while True:
            yield make_batch(
                list(islice(crops, recipe.train.batch)), recipe.classes, recipe.data.ignored
            )
