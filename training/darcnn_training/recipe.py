"""A recipe: all that defines a model and its training. `recipes/realtime.yaml` explains it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError, first_line
from darcnn_ros.files import read_yaml
from darcnn_ros.view import SIDE_MULTIPLE

FORMAT = 2
# What a recipe that states format 1 means where it is silent.
_FORMAT_1 = {
    "score_threshold": 0.2,
    "distance_spread": 1.0,
    "network": {
        "backbone": "mobilenetv3_large_100.ra_in1k",
        "decoder_channels": [64, 56, 24, 16],
    },
    "data": {"pasted_share": 0.0},
    "train": {"frozen_norm_share": 0.0},
}
PACKAGED = Path(__file__).with_name("recipes")


@dataclass
class NetworkRecipe:
    backbone: str
    squeeze_excite: bool
    decoder_channels: list[int]
    pyramid_channels: int
    head_channels: int
    proposals: int
    pixel_budget: int


@dataclass
class DataRecipe:
    split: str
    tuning_frames: int
    ignored: list[str]
    class_odds: dict[str, float]
    pasted: list[str]
    pasted_share: float
    crop: list[int]
    zoom: list[float]
    depth_only_share: float
    rendered_share: float
    workers: int


@dataclass
class TrainRecipe:
    start_from: str
    frozen: list[str]
    frozen_stride: int
    frozen_depthwise: bool
    frozen_norm_share: float
    steps: int
    batch: int
    optimizer: str
    learning_rate: float
    backbone_rate: float
    weight_decay: float
    compile: bool
    seed: int


@dataclass
class Recipe:
    format: int
    classes: list[str]
    flat_classes: list[str]
    score_threshold: float
    distance_spread: float
    training_data: str
    licence: str
    network: NetworkRecipe
    data: DataRecipe
    train: TrainRecipe

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False)


def _faults(recipe: Recipe) -> list[str]:
    network, data, train = recipe.network, recipe.data, recipe.train
    names = {name.lower() for name in recipe.classes}
    rules = {
        f"format {recipe.format} needs a newer darcnn_ros": recipe.format <= FORMAT,
        "classes must be different names": len(names) == len(recipe.classes),
        "distance_spread must be above 0": recipe.distance_spread > 0,
        "network.decoder_channels must list four widths": len(network.decoder_channels) == 4,
        "network.proposals must be 1 to 256": 1 <= network.proposals <= 256,
        "network.pixel_budget must be at least 32768": network.pixel_budget >= 32768,
        "data.crop must be [width, height], multiples of 32 from 128": len(data.crop) == 2
        and all(side >= 128 and side % SIDE_MULTIPLE == 0 for side in data.crop),
        "data.zoom must be [least, most], above 0": len(data.zoom) == 2 and min(data.zoom) > 0,
        "the data shares must be 0 to 1": all(
            0 <= share <= 1
            for share in (data.depth_only_share, data.rendered_share, data.pasted_share)
        ),
        "train.steps and train.batch must be at least 1": min(train.steps, train.batch) >= 1,
        "train.optimizer must be muon, adamw or sgd": train.optimizer in ("muon", "adamw", "sgd"),
    }
    return [rule for rule, holds in rules.items() if not holds]


def build_recipe(
    values: Mapping[str, Any],
    source: object,
    overrides: Sequence[str] = (),
    start: ModelFile | None = None,
) -> Recipe:
    """`values` and then `key=value` overrides, laid over the realtime recipe and `start`'s."""
    if wrong := [override for override in overrides if "=" not in override]:
        raise InputError(f"{wrong[0]}: a recipe override looks like train.batch=16")
    stated = asdict(model_recipe(start)) if start else {}
    inherited = {key: stated[key] for key in ("network", "distance_spread") if key in stated}
    try:
        layers = (
            read_yaml(PACKAGED / "realtime.yaml"),
            _FORMAT_1 if values.get("format") == 1 else {},
            inherited,
            values,
            OmegaConf.from_dotlist(list(overrides)),
        )
        recipe = cast(
            Recipe, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Recipe), *layers))
        )
    except (OmegaConfBaseException, yaml.YAMLError) as error:
        key = getattr(error, "full_key", "")
        raise InputError(f"{source}: {f'{key}: ' if key else ''}{first_line(error)}") from error
    if faults := _faults(recipe):
        raise InputError(f"{source}: {'; '.join(faults)}")
    recipe.format = FORMAT
    return recipe


def starting_model(recipe: Recipe) -> ModelFile | None:
    try:
        return ModelFile(recipe.train.start_from)
    except InputError:  # No model, or one that only a new run will miss.
        return None


def model_recipe(model: ModelFile) -> Recipe:
    return build_recipe(model.metadata.get("recipe", {}), model.path)


def load_recipe(name_or_file: str, overrides: Sequence[str] = ()) -> Recipe:
    """A recipe that starts from a model takes that model's network, where it states none."""
    packaged = {path.stem: path for path in PACKAGED.glob("*.yaml")}
    path = packaged.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise InputError(
            f"{path}: neither a file nor a packaged recipe ({', '.join(sorted(packaged))})"
        )
    values = {} if name_or_file == "realtime" else read_yaml(path)
    recipe = build_recipe(values, name_or_file, overrides)
    start = starting_model(recipe)
    return build_recipe(values, name_or_file, overrides, start) if start else recipe
