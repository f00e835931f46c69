"""Recipes from YAML files, overrides and models, of any format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError, first_line
from darcnn_ros.io.files import read_yaml
from darcnn_training.recipes.rules import faults
from darcnn_training.recipes.schema import FORMAT, Recipe

# What a recipe that states this format, or an older one, means where it is silent.
_FORMAT_2 = {
    "score_threshold": 0.2,
    "distance_spread": 1.27,
    "data": {"repeat_discount": 0.0, "disguised_share": 0.0, "depth_only_share": 0.08},
}
_FORMAT_1 = {
    "distance_spread": 1.0,
    "network": {
        "backbone": "mobilenetv3_large_100.ra_in1k",
        "decoder_channels": [64, 56, 24, 16],
    },
    "data": {"pasted_share": 0.0},
    "train": {"frozen_norm_share": 0.0},
}
INHERITED = ("network", "distance_spread", "training_data", "licence")  # From a starting model.
PACKAGED = Path(__file__).parent


@contextmanager
def reading(source: object) -> Iterator[None]:
    try:
        yield
    except (OmegaConfBaseException, yaml.YAMLError, TypeError) as error:
        key = getattr(error, "full_key", "")
        raise InputError(f"{source}: {f'{key}: ' if key else ''}{first_line(error)}") from error


def _literal(value: Any) -> Any:
    """With `${` escaped, which OmegaConf would look up, in the environment too."""
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    return list(map(_literal, value)) if isinstance(value, list) else value


def build_recipe(
    values: Mapping[str, Any],
    source: object,
    overrides: Sequence[str] = (),
    start: ModelFile | None = None,
) -> Recipe:
    """`values` and then `key=value` overrides, laid over the defaults and `start`'s."""
    if wrong := [override for override in overrides if "=" not in override]:
        raise InputError(f"{wrong[0]}: a recipe override looks like train.batch=16")
    stated = asdict(model_recipe(start)) if start else {}
    inherited = {key: stated[key] for key in INHERITED if key in stated}
    with reading(source):
        layers = (
            read_yaml(PACKAGED / "defaults.yaml"),
            _FORMAT_2 if values.get("format") in (1, 2) else {},
            _FORMAT_1 if values.get("format") == 1 else {},
            _literal(inherited),
            _literal(values),
            OmegaConf.from_dotlist(_literal(list(overrides))),
        )
        recipe = cast(
            Recipe, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Recipe), *layers))
        )
    recipe.data.crop = recipe.data.crop or list(recipe.network.input_size)
    if broken := faults(recipe):
        raise InputError(f"{source}: {'; '.join(broken)}")
    recipe.format = FORMAT
    return recipe


def starting_model(recipe: Recipe) -> ModelFile | None:
    try:
        return ModelFile(recipe.train.start_from)
    except InputError:  # No model, or one that only a new run will miss.
        return None


def model_recipe(model: ModelFile) -> Recipe:
    return build_recipe(model.metadata.get("recipe", {}), model.path)


def _stated(name_or_file: str, folder: Path, children: Sequence[Path] = ()) -> dict[str, Any]:
    """What a recipe states, laid over what its `base` does."""
    packaged = {path.stem: path for path in PACKAGED.glob("*.yaml")}
    del packaged["defaults"]
    path = packaged.get(name_or_file, folder / name_or_file)
    if not path.is_file():
        raise InputError(
            f"{path}: neither a file nor a packaged recipe ({', '.join(sorted(packaged))})"
        )
    if path.resolve() in children:
        raise InputError(f"{path}: is its own base")
    values = read_yaml(path)
    if values.get("base") == "realtime" and values.get("format") in (1, 2, 3):
        del values["base"]  # It was the defaults then.
    if "base" not in values:
        return values
    base = _stated(str(values.pop("base")), path.parent, [*children, path.resolve()])
    with reading(path):
        merged = OmegaConf.merge(_literal(base), _literal(values))
        return cast(dict[str, Any], OmegaConf.to_container(merged, resolve=True))


def load_recipe(name_or_file: str, overrides: Sequence[str] = ()) -> Recipe:
    """A recipe that starts from a model takes that model's network, where it states none."""
    values = _stated(name_or_file, Path())
    recipe = build_recipe(values, name_or_file, overrides)
    start = starting_model(recipe)
    return build_recipe(values, name_or_file, overrides, start) if start else recipe
