"""Networks with weights in them: from ImageNet, a run or a model file."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from darcnn_ros.engine.model_file import ModelFile, shipped_models
from darcnn_ros.errors import InputError
from darcnn_training.checkpoints import CHECKPOINT, read_checkpoint
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipe import Recipe, build_recipe, model_recipe

_CLASSIFIER = "head.flat.2.float32."  # A row a class, and then the background's and the box's.


def _for_classes(rows: Tensor, old: Sequence[str], new: Sequence[str]) -> Tensor:
    """A class that the model knows keeps its row. Another starts as the average object."""
    known = dict(zip(map(str.lower, old), rows, strict=False))
    chosen = [known.get(name.lower(), rows[: len(old)].mean(dim=0)) for name in new]
    return torch.cat([torch.stack(chosen), rows[len(old) :]])


def _from_model(model: ModelFile, recipe: Recipe) -> DepthAwareRCNN:
    if model.metadata.get("int8"):
        raise InputError(f"{model.path}: an INT8 file is for deployment only; use its float one")
    network = DepthAwareRCNN(recipe)
    stored = {name: torch.tensor(values) for name, values in model.weights().items()}
    for name in (_CLASSIFIER + part for part in ("weight", "bias") if _CLASSIFIER + part in stored):
        stored[name] = _for_classes(stored[name], model.classes, recipe.classes)
    wanted = {
        name: value for name, value in network.state_dict().items() if value.is_floating_point()
    }
    misfits = [
        name
        for name, value in wanted.items()
        if name not in stored or stored[name].shape != value.shape
    ]
    if misfits:
        raise InputError(f"{model.path}: not this recipe's network: {misfits[0]} differs")
    network.load_state_dict({name: stored[name] for name in wanted}, strict=False)
    return network


def starting_network(recipe: Recipe) -> DepthAwareRCNN:
    start = recipe.train.start_from
    logging.getLogger("timm").setLevel(logging.ERROR)  # It lists the classifier that we drop.
    if start in ("imagenet", "random"):
        return DepthAwareRCNN(recipe, pretrained=start == "imagenet")
    if start.endswith(".safetensors"):
        return DepthAwareRCNN(recipe, pretrained=True, pretrained_cfg_overlay={"file": start})
    return _from_model(ModelFile(start), recipe)


def trained_network(run: Path) -> tuple[DepthAwareRCNN, Recipe]:
    """The network as a run last saved it, or as a model file holds it, ready for inference."""
    if not run.is_dir() and (run.suffix.lower() == ".onnx" or str(run) in shipped_models()):
        model = ModelFile(run)
        recipe = model_recipe(model)
        return _from_model(model, recipe).eval(), recipe
    path = run if run.is_file() else run / CHECKPOINT
    checkpoint = read_checkpoint(path)
    recipe = build_recipe(checkpoint["recipe"], path)
    network = DepthAwareRCNN(recipe)
    network.load_state_dict(
        {name.removeprefix("network."): value for name, value in checkpoint["state_dict"].items()}
    )
    return network.eval(), recipe
