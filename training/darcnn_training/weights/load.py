"""Networks with weights in them: from ImageNet, another detector, a run or a model file."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from darcnn_ros.engine.model_file import CLASSIFIER, ModelFile, shipped_models
from darcnn_ros.errors import InputError, first_line
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.load import build_recipe, model_recipe
from darcnn_training.recipes.schema import DEPTH, NetworkRecipe, Recipe
from darcnn_training.weights.checkpoints import CHECKPOINT, read_checkpoint
from darcnn_training.weights.history import History, model_history, with_run

_BACKBONE = "trunk.backbone."


def _for_classes(rows: Tensor, old: Sequence[str], recipe: Recipe) -> Tensor:
    """A class that the model knows keeps its row. Another starts as its relative, or the mean."""
    known = dict(zip(map(str.lower, old), rows, strict=False))
    relatives = {name.lower(): other.lower() for name, other in recipe.train.relatives.items()}
    mean = rows[: len(old)].mean(dim=0)
    chosen = [
        known.get(name, known.get(relatives.get(name, ""), mean))
        for name in map(str.lower, recipe.classes)
    ]
    return torch.cat([torch.stack(chosen), rows[len(old) :]])


def _output_names(network: NetworkRecipe) -> dict[str, list[object]]:
    """What each row means, of the last layers whose rows depend on the recipe."""
    by_cue = [(part, cue) for part in ("correction", "spread") for cue in network.distance_cues]
    return {
        "trunk.decoder.out.float32.": ["depth", *network.surfaces],
        "head.solid.4.float32.": [*range(9), *by_cue, "spread"],
    }


def _for_outputs(
    stored: dict[str, Tensor], old: NetworkRecipe, network: DepthAwareRCNN
) -> dict[str, Tensor]:
    """Those last layers, with the stored rows that are still wanted, and new ones for the rest."""
    fresh = network.state_dict()
    adapted = {}
    for layer, wanted in _output_names(network.trunk.recipe).items():
        for name in {layer + "weight", layer + "bias"} & stored.keys() & fresh.keys():
            if stored[name].shape[1:] == fresh[name].shape[1:]:
                known = dict(zip(_output_names(old)[layer], stored[name].float(), strict=True))
                adapted[name] = torch.stack(list(map(known.get, wanted, fresh[name])))  # type: ignore[arg-type]
    return adapted


def _load(part: nn.Module, stored: Mapping[str, Tensor]) -> list[str]:
    """Give `part` the weights that fit it. Returns the names of those that it found none for."""
    wanted = {name: value for name, value in part.state_dict().items() if value.is_floating_point()}
    fitting = {
        name: stored[name]
        for name, value in wanted.items()
        if name in stored and stored[name].shape == value.shape
    }
    part.load_state_dict(fitting, strict=False)
    return [name for name in wanted if name not in fitting]


def _stored(model: ModelFile) -> dict[str, Tensor]:
    if model.is_int8:
        raise InputError(f"{model.path}: an INT8 file is for deployment only; use its float one")
    return {name: torch.tensor(values) for name, values in model.weights().items()}


def _from_model(model: ModelFile, recipe: Recipe) -> DepthAwareRCNN:
    """A model of another design gives its backbone, and whatever else fits."""
    network = DepthAwareRCNN(recipe)
    stored = _stored(model)
    for name in (
        {CLASSIFIER + "weight", CLASSIFIER + "bias"} & stored.keys() if recipe.classes else ()
    ):
        stored[name] = _for_classes(stored[name], model.classes, recipe)
    stored |= _for_outputs(stored, model_recipe(model).network, network)
    twins = {name.replace(_BACKBONE, "trunk.depth_backbone."): v for name, v in stored.items()}
    misfits = _load(network, twins | stored)  # A second stream starts as the first, if it is new.
    if model_recipe(model).network.design != recipe.network.design:
        misfits = [name for name in misfits if name.startswith(_BACKBONE)]
    if misfits:
        raise InputError(f"{model.path}: not this recipe's network: {misfits[0]} differs")
    return network


def _from_backbone(path: Path, recipe: Recipe) -> DepthAwareRCNN:
    """From a classifier's weights, or from a detector's, which has them behind some prefix."""
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: not usable weights: {first_line(error)}") from error
    names = list(DepthAwareRCNN(recipe).trunk.backbone.state_dict())
    # timm flattens some models' first level of names.
    plain = {name.replace(".", "_"): name for name in stored}
    first = names[0].replace(".", "_")
    prefix = min((n.removesuffix(first) for n in plain if n.endswith(first)), key=len, default="")
    for name in names:
        if prefix + name.replace(".", "_") not in plain and "num_batches" not in name:
            raise InputError(f"{path}: not weights of {recipe.network.backbone}: it has no {name}")
    own = {
        name[len(prefix) :]: stored[name] for key, name in plain.items() if key.startswith(prefix)
    }
    return DepthAwareRCNN(recipe, pretrained=True, pretrained_cfg_overlay={"state_dict": own})


def starting_network(recipe: Recipe) -> DepthAwareRCNN:
    start = recipe.train.start_from
    logging.getLogger("timm").setLevel(logging.ERROR)  # It lists the classifier that we drop.
    if start in ("imagenet", "random"):
        network = DepthAwareRCNN(recipe, pretrained=start == "imagenet")
    elif start.lower().endswith(".safetensors"):
        network = _from_backbone(Path(start), recipe)
    else:
        network = _from_model(ModelFile(start), recipe)
    if len(recipe.network.streams) == 2 and recipe.train.depth_stream_from:
        model = ModelFile(recipe.train.depth_stream_from)
        stored = {name.removeprefix(_BACKBONE): value for name, value in _stored(model).items()}
        if misfits := _load(network.trunk.depth_backbone, stored):
            raise InputError(f"{model.path}: not this recipe's backbone: {misfits[0]} differs")
    if DEPTH in recipe.network.tasks and any(DEPTH not in s.tasks for s in recipe.train.stages):
        network.trunk.mute_decoder()
    return network


class Trained(NamedTuple):
    network: DepthAwareRCNN  # Ready for inference.
    recipe: Recipe
    history: History


def trained_network(run: Path) -> Trained:
    """As a model file holds it, or as a run last saved it: its moving average, if it keeps one."""
    if not run.is_dir() and (run.suffix.lower() == ".onnx" or str(run) in shipped_models()):
        model = ModelFile(run)
        recipe = model_recipe(model)
        return Trained(_from_model(model, recipe).eval(), recipe, model_history(model.metadata))
    path = run if run.is_file() else run / CHECKPOINT
    checkpoint = read_checkpoint(path)
    if (progress := checkpoint["progress"]) < 1:
        logging.getLogger("darcnn").warning(
            "%s: this run is unfinished, at %.0f%%; its `darcnn train` command resumes it",
            *(run, 100 * progress),
        )
    recipe = build_recipe(checkpoint["recipe"], path)
    network = DepthAwareRCNN(recipe)
    latest = {name.removeprefix("network."): v for name, v in checkpoint["state_dict"].items()}
    average = checkpoint["callbacks"].get("MovingAverage", {}).get("weights", {})
    network.load_state_dict(latest | average)
    earlier = checkpoint.get("history", [])
    crops = checkpoint.get("crops")
    history = with_run(earlier, recipe, crops, checkpoint["global_step"])
    return Trained(network.eval(), recipe, history)
