"""`darcnn train`: from a recipe and data folders to a run folder."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

from lightning import Trainer, seed_everything
from rich.progress import Progress, TimeElapsedColumn

from darcnn_ros.errors import InputError
from darcnn_ros.files import write_file
from darcnn_training.checkpoints import CHECKPOINT, SafeCheckpoints, read_checkpoint
from darcnn_training.data.frames import hold_in_memory, read_frames, tuning_frames
from darcnn_training.job import claim_run
from darcnn_training.module import Training
from darcnn_training.monitor import Monitor
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipe import Recipe
from darcnn_training.weights import starting_network

log = logging.getLogger("darcnn")


def train(recipe: Recipe, data: Sequence[Path], run: Path, minutes: float | None = None) -> None:
    """Train into `run`, going on from its checkpoint if this recipe and data began there."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    seed_everything(recipe.train.seed, verbose=False)
    frames = read_frames(data, recipe.data.split)
    tuning = set(tuning_frames(frames, recipe.data.tuning_frames))
    frames = [
        frame for frame in frames if frame not in tuning and (frame.labels or frame.has_depth)
    ]
    if not frames:
        raise InputError(f"{data[0]}: no frame has labels (label_2) or depth (depth_2, velodyne)")
    with_boxes, with_depth = (
        sum(f.labels is not None for f in frames),
        sum(f.has_depth for f in frames),
    )
    log.info(
        "%d frames: %d with boxes, %d with depth; %d kept for tuning",
        len(frames),
        with_boxes,
        with_depth,
        len(tuning),
    )
    if not with_depth:
        log.warning("No frame has depth_2, velodyne or derived labels: depth will not be usable")

    checkpoint = run / CHECKPOINT
    resuming = checkpoint.is_file()
    network = DepthAwareRCNN(recipe) if resuming else starting_network(recipe)
    claim_run(run, recipe, data)
    if resuming:
        progress = read_checkpoint(checkpoint)["progress"]
        if progress >= 1:
            log.info("%s: this run is complete", run)
            return
        log.info("Resuming at %.0f%%", 100 * progress)
    if tuning:
        write_file(run / "tuning.txt", "".join(sorted(f"{frame.files.stem}\n" for frame in tuning)))

    hold_in_memory(frames)
    with Progress(*Progress.get_default_columns(), TimeElapsedColumn()) as bar:
        trainer = Trainer(
            devices=1,
            max_epochs=-1,
            gradient_clip_val=20,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            benchmark=True,
            callbacks=[Monitor(run, bar)],
            plugins=[SafeCheckpoints()],
        )
        trainer.fit(
            Training(network, recipe, frames, minutes), ckpt_path=checkpoint if resuming else None
        )
