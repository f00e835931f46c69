"""Which parts of a network stay as they are while the rest trains."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from darcnn_ros.errors import InputError
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.schema import Recipe, TrainRecipe


def fix_statistics(part: nn.Module) -> None:
    for layer in part.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.training = False


def depthwise_layers(network: nn.Module) -> list[nn.Conv2d]:
    layers = network.modules()
    return [layer for layer in layers if isinstance(layer, nn.Conv2d) and layer.groups > 1]


def for_device(recipe: Recipe, device_type: str) -> Recipe:
    """A GPU gains no time from frozen early and depthwise layers, and learns less with them."""
    if device_type == "cpu" or not recipe.train.thaw_on_gpu:
        return recipe
    return replace(recipe, train=replace(recipe.train, frozen_stride=0, frozen_depthwise=False))


def thaw_all_but(network: DepthAwareRCNN, train: TrainRecipe, also: Sequence[str] = ()) -> None:
    """What the recipe freezes throughout stays frozen, and `also` those parts."""
    parts = dict(network.named_modules())
    trunk = network.trunk
    for name in train.frozen + [name for stage in train.stages for name in stage.frozen]:
        if name not in parts:
            raise InputError(f"train.frozen: the network has no part called {name}")
    network.train().requires_grad_(True)
    named = [parts[name] for name in (*train.frozen, *also)]
    for layer in trunk.early_layers(train.frozen_stride) + named:
        layer.eval().requires_grad_(False)
    for backbone in trunk.backbones() if train.frozen_backbone_norm else ():
        fix_statistics(backbone)
    for layer in depthwise_layers(network) if train.frozen_depthwise else ():
        layer.requires_grad_(False)
