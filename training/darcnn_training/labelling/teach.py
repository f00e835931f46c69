"""`darcnn teach`: writes `depth/`, `sky/` and `surfaces/` for frames that lack them."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from darcnn_ros.arrays import Array
from darcnn_ros.datasets.cityscapes import read_outlines
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import write_file
from darcnn_ros.io.images import resized_map, write_depth, write_image
from darcnn_ros.io.progress import Skipped, track
from darcnn_ros.scene.labels import DONT_CARE
from darcnn_training.data.example import RAISED, Example
from darcnn_training.data.folders import add_derived
from darcnn_training.data.frames import DEPTH_SHRINK, TrainingFrame
from darcnn_training.data.holding import hold_in_memory
from darcnn_training.data.loading import loader
from darcnn_training.data.pools import share_out
from darcnn_training.data.stream import BatchStream
from darcnn_training.labelling.outline_depth import outline_depth
from darcnn_training.labelling.sky import add_plain_sky
from darcnn_training.labelling.teacher import Teacher
from darcnn_training.network.hardware import best_device
from darcnn_training.recipes.schema import DEPTH, Recipe

HEAD = "teacher.safetensors"
VIEWS_OF_A_FRAME = 4  # At most, of those that are shown more than once.
ZOOM = (0.4, 0.72)  # Of views that are 504 pixels wide.
OUTLINED_WEIGHT = 0.4  # Times the share of a source whose depth is not measured.
MOST_RESCALING = 1.4
Maps = tuple[Array, Array]  # Depth and surfaces.


def _depth_file(out: Path, frame: TrainingFrame) -> Path:
    return out / frame.source.name / "depth" / f"{frame.files.stem}.png"


def write_maps(path: Path, depth: Array, surfaces: Array) -> None:
    """The depth goes last, since it marks the frame as done."""
    write_image(path.parents[1] / "sky" / path.name, np.isinf(depth).astype(np.uint8) * 255)
    write_image(path.parents[1] / "surfaces" / path.name, surfaces)
    write_depth(path, depth)


def _has_outlines(frame: TrainingFrame) -> bool:
    return bool(frame.files.outlines and frame.use.camera_height)


def _from_outlines(frame: TrainingFrame) -> Maps:
    assert frame.files.outlines is not None
    outlines = read_outlines(frame.files.outlines)
    camera = frame.load().camera
    if outlines.owner.shape[::-1] != camera.size:
        raise InputError(f"{frame.files.outlines}: not the size of {frame.files.image}")
    labels, road = frame.on_road(camera)
    assert labels is not None and road is not None
    depth, surfaces = outline_depth(outlines, camera, labels, road)
    size = (camera.width // DEPTH_SHRINK, camera.height // DEPTH_SHRINK)
    return resized_map(depth, size), resized_map(surfaces, size)


def _hold_to_objects(example: Example, depth: Array, surfaces: Array) -> None:
    """A labelled object is no sky, ground or bonnet; and model-labelled ones set the scale."""
    if (labels := example.labels) is None:
        return
    scale = np.array(depth.shape[::-1]) / example.camera.size
    ratios = []
    for row in np.flatnonzero(labels.names != DONT_CARE):
        low, high = labels.boxes[row].reshape(2, 2) * scale
        margin = 0.25 * (high - low)
        (left, top), (right, bottom) = np.rint([low + margin, high - margin]).astype(int).clip(0)
        core = np.s_[top:bottom, left:right]
        depth[core][surfaces[core] != RAISED] = 0
        surfaces[core] = RAISED
        if labels.estimated[row] and np.count_nonzero(depth[core]) >= 4:
            near_side = labels.centres[row, 2] - 0.4 * labels.sizes[row, :2].mean()
            ratios.append(near_side / np.median(depth[core][depth[core] > 0]))
    if len(ratios) >= 2:
        depth *= np.clip(np.median(ratios), 1 / MOST_RESCALING, MOST_RESCALING)


def _from_teacher(teacher: Teacher, frame: TrainingFrame) -> Maps:
    example = frame.load()
    camera = example.camera
    _, road = frame.on_road(example.camera)
    if road:  # The teacher is told where the objects put the horizon.
        camera = replace(camera, cy=camera.cy + road.horizon * camera.fy)
    depth, surfaces = teacher.label(example.image, camera)
    _hold_to_objects(example, depth, surfaces)
    return depth, surfaces


class _SkyMarked(TrainingFrame):
    """A frame whose sky nobody labelled: colour rules stand in."""

    def __init__(self, frame: TrainingFrame) -> None:
        vars(self).update(vars(frame))

    def load(self) -> Example:
        return add_plain_sky(super().load())


def _fit(
    teacher: Teacher, known: Sequence[TrainingFrame], recipe: Recipe, views: int, epochs: int
) -> None:
    """On crops with other lenses, tilts and light, or it learns where things usually are."""
    size = teacher.size
    data = replace(
        recipe.data,
        crop=list(size.view),
        zoom=[zoom * size.view[0] / 504 for zoom in ZOOM],
        augment=True,
        pasted_share=0,
        rendered_share=0,
        night_share=0.3,
        panel_share=0.12,
        bonnet_share=0.5,
    )
    frames = [frame if frame.derived_sky else _SkyMarked(frame) for frame in known]
    for frame in filter(_has_outlines, frames):
        frame.use = replace(frame.use, share=OUTLINED_WEIGHT * frame.use.share)
    batched = replace(recipe, data=data, train=replace(recipe.train, batch=size.batch))
    stream = BatchStream(frames, batched, [recipe.train.seed])
    stream.tasks = [DEPTH]
    if epochs > 1:
        views = min(views, VIEWS_OF_A_FRAME * len(known))
    on_gpu = teacher.device.type == "cuda"
    workers = (os.cpu_count() or 1) - 1 if on_gpu else 0
    if views > len(frames):
        hold_in_memory(frames, workers=workers)
    count = ceil(views / size.batch)
    teacher.fit(islice(loader(stream, workers, pin_memory=on_gpu), count), count, epochs)


def _fit_once(
    teacher: Teacher, known: Sequence[TrainingFrame], recipe: Recipe, path: Path, **amounts: int
) -> None:
    """The head is kept in `path`, so that a job that resumes labels with the same one."""
    teacher.to(best_device())
    if path.is_file():
        teacher.eval().load_state_dict(load_file(path), strict=False)
        return
    torch.manual_seed(recipe.train.seed)
    _fit(teacher, known, recipe, **amounts)
    head = {k: v.contiguous() for k, v in teacher.state_dict().items() if "encoder." not in k}
    write_file(path, save(head))


def _sample(frames: Sequence[TrainingFrame], most: int | None) -> list[TrainingFrame]:
    """Up to `most`, by the sources' shares, in an order that is a fair sample wherever it stops."""
    shuffled = sorted(frames, key=lambda frame: zlib.crc32(frame.files.stem.encode()))
    if most is None:
        return shuffled
    groups = share_out(shuffled)
    whole = sum(share for _, share in groups)
    chosen = {frame for group, share in groups for frame in group[: ceil(most * share / whole)]}
    return [frame for frame in shuffled if frame in chosen]


def teach(
    teacher: Teacher,
    known: Sequence[TrainingFrame],
    frames: Sequence[TrainingFrame],
    recipe: Recipe,
    out: Path,
    *,
    views: int,
    epochs: int,
    most: int | None = None,
) -> Skipped:
    """Label those of `frames` that `out` lacks: from their outlines, or by `teacher`.

    That is first fitted on those of `known` that have depth, their outlines' included.
    """
    skipped = Skipped()

    def label(these: Sequence[TrainingFrame], description: str) -> None:
        for frame in track(these, description):
            try:
                outlined = _has_outlines(frame)
                maps = _from_outlines(frame) if outlined else _from_teacher(teacher, frame)
                write_maps(_depth_file(out, frame), *maps)
            except InputError as error:
                skipped.add(error)

    def lacking(these: Sequence[TrainingFrame]) -> list[TrainingFrame]:
        return [frame for frame in these if not _depth_file(out, frame).exists()]

    if not any(frame.has_depth or _has_outlines(frame) for frame in known):
        raise InputError("--fit: none of these frames has depth_2, velodyne or densified labels")
    outlined = {_depth_file(out, f): f for f in [*known, *frames] if _has_outlines(f)}
    label(lacking(list(outlined.values())), "Standing outlines")
    for source in {frame.source for frame in known if _has_outlines(frame)}:
        add_derived(out / source.name, [frame for frame in known if frame.source == source])
    if to_do := lacking(_sample([frame for frame in frames if not _has_outlines(frame)], most)):
        with_depth = [frame for frame in known if frame.has_depth]
        _fit_once(teacher, with_depth, recipe, out / HEAD, views=views, epochs=epochs)
        label(to_do, "Labelling")
    return skipped
