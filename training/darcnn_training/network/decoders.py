"""Depth decoders: from the backbone's maps, to depth and to features for the pyramid."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_training.network.layers import RAY_FEATURES, Float32, conv_block, depth_bias, double
from darcnn_training.recipes.schema import NetworkRecipe


class Decoded(NamedTuple):
    depth: Tensor  # (B, 1 + S, h, w): log(metres / focal length), and the surfaces' logits
    u2_c3: Tensor
    u1_c4: Tensor


class Decoder(nn.Module):
    """U1 to U4. U1 is told the rays, which metres depend on."""

    def __init__(self, recipe: NetworkRecipe, blocks: Sequence[nn.Module], last: int) -> None:
        super().__init__()
        widths = recipe.decoder_channels
        bias = depth_bias(recipe.surfaces)
        self.u1, self.u2, self.u3, self.u4 = blocks
        self.rays = nn.Conv2d(RAY_FEATURES, widths[0], 2, stride=2)
        self.out = Float32(nn.Conv2d(widths[3], len(bias), last, padding=last // 2), bias)


class LightDecoder(Decoder):
    """Each block convolves, then doubles the size.

    U4's doubling is left to whoever resamples the depth to the image's size anyway.
    """

    def __init__(self, backbone: Sequence[int], recipe: NetworkRecipe) -> None:
        c2, c3, c4, c5 = backbone
        u1, u2, u3, u4 = recipe.decoder_channels
        first = nn.Sequential(conv_block(c5, 2 * u1, 1), conv_block(2 * u1, u1))
        others = conv_block(u1 + c4, u2), conv_block(u2 + c3, u3), conv_block(u3 + c2, u4)
        super().__init__(recipe, [first, *others], last=1)

    def forward(self, features: Sequence[Tensor], rays: Tensor) -> Decoded:
        c2, c3, c4, c5 = features
        u1_c4 = torch.cat([double(self.u1(c5)) + self.rays(rays), c4], dim=1)
        u2_c3 = torch.cat([double(self.u2(u1_c4), "bilinear"), c3], dim=1)
        u3_c2 = torch.cat([double(self.u3(u2_c3), "bilinear"), c2], dim=1)
        return Decoded(self.out(self.u4(u3_c2)), u2_c3, u1_c4)


class Unpool(nn.ConvTranspose2d):
    """A 1 x 1 transposed convolution: each result goes to the top left of a 2 x 2 cell of zeros."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        # Padded, since oneDNN's strided 1 x 1 corrupts memory in bfloat16 under 16 channels.
        return F.conv_transpose2d(x, F.pad(self.weight, (0, 1, 0, 1)), stride=2)


def up_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Unpool(inputs, outputs), conv_block(outputs, outputs, 5))


class UpProjection(nn.Module):
    """An up-convolution and a 3 x 3, around which a projection leads."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.unpool = Unpool(inputs, outputs)
        self.main = nn.Sequential(
            conv_block(outputs, outputs, 5), conv_block(outputs, outputs)[:-1]
        )
        self.projection = conv_block(outputs, outputs, 5)[:-1]

    def forward(self, x: Tensor) -> Tensor:
        x = self.unpool(x)
        return F.relu(self.main(x) + self.projection(x))


class PaperDecoder(Decoder):
    """Each block doubles the size, then convolves. Only C4 and C3 skip in."""

    def __init__(self, backbone: Sequence[int], recipe: NetworkRecipe) -> None:
        _, c3, c4, c5 = backbone
        u1, u2, u3, _ = widths = recipe.decoder_channels
        block = UpProjection if recipe.decoder == "upproj" else up_convolution
        super().__init__(recipe, list(map(block, (c5, u1 + c4, u2 + c3, u3), widths)), last=3)

    def forward(self, features: Sequence[Tensor], rays: Tensor) -> Decoded:
        _, c3, c4, c5 = features
        u1_c4 = torch.cat([self.u1(c5) + self.rays(rays), c4], dim=1)
        u2_c3 = torch.cat([self.u2(u1_c4), c3], dim=1)
        return Decoded(self.out(self.u4(self.u3(u2_c3))), u2_c3, u1_c4)


class DenseDepthDecoder(Decoder):
    """Each block doubles the size, takes in the backbone's map there, and convolves twice."""

    def __init__(self, backbone: Sequence[int], recipe: NetworkRecipe) -> None:
        *skips, c5 = backbone
        widths = recipe.decoder_channels
        blocks = [
            nn.Sequential(
                nn.Conv2d(before + skip, width, 3, padding=1),
                nn.LeakyReLU(0.2),
                nn.Conv2d(width, width, 3, padding=1),
                nn.LeakyReLU(0.2),
            )
            for before, skip, width in zip((c5, *widths), skips[::-1], widths, strict=False)
        ]
        super().__init__(recipe, blocks, last=3)
        self.bridge = nn.Conv2d(c5, c5, 1)

    def forward(self, features: Sequence[Tensor], rays: Tensor) -> Decoded:
        c1, c2, c3, c4, c5 = features

        def beside(x: Tensor, skip: Tensor) -> Tensor:
            return torch.cat([double(x, "bilinear"), skip], dim=1)

        u1 = self.u1(beside(self.bridge(c5), c4)) + self.rays(rays)
        u2 = self.u2(beside(u1, c3))
        depth = self.out(self.u4(beside(self.u3(beside(u2, c2)), c1)))
        return Decoded(depth, torch.cat([u2, c3], dim=1), torch.cat([u1, c4], dim=1))


def make_decoder(recipe: NetworkRecipe, backbone: Sequence[int]) -> Decoder | None:
    if recipe.decoder == "none":
        return None
    if recipe.decoder == "densedepth":
        return DenseDepthDecoder(backbone, recipe)
    if recipe.decoder == "light":
        return LightDecoder(backbone, recipe)
    return PaperDecoder(backbone, recipe)
