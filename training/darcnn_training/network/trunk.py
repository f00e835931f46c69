"""The dense half of the network: backbones, depth decoder, feature pyramid and proposer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_ros.camera.model import Camera
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.network.decoders import make_decoder
from darcnn_training.network.fixed_gates import fix_gates
from darcnn_training.network.fusion import Projection, as_picture, fill_holes
from darcnn_training.network.layers import (
    conv_block,
    double,
    normalise,
    ray_features,
    timm_features,
)
from darcnn_training.network.proposals import AnchorProposer, Cells, CentreProposer
from darcnn_training.recipes.schema import DEPTH, OBJECTS, TASKS, NetworkRecipe

LEVELS = (2, 3, 4, 5)  # Level n has a stride of 2 ** n.


class Maps(NamedTuple):
    """What a branch that is absent or switched off would give is None, or empty."""

    log_depth: Tensor | None  # (B, 1, h, w): log(metres / focal length)
    surfaces: Tensor | None  # (B, S, h, w) logits. None too where the depth is a measured one.
    pyramid: list[Tensor]  # Finest first.
    cells: Cells | None


class Pyramid(nn.Module):
    """Top-down from P5, whether or not that is read itself. A single level has no such path."""

    def __init__(self, inputs: Mapping[int, int], levels: Sequence[int], width: int) -> None:
        super().__init__()
        self.levels = levels
        self.path = range(4 if len(levels) > 1 else levels[0], levels[0] - 1, -1)
        for level in reversed(self.path):
            self.add_module(f"lateral{level}", conv_block(inputs[level], width, 1))
        self.p5 = conv_block(inputs[5], width, 1) if len(levels) > 1 else None
        for level in self.path:
            self.add_module(f"p{level}", conv_block(width, width))

    def forward(self, inputs: Mapping[int, Tensor]) -> list[Tensor]:
        made = {} if self.p5 is None else {5: self.p5(inputs[5])}
        for level in self.path:
            x = getattr(self, f"lateral{level}")(inputs[level])
            made[level] = getattr(self, f"p{level}")(x + double(made[level + 1]) if made else x)
        return [made[level] for level in self.levels]


def _backbone(recipe: NetworkRecipe, **options: Any) -> Any:
    wanted = [2, 4, 8, 16, 32][recipe.decoder != "densedepth" :]
    backbone = timm_features(recipe.backbone, out_indices=tuple(range(-len(wanted), 0)), **options)
    if (strides := backbone.feature_info.reduction()) != wanted:
        raise ValueError(f"its features have strides {strides}, not {wanted}")
    if not recipe.squeeze_excite:
        street = sample_image(Camera.from_fov(320, 192, 60))
        fix_gates(backbone, normalise(torch.from_numpy(street)[None]))
    return backbone


def _early_layers(backbone: Any, stride: int) -> list[nn.Module]:
    stages = [
        stage["module"]
        for stage in backbone.feature_info.get_dicts()
        if stage["reduction"] <= stride
    ]
    if not stages:
        return []
    layers = list(backbone.named_modules())
    prefixes = tuple(f"{name}." for name in (stages[-1], stages[-1].replace(".", "_")))
    last = max(i for i, (name, _) in enumerate(layers) if f"{name}.".startswith(prefixes))
    return [
        layer
        for _, layer in layers[: last + 1]
        if any(True for _ in layer.parameters(recurse=False))
    ]


class Trunk(nn.Module):
    def __init__(self, recipe: NetworkRecipe, **backbone_options: Any) -> None:
        super().__init__()
        self.recipe = recipe
        self.backbone = _backbone(recipe, **backbone_options)
        if len(recipe.streams) == 2:
            self.depth_backbone = _backbone(recipe, **backbone_options)
        self.fusion: Any = nn.ModuleList(Projection(recipe, n) for n in LEVELS if recipe.projection)
        channels = [len(recipe.streams) * c for c in self.backbone.feature_info.channels()]
        self.decoder = make_decoder(recipe, channels)
        # How many of the channels that each level takes in are the decoder's. They come first.
        self._decoded = dict(zip((4, 3), recipe.decoder_channels, strict=False))
        if self.decoder is None:
            self._decoded = {}
        if recipe.levels:
            inputs = {n: channels[n - 6] + self._decoded.get(n, 0) for n in LEVELS}
            self.pyramid = Pyramid(inputs, recipe.levels, recipe.pyramid_channels)
            self.proposer = (AnchorProposer if recipe.anchors else CentreProposer)(recipe)

    def backbones(self) -> list[Any]:
        return [self.backbone, *([self.depth_backbone] if len(self.recipe.streams) == 2 else [])]

    def streams(self, image: Tensor, metres: Tensor | None) -> tuple[list[Any], Tensor | None]:
        """Each stream's maps, and the logarithm of `metres` as the RoI head reads it."""
        pictures = [normalise(image)] if "rgb" in self.recipe.streams else []
        coarse = None
        if metres is not None:
            fine, coarse = fill_holes(metres)
            pictures.append(as_picture(fine))
        return [run(x) for run, x in zip(self.backbones(), pictures, strict=True)], coarse

    def _fuse(self, streams: Sequence[list[Tensor]]) -> list[Tensor]:
        if len(streams) == 1:
            return streams[0]
        pairs: list[Sequence[Tensor]] = list(zip(*streams, strict=True))
        if self.fusion:
            pairs = [project(pair) for project, pair in zip(self.fusion, pairs, strict=True)]
        return [torch.cat(tuple(pair), dim=1) for pair in pairs]

    def forward(
        self,
        image: Tensor,
        rays: Tensor,
        metres: Tensor | None = None,
        tasks: Sequence[str] = TASKS,
    ) -> Maps:
        streams, measured = self.streams(image, metres)
        features = self._fuse(streams)
        gives_depth = self.recipe.gives_depth
        inputs = dict(zip(LEVELS, features[-4:], strict=True))
        surfaces = None
        log_depth = None if measured is None else measured - rays[:, 2:, :1, :1].log()
        if self.decoder is not None and (DEPTH in tasks or not gives_depth):
            depth, inputs[3], inputs[4] = self.decoder(features, ray_features(rays))
            if gives_depth:
                log_depth, surfaces = depth.split([1, len(self.recipe.surfaces)], dim=1)
        else:
            inputs |= {n: F.pad(inputs[n], (0, 0, 0, 0, c, 0)) for n, c in self._decoded.items()}
        if not (self.recipe.levels and OBJECTS in tasks):
            return Maps(log_depth, surfaces, [], None)
        pyramid = self.pyramid(inputs)
        return Maps(log_depth, surfaces, pyramid, self.proposer(pyramid))

    @torch.no_grad()
    def mute_decoder(self) -> None:
        """So that a detector trained with the decoder off is unchanged when it is switched on."""
        for level, count in self._decoded.items():
            if self.recipe.levels and level in self.pyramid.path:
                getattr(self.pyramid, f"lateral{level}")[0].weight[:, :count] = 0

    def early_layers(self, stride: int) -> list[nn.Module]:
        """The backbones' layers up to their features at `stride`."""
        return [layer for backbone in self.backbones() for layer in _early_layers(backbone, stride)]
