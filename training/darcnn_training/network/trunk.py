"""The dense half of the network: backbone, depth decoder, feature pyramid and proposal map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_ros.camera import Camera
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.network.fixed_gates import fix_gates
from darcnn_training.network.layers import (
    RAY_FEATURES,
    USUAL_LOG_DEPTH,
    Float32,
    conv_block,
    normalise,
    ray_features,
    timm_features,
)
from darcnn_training.recipe import NetworkRecipe

DEPTH_STRIDE = 4
PYRAMID_STRIDE = 8  # Of the finest level, which is also where proposals are made.


class Maps(NamedTuple):
    log_depth: Tensor  # (B, 1, H / 4, W / 4): log(metres / focal length)
    sky: Tensor  # (B, 1, H / 4, W / 4) logits
    pyramid: list[Tensor]  # P3, P4
    proposals: Tensor  # (B, 5, H / 8, W / 8): an objectness logit and box deltas


def _double(x: Tensor, mode: str = "nearest") -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode=mode)


class DepthDecoder(nn.Module):
    """U1 to U4, with skips from the backbone. Each block convolves, then doubles the size.

    U4's doubling is left to whoever resamples the depth to the image's size anyway.
    """

    def __init__(self, backbone: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        (c2, c3, c4, c5), (u1, u2, u3, u4) = backbone, widths
        self.u1 = nn.Sequential(conv_block(c5, 2 * u1, 1), conv_block(2 * u1, u1))
        self.u2, self.u3, self.u4 = (
            conv_block(u1 + c4, u2),
            conv_block(u2 + c3, u3),
            conv_block(u3 + c2, u4),
        )
        self.rays = nn.Conv2d(RAY_FEATURES, u1, 2, stride=2)
        self.out = Float32(nn.Conv2d(u4, 2, 1), [USUAL_LOG_DEPTH, -3])
        self.skip_channels = (u2 + c3, u1 + c4)

    def forward(self, features: Sequence[Tensor], rays: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Depth and sky, and what the pyramid takes in: U2 beside C3, and U1 beside C4."""
        c2, c3, c4, c5 = features
        u1_c4 = torch.cat([_double(self.u1(c5)) + self.rays(rays), c4], dim=1)
        u2_c3 = torch.cat([_double(self.u2(u1_c4), "bilinear"), c3], dim=1)
        u3_c2 = torch.cat([_double(self.u3(u2_c3), "bilinear"), c2], dim=1)
        return self.out(self.u4(u3_c2)), u2_c3, u1_c4


class Pyramid(nn.Module):
    """Top-down from P5, which only feeds the two finer levels."""

    def __init__(self, inputs: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral3, self.lateral4, self.p5 = (
            conv_block(channels, width, 1) for channels in inputs
        )
        self.p4, self.p3 = conv_block(width, width), conv_block(width, width)

    def forward(self, stride8: Tensor, stride16: Tensor, stride32: Tensor) -> list[Tensor]:
        p4 = self.p4(self.lateral4(stride16) + _double(self.p5(stride32)))
        return [self.p3(self.lateral3(stride8) + _double(p4)), p4]


class Trunk(nn.Module):
    def __init__(self, recipe: NetworkRecipe, **backbone_options: Any) -> None:
        super().__init__()
        self.backbone = timm_features(
            recipe.backbone, out_indices=(-4, -3, -2, -1), **backbone_options
        )
        if (strides := self.backbone.feature_info.reduction()) != [4, 8, 16, 32]:
            raise ValueError(f"its features have strides {strides}, not 4, 8, 16 and 32")
        if not recipe.squeeze_excite:
            street = sample_image(Camera.from_fov(320, 192, 60))
            fix_gates(self.backbone, normalise(torch.from_numpy(street)[None]))
        channels, width = self.backbone.feature_info.channels(), recipe.pyramid_channels
        self.decoder = DepthDecoder(channels, recipe.decoder_channels)
        self.pyramid = Pyramid([*self.decoder.skip_channels, channels[-1]], width)
        self.proposer = nn.Sequential(
            conv_block(width, width // 2), Float32(nn.Conv2d(width // 2, 5, 1), [-4, 0, 0, 0, 0])
        )

    def forward(self, image: Tensor, rays: Tensor) -> Maps:
        features = self.backbone(normalise(image))
        depth, u2_c3, u1_c4 = self.decoder(features, ray_features(rays))
        pyramid = self.pyramid(u2_c3, u1_c4, features[-1])
        log_depth, sky = depth.split(1, dim=1)
        return Maps(log_depth, sky, pyramid, self.proposer(pyramid[0]))

    def early_layers(self, stride: int) -> list[nn.Module]:
        """The backbone's layers up to its features at `stride`."""
        stages = [
            stage["module"]
            for stage in self.backbone.feature_info.get_dicts()
            if stage["reduction"] <= stride
        ]
        if not stages:
            return []
        layers = list(self.backbone.named_modules())
        prefixes = tuple(f"{name}." for name in (stages[-1], stages[-1].replace(".", "_")))
        last = max(i for i, (name, _) in enumerate(layers) if f"{name}.".startswith(prefixes))
        return [
            layer
            for _, layer in layers[: last + 1]
            if any(True for _ in layer.parameters(recurse=False))
        ]
