"""Model-labelled depth and sky for frames that have none, from a frozen DINOv2 and a small head."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.imagefiles import write_depth, write_image
from darcnn_ros.progress import track
from darcnn_ros.view import ray_input
from darcnn_training.data.frames import DEPTH_SHRINK, Example, TrainingFrame
from darcnn_training.data.sky import sky_seeds
from darcnn_training.hardware import autocast, best_device
from darcnn_training.network.layers import (
    RAY_FEATURES,
    USUAL_LOG_DEPTH,
    Float32,
    conv_block,
    normalise,
    ray_features,
    resize_to,
    timm_features,
)

ENCODER = "vit_small_patch14_dinov2.lvd142m"
SIZE = (784, 238)  # KITTI's shape, in patches of 14 pixels.
LAYERS = (4, 8, 11)
BATCH = 4
Inputs = tuple[Tensor, Tensor, Tensor]  # Encoder features, ray features, a small picture.


class Teacher(nn.Module):
    def __init__(self, encoder: str = ENCODER, *, pretrained: bool = True) -> None:
        super().__init__()
        self.encoder = timm_features(
            encoder, pretrained=pretrained, out_indices=LAYERS, img_size=SIZE[::-1]
        ).requires_grad_(False)
        width = sum(self.encoder.feature_info.channels())
        self.reduce = nn.Sequential(
            nn.BatchNorm2d(width), nn.Dropout2d(0.1), conv_block(width, 123, 1)
        )
        self.coarse = nn.Sequential(conv_block(123 + RAY_FEATURES, 96), conv_block(96, 64))
        self.middle = conv_block(64, 29)
        self.fine = nn.Sequential(
            conv_block(29 + 3, 16), Float32(nn.Conv2d(16, 2, 3, padding=1), [USUAL_LOG_DEPTH, 0])
        )

    @torch.no_grad()
    def encode(self, example: Example, device: torch.device) -> Inputs:
        small = cv2.resize(example.image, SIZE, interpolation=cv2.INTER_AREA)
        image = normalise(torch.from_numpy(small)[None].to(device))
        with autocast(device):
            features = torch.cat(self.encoder(image), dim=1)
        rays = ray_features(torch.from_numpy(ray_input(example.camera))[None].to(device))
        picture = F.adaptive_avg_pool2d(image, (features.shape[2] * 4, features.shape[3] * 4))
        return features.half(), resize_to(rays, features), picture

    def forward(self, features: Tensor, rays: Tensor, picture: Tensor) -> Tensor:
        """(B, 2, h, w): log(metres / focal length), and the logit of sky."""
        with autocast(picture.device):
            x = self.reduce(features.float().contiguous(memory_format=torch.channels_last))
            x = self.coarse(torch.cat([x, rays], dim=1))
            x = self.middle(F.interpolate(x, scale_factor=2.0, mode="bilinear"))
            out: Tensor = self.fine(torch.cat([resize_to(x, picture), picture], dim=1))
        return out

    def fit(self, frames: Sequence[TrainingFrame], epochs: int, device: torch.device) -> None:
        cached = []
        for frame in track(frames, "Encoding"):
            example = frame.load()
            inputs = self.encode(example, device)
            cached.append((*inputs, _targets(example, inputs[2]).to(device)))
        optimiser = torch.optim.AdamW(
            [p for p in self.parameters() if p.requires_grad], weight_decay=0.05
        )
        steps = max(10, epochs * len(frames) // BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.15)
        for _ in track(range(steps), "Fitting"):
            chosen = [cached[i] for i in torch.randint(len(cached), (BATCH,)).tolist()]
            *batch, target = (torch.cat(parts) for parts in zip(*chosen, strict=True))
            out, known = self(*batch), target.isfinite()
            depth = F.l1_loss(out[:, 0], target[:, 0].nan_to_num(), reduction="none")
            sky = F.binary_cross_entropy_with_logits(
                out[:, 1], target[:, 1].nan_to_num(), reduction="none"
            )
            # Each frame counts alike, whether its labels are sparse or dense.
            loss = (torch.stack([depth, sky], 1) * known).sum((2, 3)) / known.sum((2, 3)).clamp(
                min=1
            )
            optimiser.zero_grad()
            loss.mean().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
        self.eval()

    @torch.no_grad()
    def label(self, example: Example, device: torch.device) -> Array:
        """Metres at a third of the image's size, +Inf for sky."""
        size = [side // DEPTH_SHRINK for side in example.image.shape[:2]]
        log_depth, sky = F.interpolate(self(*self.encode(example, device)), size, mode="bilinear")[
            0
        ]
        return torch.where(sky > 0, torch.inf, log_depth.exp() * example.camera.fx).cpu().numpy()


def _targets(example: Example, picture: Tensor) -> Tensor:
    """(1, 2, h, w) like the teacher's output, NaN where unknown."""
    assert example.depth is not None
    size = (picture.shape[3], picture.shape[2])
    depth, sky = (
        cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)
        for values in (example.depth, sky_seeds(example.image, example.camera.cy))
    )
    # Stereo lends the depth of branches and wires to the sky around them.
    depth[(depth == 0) | np.isinf(depth) | (sky == 1)] = np.nan
    sky[np.isnan(sky) & (depth < 60) & (cv2.blur(np.nan_to_num(sky), (7, 7)) < 1e-3)] = 0
    return torch.from_numpy(np.stack([np.log(depth / example.camera.fx), sky]).astype(np.float32))[
        None
    ]


def teach(
    teacher: Teacher,
    known: Sequence[TrainingFrame],
    frames: Sequence[TrainingFrame],
    out: Path,
    epochs: int,
) -> None:
    """Fit on `known`, then write `depth/` and `sky/` for each of `frames` that `out` lacks."""
    known = [frame for frame in known if frame.has_depth]
    if not known:
        raise InputError("--fit: none of these frames has depth_2, velodyne or densified labels")
    frames = [f for f in frames if not (out / "depth" / f"{f.files.stem}.png").exists()]
    if not frames:
        return
    device = best_device()
    teacher.to(device).fit(known, epochs, device)
    for frame in track(frames, "Labelling"):
        depth, name = teacher.label(frame.load(), device), f"{frame.files.stem}.png"
        write_image(out / "sky" / name, np.isinf(depth).astype(np.uint8) * 255)
        write_depth(out / "depth" / name, depth)
