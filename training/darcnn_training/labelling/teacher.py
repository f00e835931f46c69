"""The teacher: a frozen DINOv2 and a small head, which give depth and surfaces for any camera."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from timm.layers.attention import Attention
from torch import Tensor, nn

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.camera.view import ray_input
from darcnn_ros.io.progress import track
from darcnn_training.data.batch import Batch
from darcnn_training.data.example import GROUND, OWN_VEHICLE, RAISED
from darcnn_training.losses.depth import depth_losses
from darcnn_training.losses.total import total
from darcnn_training.network.hardware import autocast, best_device
from darcnn_training.network.layers import (
    RAY_FEATURES,
    Float32,
    conv_block,
    depth_bias,
    normalise,
    ray_features,
    resize_to,
    timm_features,
)
from darcnn_training.recipes.schema import SURFACES

LAYERS = (4, 8, 11)
PATCH = 14  # Pixels a side.
STRIDE = 4  # Of its output.
SURE = 0.65  # The probability from which a surface is written down.


class Size(NamedTuple):
    encoder: str
    view: tuple[int, int]  # Of the crops that it is fitted on. It labels at as many pixels.
    width: int  # Times the head's channels.
    batch: int


SMALL = Size("vit_small_patch14_dinov2.lvd142m", (504, 252), width=1, batch=4)
LARGE = Size("vit_base_patch14_dinov2.lvd142m", (784, 392), width=2, batch=16)


class Encoded(NamedTuple):
    features: Tensor
    rays: Tensor  # Their features, a set for each patch.
    picture: Tensor  # At the output's size, for its edges.


class Teacher(nn.Module):
    def __init__(self, size: Size = SMALL, *, pretrained: bool = True) -> None:
        super().__init__()
        self.size = size
        self.encoder = timm_features(
            size.encoder,
            pretrained=pretrained,
            out_indices=LAYERS,
            img_size=size.view[::-1],
            dynamic_img_size=True,
            dynamic_img_pad=True,
        ).requires_grad_(False)
        for layer in self.encoder.modules():
            if isinstance(layer, Attention):  # On a CPU the fused kernel takes over twice as long.
                layer.fused_attn = best_device().type == "cuda"  # type: ignore[misc]
        encoded = sum(self.encoder.feature_info.channels())
        first, second, third, fourth, fifth = (size.width * n for n in (128, 96, 64, 32, 16))
        self.reduce = nn.Sequential(nn.Dropout2d(0.1), conv_block(encoded, first - RAY_FEATURES, 1))
        self.coarse = nn.Sequential(conv_block(first, second), conv_block(second, third))
        self.middle = conv_block(third, fourth - 3)  # The picture's three channels join these.
        last = Float32(nn.Conv2d(fifth, 1 + len(SURFACES), 3, padding=1), depth_bias(SURFACES))
        self.fine = nn.Sequential(conv_block(fourth, fifth), last)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.no_grad()
    def encode(self, images: Tensor, rays: Tensor) -> Encoded:
        pixels = normalise(images.to(self.device))
        with autocast(self.device):
            layers = [x.permute(0, 2, 3, 1) for x in self.encoder(pixels)]
        features = torch.cat([F.layer_norm(x.float(), x.shape[3:]) for x in layers], dim=3)
        features = features.half().permute(0, 3, 1, 2)
        rays = resize_to(ray_features(rays.to(self.device)), features)
        return Encoded(features, rays, F.avg_pool2d(pixels, STRIDE) / 64)

    def forward(self, features: Tensor, rays: Tensor, picture: Tensor) -> Tensor:
        """(B, 4, h, w): log(metres / focal length), and the logits of `SURFACES`."""
        with autocast(self.device):
            x = self.reduce(features.float().contiguous(memory_format=torch.channels_last))
            x = self.coarse(torch.cat([x, rays], dim=1))
            x = self.middle(F.interpolate(x, scale_factor=2.0, mode="bilinear"))
            out: Tensor = self.fine(torch.cat([resize_to(x, picture), picture], dim=1))
        return out

    def _lessons(self, batches: Iterable[Batch], epochs: int) -> Iterator[tuple[Encoded, Batch]]:
        """The batches as they are encoded; then their crops, drawn anew, for the other epochs."""
        crops: list[tuple[Tensor, ...]] = []
        for batch in batches:
            batch = Batch(*(part.to(self.device, non_blocking=True) for part in batch))
            encoded = self.encode(batch.images, batch.rays)
            yield encoded, batch
            if epochs > 1:
                no_images = torch.zeros(len(batch.images), 0)
                crops += zip(*encoded, *batch._replace(images=no_images), strict=True)
        for _ in range((epochs - 1) * len(crops) // self.size.batch):
            chosen = [crops[i] for i in torch.randint(len(crops), (self.size.batch,)).tolist()]
            parts = [torch.stack(part) for part in zip(*chosen, strict=True)]
            yield Encoded(*parts[:3]), Batch(*parts[3:])

    def fit(self, batches: Iterable[Batch], count: int, epochs: int) -> None:
        """On `count` batches. With several epochs, all their features are held in memory."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW(weights, weight_decay=0.05)
        steps = epochs * count
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, 4e-3, max(20, steps), pct_start=0.1
        )
        for encoded, batch in track(self._lessons(batches, epochs), "Fitting", steps):
            out = self(*encoded)
            optimiser.zero_grad()
            total(depth_losses(out[:, :1], out[:, 1:], batch, "obstacles")).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
        self.eval()

    @torch.no_grad()
    def label(self, image: Array, camera: Camera) -> tuple[Array, Array]:
        """Coarse maps of metres (0 unknown, +Inf sky) and of surfaces."""
        # Sides of two patches' multiples are multiples of the output's stride too.
        spans = np.array([camera.width / camera.fx, camera.height / camera.fy])
        patches = math.prod(self.size.view) / PATCH**2
        sides = (spans * math.sqrt(patches / spans.prod()) / 2).round().clip(min=1) * 2 * PATCH
        view = camera.resized(*sides.astype(int).tolist())
        small = cv2.resize(image, view.size, interpolation=cv2.INTER_AREA)
        inputs = (torch.from_numpy(part)[None] for part in (small, ray_input(view)))
        out = self(*self.encode(*inputs))[0].float().cpu()
        out = F.pad(out[:, 1:-1, 1:-1], (1, 1, 1, 1), "replicate")  # Padding spoils the rim.
        metres = (out[0].exp() * view.fy).numpy()
        sky, ground, own = out[1:].sigmoid().numpy()
        kinds = [own > SURE, ground > SURE, np.maximum.reduce([sky, ground, own]) < 1 - SURE]
        surfaces = np.select(kinds, [OWN_VEHICLE, GROUND, RAISED]).astype(np.uint8)
        metres[np.maximum(sky, own) > 1 - SURE] = 0
        metres[sky > SURE] = np.inf
        surfaces[sky > SURE] = 0
        return metres, surfaces
