"""The endless stream of training batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.random import Generator
from torch.utils.data import IterableDataset, get_worker_info

from darcnn_ros.camera import Camera
from darcnn_ros.errors import InputError
from darcnn_ros.progress import Skipped
from darcnn_ros.synthetic.render import render
from darcnn_ros.synthetic.street import make_street
from darcnn_training.data.appearance import relight
from darcnn_training.data.augment import blank, punch_holes, reframe, whole
from darcnn_training.data.batch import Batch, make_batch
from darcnn_training.data.frames import Example, TrainingFrame, sighting_odds
from darcnn_training.data.mounting import remount
from darcnn_training.data.pasting import Paster
from darcnn_training.recipe import DEPTH, OBJECTS, Recipe

FOCUSED_SHARE = 0.85  # Of crops from labelled frames: those placed around an object.
UPKEEP_SHARE = 0.3
BLANK_SHARE, REMOUNTED_SHARE = 0.012, 0.15
LIFT = (-0.5, 0.5)  # Metres that a remounted camera moves up.
MOST_FAILURES = 20  # In a row.
CROPS_A_STREET = 8  # Rendering one costs as much as twenty crops.
FIRST_SEED = 1000  # Streets below this are the demo's and the tests', and never trained on.


def rendered_example(rng: Generator) -> Example:
    focal, width, height = rng.uniform(450, 800), 832, 416
    camera = Camera(
        width=width,
        height=height,
        fx=focal,
        fy=focal,
        cx=width * rng.uniform(0.3, 0.7),
        cy=height * rng.uniform(0.4, 0.65),
    )
    street = make_street(int(rng.integers(FIRST_SEED, 2**31)))
    shot = render(
        street,
        camera,
        np.array([rng.uniform(-0.7, 0.7), -rng.uniform(1.1, 2.2), rng.uniform(0, 10)]),
    )
    return Example(shot.image, camera, shot.labels, shot.depth)


def _has_dense_depth(crop: Example) -> bool:
    return crop.depth is not None and bool((crop.depth > 0).mean() > 0.5)


class BatchStream(IterableDataset[Batch]):
    def __init__(
        self, frames: Sequence[TrainingFrame], recipe: Recipe, seed: Sequence[int]
    ) -> None:
        self.recipe, self.seed, self.tasks = recipe, seed, recipe.network.tasks
        self.with_depth = [frame for frame in frames if frame.has_depth]
        self.labelled = [frame for frame in frames if frame.labels is not None]
        self.depth_only = [frame for frame in frames if frame.labels is None and frame.has_depth]
        self._wanted = {name.lower() for name in recipe.classes}
        self._paste = Paster(
            frames,
            [
                name
                for name in recipe.data.pasted
                if name in recipe.classes and recipe.data.pasted_share
            ],
            recipe.data,
        )
        self._rendered: deque[Example] = deque(maxlen=32)
        self.objects, weights = [], []
        for name in recipe.classes:
            found = [
                (frame, int(row), np.ptp(frame.labels.boxes[row, 1::2]))
                for frame in frames
                if frame.labels is not None
                for row in np.flatnonzero(frame.labels.names == name.lower())
            ]
            objects = [(frame, row) for frame, row, _ in found]
            self.objects += objects
            # Small objects come up more often than large ones, which are learned sooner.
            within = 1 / np.clip([height for _, _, height in found], 40, 200)
            within *= sighting_odds(objects, recipe.data.repeat_discount)
            weights.append(within / within.sum() * recipe.data.class_odds.get(name, 1))
        self.odds = np.cumsum(np.concatenate([[], *weights]))

    def _depth_only_share(self) -> float:
        """With no depth at all to learn from, the depth would drift as the backbone moves."""
        needed = DEPTH in self.tasks and len(self.with_depth) == len(self.depth_only)
        return self.recipe.data.depth_only_share or UPKEEP_SHARE * needed

    def _choose(self, rng: Generator) -> tuple[Example, int | None]:
        if rng.random() < self.recipe.data.rendered_share:
            if not self._rendered or rng.random() < 1 / CROPS_A_STREET:
                self._rendered.append(rendered_example(rng))
            example = self._rendered[rng.integers(len(self._rendered))]
            if example.labels is None or "car" not in self._wanted:  # Its cars are no background.
                return replace(example, labels=None), None
            return example, 0 if example.labels.names.size and rng.random() < 0.7 else None
        frames = self.labelled
        if OBJECTS not in self.tasks:
            frames = self.with_depth
        elif self.depth_only and (not frames or rng.random() < self._depth_only_share()):
            frames = self.depth_only
        elif self.objects and self.recipe.data.augment and rng.random() < FOCUSED_SHARE:
            frame, row = self.objects[np.searchsorted(self.odds, rng.uniform(0, self.odds[-1]))]
            return frame.load(), row
        return frames[rng.integers(len(frames))].load(), None

    def _crop(self, rng: Generator) -> Example:
        (example, focus), stride = self._choose(rng), self.recipe.network.label_stride
        if not self.recipe.data.augment:
            return whole(example, self.recipe.data.crop, rng, stride)
        crop = reframe(example, focus, self.recipe.data, rng, stride)
        if crop.labels and rng.random() < self.recipe.data.pasted_share:
            crop = self._paste(crop, rng)
        if crop.labels and rng.random() < BLANK_SHARE:
            crop = blank(crop, rng)
        elif crop.labels and rng.random() < REMOUNTED_SHARE and _has_dense_depth(crop):
            crop = remount(crop, rng.uniform(*LIFT))
        return relight(crop, self.recipe.data.disguised_share, rng)

    def _crops(self, rng: Generator) -> Iterator[Example]:
        skipped, failures = Skipped(), 0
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
        worker, recipe = get_worker_info(), self.recipe
        crops = self._crops(np.random.default_rng([*self.seed, worker.id if worker else 0]))
        while True:
            yield make_batch(
                list(islice(crops, recipe.train.batch)), recipe.classes, recipe.data.ignored
            )
