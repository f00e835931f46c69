"""`darcnn train`: from a recipe and data folders to a run folder."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

from lightning import Callback, Trainer, seed_everything
from lightning.fabric.utilities.exceptions import MisconfigurationException
from rich.progress import Progress, TimeElapsedColumn

from darcnn_ros.errors import InputError, first_line
from darcnn_ros.io.files import write_file
from darcnn_training.data.folders import suited_frames
from darcnn_training.data.frames import TrainingFrame
from darcnn_training.data.holding import hold_in_memory
from darcnn_training.data.pools import share_out
from darcnn_training.data.tuning import tuning_frames
from darcnn_training.labelling.bags import unpack_bags
from darcnn_training.labelling.predicted import assign_predicted, write_predicted
from darcnn_training.labelling.starting_labels import label_by_start
from darcnn_training.network.hardware import best_device
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.load import starting_model
from darcnn_training.recipes.schema import DEPTH, OBJECTS, Recipe
from darcnn_training.trainer.cca_callback import Replacement
from darcnn_training.trainer.finetune import (
    check_classes,
    fit_to_data,
    retained_classes,
    tell_unlabelled,
)
from darcnn_training.trainer.freezing import for_device
from darcnn_training.trainer.job import claim_run, derived_folder, is_its_job
from darcnn_training.trainer.monitor import Monitor
from darcnn_training.trainer.moving_average import MovingAverage
from darcnn_training.trainer.retention import StartingNetwork
from darcnn_training.trainer.schedule import stages
from darcnn_training.trainer.scoring import Scoring
from darcnn_training.trainer.step import Advance, Training
from darcnn_training.weights.checkpoints import CHECKPOINT, SafeCheckpoints, read_checkpoint
from darcnn_training.weights.history import model_history
from darcnn_training.weights.load import starting_network

log = logging.getLogger("darcnn")
Frames = list[TrainingFrame]


def quieten_lightning() -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")


def _frames(recipe: Recipe, data: Sequence[Path], derived: Path) -> tuple[Frames, Frames]:
    """Those to train on, and those kept for tuning."""
    frames = suited_frames(unpack_bags(data, derived), recipe)
    frames = [frame for frame in frames if frame.labels or frame.has_depth]
    tuning = tuning_frames(frames, recipe.data)
    kept_out = set(tuning)
    frames = [frame for frame in frames if frame not in kept_out]
    if not frames:
        raise InputError(f"{data[0]}: no frame has labels (label_2) or depth (depth_2, velodyne)")
    label_by_start(frames, recipe, derived)
    log.info(
        "%d frames: %d with boxes, %d with depth; %d kept for tuning",
        len(frames),
        sum(frame.labels is not None for frame in frames),
        sum(frame.has_depth for frame in frames),
        len(tuning),
    )
    if len(groups := share_out(frames)) > 1:
        whole = sum(share for _, share in groups)
        shares = (f"{group[0].source} {share / whole:.0%}" for group, share in groups)
        log.info("Shares of the crops: %s", ", ".join(shares))
    return frames, tuning


def _list_tuning_frames(run: Path, tuning: Frames) -> None:
    """In files that `--split` takes: one for each named source, and one for the others."""
    for name in {frame.source.name for frame in tuning}:
        stems = sorted(frame.files.stem for frame in tuning if frame.source.name == name)
        path = run / (f"tuning-{name}.txt" if name else "tuning.txt")
        write_file(path, "".join(f"{stem}\n" for stem in stems))


def _check_labels_suffice(
    recipe: Recipe, frames: Sequence[TrainingFrame], data: Sequence[Path]
) -> None:
    """A stage with one task must have something to learn it from."""
    sources = "depth_2, velodyne, or labels from densify or teach"
    lacking = {
        DEPTH: not any(f.has_depth for f in frames) and f"depth ({sources})",
        OBJECTS: not any(f.labels for f in frames) and "boxes (label_2)",
    }
    for stage in stages(recipe):
        if len(stage.tasks) == 1 and (labels := lacking[stage.tasks[0]]):
            raise InputError(f"{data[0]}: no frame has {labels}, which this recipe needs")


def _trainer(recipe: Recipe, callbacks: list[Callback], devices: int, nodes: int) -> Trainer:
    idle_weights = (
        recipe.train.stages or not recipe.network.gives_depth or len(recipe.network.levels) == 1
    )
    ddp = "ddp_find_unused_parameters_true" if idle_weights else "ddp"
    try:
        return Trainer(
            devices=devices,
            num_nodes=nodes,
            strategy=ddp if devices * nodes > 1 else "auto",
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            gradient_clip_val=20,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            benchmark=True,
            callbacks=callbacks,
            plugins=[SafeCheckpoints()],
        )
    except MisconfigurationException as error:
        raise InputError(f"--devices {devices}: {first_line(error)}") from error


def train(
    recipe: Recipe,
    data: Sequence[Path],
    run: Path,
    minutes: float | None = None,
    devices: int = 1,
    nodes: int = 1,
) -> None:
    """Train into `run`, going on from its checkpoint if this recipe and data began there.

    With several devices, Lightning runs the whole command again for each of the others.
    """
    quieten_lightning()
    bar = Progress(*Progress.get_default_columns(), TimeElapsedColumn())
    recipe = for_device(recipe, best_device().type)
    average = MovingAverage()
    scoring = Scoring(run, average)
    wanted = [
        (Advance(), True),
        (Replacement(), recipe.train.cca_at),
        (average, recipe.train.average),
        (scoring, recipe.train.scorings),
        (Monitor(run, bar), True),  # Last, since it saves the others.
    ]
    trainer = _trainer(recipe, [callback for callback, on in wanted if on], devices, nodes)
    if not (first := trainer.is_global_zero):
        log.setLevel(logging.ERROR)
        bar.disable = True
    seed_everything(recipe.train.seed, verbose=False)
    frames, tuning = _frames(recipe, data, derived_folder(run, data))
    takes_depth = recipe.network.takes_depth
    to_predict = assign_predicted(frames, recipe.data, run) if takes_depth else []
    _check_labels_suffice(recipe, frames, data)
    if not is_its_job(run, recipe, data):
        recipe = fit_to_data(recipe, frames)
    check_classes(recipe, frames)
    tell_unlabelled(recipe, frames)
    scoring.frames = tuning

    checkpoint = run / CHECKPOINT
    kept_classes = retained_classes(recipe, frames)
    resuming = checkpoint.is_file()
    retains = any(kept_classes) or recipe.train.hold > 0
    fresh = not resuming or retains
    network = starting_network(recipe) if fresh else DepthAwareRCNN(recipe)
    retained = StartingNetwork(network, kept_classes, recipe.train.hold) if retains else None
    start = None if resuming else starting_model(recipe)
    history = model_history(start.metadata) if start else []
    training = Training(network, recipe, frames, minutes, history, retained)
    if first:
        claim_run(run, recipe, data)
    if resuming:
        progress = read_checkpoint(checkpoint)["progress"]
        if progress >= 1:
            log.info("%s: this run is complete", run)
            return
        log.info("Resuming at %.0f%%", 100 * progress)
    if first:
        _list_tuning_frames(run, tuning)
        write_predicted(to_predict, recipe.data.depth_from)
    hold_in_memory(frames, devices, recipe.data.workers)
    with bar:
        trainer.fit(training, ckpt_path=checkpoint if resuming else None)
    if training.progress < 1:
        log.warning("%s: saved at %.0f%%; the same command resumes", run, 100 * training.progress)
        raise KeyboardInterrupt
