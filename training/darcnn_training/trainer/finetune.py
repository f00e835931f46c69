"""Fits a recipe to its data, and keeps what a starting model knows and the data does not teach."""

import difflib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from darcnn_ros.datasets.class_map import alternatives
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError
from darcnn_ros.scene.labels import DONT_CARE
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.source import Source
from darcnn_training.recipes.load import model_recipe, starting_model
from darcnn_training.recipes.schema import DEPTH, Recipe

log = logging.getLogger("darcnn")
# All that depth depends on, and all that detections do but for the depth map.
DEPTH_PARTS = ["trunk.backbone", "trunk.decoder"]
DETECTOR_PARTS = [
    "trunk.backbone", "trunk.decoder.u1", "trunk.decoder.u2", "trunk.decoder.rays",
    "trunk.pyramid", "trunk.proposer", "head",
]  # fmt: skip


def _with_3d_labels(frames: Sequence[TrainingFrame]) -> set[str]:
    """Measured ones, or model-labelled."""
    measured = {name for f in frames if f.labels for name in f.labels.names[f.labels.has_3d]}
    estimated = {name for f in frames if f.usual_sizes for name in f.classes & set(f.usual_sizes)}
    return {option for name in measured for option in alternatives(name)} | estimated


def _to_keep(recipe: Recipe) -> ModelFile | None:
    """The starting model, if its depth and 3D boxes are to outlast data that has none."""
    start = starting_model(recipe) if recipe.train.keep_unlabelled else None
    return start if start and model_recipe(start).network.design == recipe.network.design else None


def fit_to_data(recipe: Recipe, frames: Sequence[TrainingFrame]) -> Recipe:
    """`recipe` with its classes, those of them that can have no 3D box, and what stays frozen."""
    start = _to_keep(recipe)
    classes = recipe.classes
    frozen = recipe.train.frozen
    network = recipe.network
    has_boxes = any(frame.labels for frame in frames)
    if not has_boxes and not recipe.train.keep_unlabelled and network.decoder != "none":
        log.info("No frame has boxes, so the model will give depth alone")
        network = replace(network, levels=[], anchors=[])
    elif not classes and start and not has_boxes:
        classes = list(start.classes)
    elif not classes:
        ignored = {DONT_CARE, *map(str.lower, recipe.data.ignored)}
        spellings = {name.lower(): name for frame in frames[::-1] for name in frame.spellings}
        kept = list(start.classes) if start and recipe.train.keep_classes else []
        new = spellings.keys() - ignored - set(map(str.lower, kept))
        classes = kept + [spellings[name] for name in sorted(new)]
        if not classes:
            raise InputError(f"{frames[0].files.image.parent}: its labels name no class")
        log.info("Classes: %s", ", ".join(classes))

    with_3d = _with_3d_labels(frames) | ({"car"} if recipe.data.rendered_share else set())
    if start:
        with_3d |= {name.lower() for name in start.classes if name not in start.flat_classes}
    only_2d = [name for name in classes if name.lower() not in with_3d]
    if only_2d and network.levels:
        log.info(
            "With no 3D labels, these get only rough 3D boxes, or none: %s", ", ".join(only_2d)
        )

    if DEPTH in network.tasks and not any(frame.has_depth for frame in frames):
        if not recipe.train.keep_unlabelled and network.levels:
            log.info("No frame has depth, so the model will give none")
            network = replace(network, gives_depth=False)
        elif start:
            log.info("No frame has depth, so the backbone and the depth stay as they are")
            frozen = sorted({*frozen, *DEPTH_PARTS})
        else:
            log.warning(
                "No frame has depth_2, velodyne or derived labels: depth will not be usable"
            )
    elif start and not has_boxes and len(network.tasks) > 1:
        log.info("No frame has boxes, so the detector stays as it is")
        frozen = sorted({*frozen, *DETECTOR_PARTS})
    if network.decoder != "none" and not network.gives_depth:
        frozen = sorted({*frozen, "trunk.decoder"})
    train = replace(recipe.train, frozen=frozen)
    return replace(recipe, classes=classes, flat_classes=only_2d, network=network, train=train)


def check_classes(recipe: Recipe, frames: Sequence[TrainingFrame]) -> None:
    """Refuse classes that are misspelt, and name those that nothing would teach."""
    labelled = {name for frame in frames for name in frame.classes} - {DONT_CARE}
    if not (labelled and recipe.network.levels):
        return
    start = starting_model(recipe)
    known = {name.lower() for name in start.classes} if start else set()
    wanted = {name.lower() for name in recipe.classes}
    spare = labelled - wanted - set(map(str.lower, recipe.data.ignored))
    unlabelled = [name for name in recipe.classes if name.lower() not in labelled]
    untaught = [name for name in unlabelled if name.lower() not in known]
    misspelt = [
        name for name in untaught if difflib.get_close_matches(name.lower(), spare, 1, 0.75)
    ]
    if misspelt or not wanted & labelled:
        raise InputError(
            f"{frames[0].source}: no label is of the class {', '.join(misspelt or unlabelled)}; "
            f"its labels name {', '.join(sorted(labelled))}"
        )
    if untaught:
        log.warning("Nothing labels these, so they will never be found: %s", ", ".join(untaught))


def tell_unlabelled(recipe: Recipe, frames: Sequence[TrainingFrame]) -> None:
    """Let each frame know the classes that its source never labels, and that are no background.

    Those are the ones that another source, or the starting model, knows.
    """
    labelled: dict[Source, set[str]] = defaultdict(set)
    for frame in frames:
        if frame.labels:
            labelled[frame.source] |= frame.classes
    start = starting_model(recipe)
    classes = {name.lower() for name in recipe.classes}
    known = classes & set(map(str.lower, start.classes if start else ())).union(*labelled.values())
    unlabelled = {source: frozenset(known - names) for source, names in labelled.items()}
    for frame in frames:
        frame.unlabelled = unlabelled.get(frame.source, frozenset())
    for source, names in labelled.items() if recipe.network.levels else ():
        if unlabelled[source]:
            log.info("%s labels no %s", source, ", ".join(sorted(unlabelled[source])))
        if others := names - classes - {DONT_CARE, *map(str.lower, recipe.data.ignored)}:
            log.info(
                "%s: not among the classes, so no objects: %s", source, ", ".join(sorted(others))
            )


def retained_classes(recipe: Recipe, frames: Sequence[TrainingFrame]) -> list[bool]:
    """For each class, whether only the starting model knows its 3D boxes."""
    labelled = _with_3d_labels(frames)
    boxed = {name for frame in frames for name in frame.classes}
    from_model = _to_keep(recipe) is not None and bool(recipe.network.levels)
    return [
        from_model and name.lower() in boxed - labelled and name not in recipe.flat_classes
        for name in recipe.classes
    ]
