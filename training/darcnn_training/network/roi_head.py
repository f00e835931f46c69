"""The second stage: each proposal's class, box and 3D box.

RoI: a proposal, as the head reads it.
flat, solid: the head's 2D and 3D branches. Stored weights go by these two names.
cue: one way to tell a distance: regressed outright, from heights, or from the depth map.
spread: the scale of a Laplace distribution over log(z / focal length).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from darcnn_ros.camera.view import RAY_STRIDE
from darcnn_training.network.boxes import apply_deltas, centre_size, from_centre_size
from darcnn_training.network.layers import (
    RAY_FEATURES,
    USUAL_LOG_DEPTH,
    Float32,
    on_device,
    ray_features,
)
from darcnn_training.network.roi_align import roi_align
from darcnn_training.network.trunk import Maps
from darcnn_training.recipes.schema import NetworkRecipe

BINS = 7
CONTEXT = 1.3  # Features are read from a box this much larger than the proposal.
DEPTH_BINS = 3
DEPTH_CORE = 0.6  # The depth map is read from this much of the box.
DELTA_UNIT = 0.25
CORRECTION_UNITS = {"regressed": 1, "heights": 0.5, "depth": 0.5}  # By distance cue.
USUAL_SIZE = (3.9, 1.6, 1.55)


class RoIOutputs(NamedTuple):
    """All are (B, R, ...). Distances are log(z / focal length)."""

    class_logits: Tensor  # The last is background.
    deltas: Tensor
    boxes: Tensor
    quality: Tensor  # The logit of the IoU that `boxes` will have.
    centre_offsets: Tensor  # From the proposal's centre to the projected 3D centre, in its sizes.
    log_sizes: Tensor  # Length, width, height.
    headings: Tensor  # See `encode_heading`.
    cue_distances: Tensor  # A distance from each of the recipe's `network.distance_cues`.
    cue_log_spreads: Tensor  # Their Laplace scales.
    distance: Tensor  # Those fused.
    log_spread: Tensor


def encode_heading(alpha: Tensor) -> Tensor:
    """(..., 4). The doubled angle gives the axis even where front and back look alike."""
    return torch.stack([(2 * alpha).sin(), (2 * alpha).cos(), alpha.sin(), alpha.cos()], dim=-1)


class RoIHead(nn.Module):
    def __init__(self, recipe: NetworkRecipe, classes: int) -> None:
        super().__init__()
        channels = recipe.pyramid_channels
        width = recipe.head_channels
        self.stride = recipe.strides[0]
        self.depth_stride = recipe.depth_stride
        geometry = 2 * RAY_FEATURES + 2 + DEPTH_BINS**2
        self.embed = nn.Sequential(
            nn.Linear(BINS * BINS * channels, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.flat = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU(),
            Float32(nn.Linear(width, classes + 6), [0] * classes + [2] + [0] * 5),
        )
        self.cues = recipe.distance_cues
        cues = len(self.cues)
        bias = [0, 0, *map(math.log, USUAL_SIZE), *[0] * (4 + cues), *[-1.5] * (cues + 1)]
        self.solid = nn.Sequential(
            nn.Linear(width + geometry, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(),
            Float32(nn.Linear(width, len(bias)), bias),
        )  # fmt: skip
        self.classes = classes

    def forward(self, maps: Maps, rays: Tensor, proposals: Tensor) -> RoIOutputs:
        centre, size = centre_size(proposals)
        features = roi_align(maps.pyramid, self.stride, centre, size * CONTEXT, BINS)
        embedding = self.embed(features)
        logits, deltas, quality = self.flat(embedding).split([self.classes + 1, 4, 1], dim=-1)
        deltas = deltas * DELTA_UNIT
        box_centre, box_size = apply_deltas(centre, size, deltas)
        boxes = from_centre_size(box_centre, box_size)

        if maps.log_depth is None:  # The third distance is then regressed, like the first.
            depths = boxes.new_full((*boxes.shape[:2], DEPTH_BINS**2), USUAL_LOG_DEPTH)
        else:
            core = (box_centre.detach(), box_size.detach() * DEPTH_CORE)
            depths = roi_align([maps.log_depth.detach()], self.depth_stride, *core, DEPTH_BINS)
        log_box = box_size.detach().log()
        log_height = log_box[..., 1:]
        geometry = [_corner_rays(boxes.detach(), rays), log_box - 4, depths + log_height]
        outputs_3d = self.solid(torch.cat([embedding, *geometry], dim=-1))
        offsets, log_sizes, headings, corrections, cue_log_spreads, log_spread = outputs_3d.split(
            [2, 3, 4, len(self.cues), len(self.cues), 1], dim=-1
        )

        from_heights = log_sizes[..., 2:].detach() - log_height
        priors = {
            "regressed": torch.full_like(from_heights, USUAL_LOG_DEPTH),
            "heights": from_heights,
            "depth": depths.mean(-1, keepdim=True),
        }
        units = on_device([CORRECTION_UNITS[cue] for cue in self.cues], rays.device)
        distance = cue_distances = (
            torch.cat([priors[cue] for cue in self.cues], -1) + corrections * units
        )
        if len(self.cues) > 1:
            # By inverse variance. They err together, so the result's spread is learned.
            trust = (-2 * cue_log_spreads.detach()).softmax(dim=-1)
            distance = (cue_distances * trust).sum(-1, keepdim=True)
        return RoIOutputs(
            logits,
            deltas,
            boxes,
            quality,
            offsets,
            log_sizes,
            headings,
            cue_distances,
            cue_log_spreads,
            distance,
            log_spread,
        )


def _corner_rays(boxes: Tensor, rays: Tensor) -> Tensor:
    """(B, R, 10): the features of the rays through each box's two corners."""
    corners = boxes.reshape(boxes.shape[0], -1, 2).transpose(1, 2) - (RAY_STRIDE - 1) / 2
    moved = rays[:, :, 0, :1] + torch.cat([corners, torch.zeros_like(corners[:, :1])], dim=1)
    return ray_features(moved).transpose(1, 2).reshape(boxes.shape[0], -1, 2 * RAY_FEATURES)
