"""What a recipe must satisfy, each rule under the words that name its breach."""

from collections.abc import Sequence

from darcnn_ros.camera.view import SIDE_MULTIPLE
from darcnn_training.recipes.schema import (
    DEPTH,
    DEPTH_LOSSES,
    DEPTH_STRIDES,
    DISTANCE_CUES,
    FORMAT,
    SURFACES,
    DataRecipe,
    NetworkRecipe,
    Recipe,
)

Rules = dict[str, bool]
_LEVELS = [list(range(first, last + 1)) for first in (2, 3, 4) for last in range(6)]
_SIZE = "[width, height], multiples of 32 from 128"


def _is_size(sides: Sequence[int], multiple: int = SIDE_MULTIPLE) -> bool:
    return len(sides) == 2 and all(side >= 128 and side % multiple == 0 for side in sides)


def _one_of(key: str, value: str, choices: Sequence[str]) -> Rules:
    return {f"{key} must be one of {', '.join(choices)}": value in choices}


def _network(network: NetworkRecipe) -> Rules:
    levels = network.levels
    anchors = network.anchors
    size = network.input_size
    dealt = len(anchors) % (len(levels) or 1) == 0 and min(anchors, default=1) > 0
    most = 1000 if anchors else 256
    cues = [cue for cue in DISTANCE_CUES if cue in network.distance_cues]
    return _one_of("network.decoder", network.decoder, list(DEPTH_STRIDES)) | {
        "network.decoder_channels must list four widths": len(network.decoder_channels) == 4,
        f"network.surfaces must be [sky] or [{', '.join(SURFACES)}]": (
            network.surfaces in (["sky"], list(SURFACES))
        ),
        f"network.distance_cues must be some of [{', '.join(DISTANCE_CUES)}], in that order": (
            bool(cues) and cues == network.distance_cues
        ),
        "network.levels must rise by ones, from 2, 3 or 4 to 5 at most": levels in _LEVELS,
        "the network needs a decoder or levels": bool(network.tasks),
        "network.anchors must list as many sizes for each level, all above 0": dealt,
        f"network.proposals must be 1 to {most}": 1 <= network.proposals <= most,
        f"network.input_size must be [] or {_SIZE}": not size or _is_size(size),
        "network.pixel_budget must be at least 32768": network.pixel_budget >= 32768,
    }


def _data(data: DataRecipe) -> Rules:
    shares = [data.depth_only_share, data.rendered_share, data.pasted_share]
    shares += [data.holed_share, data.disguised_share, data.night_share, data.panel_share]
    shares += [data.bonnet_share, data.remounted_share]
    shares += [source.share for source in data.sources.values()]
    return {
        f"data.crop must be {_SIZE}": _is_size(data.crop),
        "data.zoom must be [least, most], above 0": len(data.zoom) == 2 and min(data.zoom) > 0,
        "data.lift must be [least, most]": len(data.lift) == 2 and data.lift[0] <= data.lift[1],
        "data.repeat_discount must be 0 to 1": 0 <= data.repeat_discount <= 1,
        "each of data.usual_sizes must be [length, width, height], above 0": all(
            len(size) == 3 and min(size) > 0 for size in data.usual_sizes.values()
        ),
        "a source's camera_height must be 0 to 10 metres": all(
            0 <= source.camera_height <= 10 for source in data.sources.values()
        ),
        "the data shares must be 0 to 1": all(0 <= share <= 1 for share in shares),
    }


def _train(recipe: Recipe) -> Rules:
    train = recipe.train
    tasks = set(recipe.network.tasks)
    stages_fit = all(s.share > 0 and s.tasks and tasks.issuperset(s.tasks) for s in train.stages)
    return {
        "train.steps and train.batch must be at least 1": min(train.steps, train.batch) >= 1,
        "train.average must be 0 to 1": 0 <= train.average <= 1,
        "train.rois must be 8 to 2000": 8 <= train.rois <= 2000,
        "each of train.stages needs a share above 0, and tasks that the network has": stages_fit,
        **_one_of("train.depth_loss", train.depth_loss, DEPTH_LOSSES),
        **_one_of("train.optimizer", train.optimizer, ("muon", "adamw", "sgd")),
    }


def _fusion(recipe: Recipe) -> Rules:
    network = recipe.network
    train = recipe.train
    shrink = recipe.network.projection
    known = network.streams in (["rgb"], [DEPTH], ["rgb", DEPTH])
    decodes = network.decoder != "none"
    projects = shrink in (1, 2, 4) and len(network.streams) == 2
    multiple = SIDE_MULTIPLE * shrink
    size = network.input_size
    fixed = not projects or (recipe.data.crop == size and _is_size(size, multiple))
    return {
        "network.streams must be [rgb], [depth] or [rgb, depth]": known,
        "a network that takes in depth has no decoder": not (network.takes_depth and decodes),
        "network.projection must be 0; or 1, 2 or 4, with two streams": projects or not shrink,
        f"a projection needs crops of network.input_size, in multiples of {multiple}": fixed,
        "train.cca_at needs a network.projection": projects or not train.cca_at,
        "train.cca_samples must be at least 2": train.cca_samples >= 2,
        "train.cca_ridge must be above 0": train.cca_ridge > 0,
    }


def faults(recipe: Recipe) -> list[str]:
    names = {name.lower() for name in recipe.classes}
    rules = {
        f"format {recipe.format} needs a newer darcnn_ros": recipe.format <= FORMAT,
        "classes must be different names": len(names) == len(recipe.classes),
        "distance_spread must be above 0": recipe.distance_spread > 0,
    }
    rules |= _network(recipe.network) | _data(recipe.data) | _train(recipe) | _fusion(recipe)
    return [rule for rule, holds in rules.items() if not holds]
