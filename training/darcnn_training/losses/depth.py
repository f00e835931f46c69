"""Losses on depth maps, over the pixels that have labels."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.image import structural_similarity_index_measure as ssim

from darcnn_training.data.batch import Batch
from darcnn_training.data.example import GROUND, MODELLED, NOT_SKY, OWN_VEHICLE, RAISED
from darcnn_training.losses.total import weighted_mean

SKY_METRES = 100
L1_WEIGHT = 0.1  # DenseDepth's lambda.
UNIT = 10  # Metres. In smaller units a squared error would drown the detector's losses.
# For the `obstacles` loss. Mean depth error is mostly the road's, and a planner needs the rest.
OBSTACLE_RANGE, OBSTACLE_HEADROOM = 35, 1.2  # Metres: ahead, and over the camera.
OBSTACLE_WEIGHT, EDGE_WEIGHT = 3, 1  # Added to a pixel's 1.
EDGE_STEP = 0.25  # In the logarithm, between neighbouring cells.
SEEN_THROUGH = 0.15  # An obstacle that comes out further off by more than this costs double.
MODELLED_TRUST = 0.5
FALSE_VOID = 2  # Sky or own vehicle on a surface hides it, so that costs more than the reverse.


def berhu(error: Tensor) -> Tensor:
    """L1 up to a fifth of the batch's largest error, and a parabola past that."""
    size = error.abs()
    bend = (size.detach().max() / 5).clamp(min=1e-6)
    return torch.where(size <= bend, size, (size.square() + bend.square()) / (2 * bend))


def _densedepth(found: Tensor, truth: Tensor, labelled: Tensor) -> Tensor:
    """By pixel: L1, the gradients' L1 and SSIM, on reciprocal depth as DenseDepth has them."""
    truth = torch.where(labelled, truth, found.detach())  # So a hole adds no error around it.
    error = found - truth
    across = (error.diff(dim=3) * labelled[..., 1:] * labelled[..., :-1]).abs()
    down = (error.diff(dim=2) * labelled[:, :, 1:] * labelled[:, :, :-1]).abs()
    _, likeness = ssim(found, truth, data_range=float(UNIT), return_full_image=True)
    gradients = F.pad(across, (0, 1)) + F.pad(down, (0, 0, 0, 1))
    return L1_WEIGHT * error.abs() + gradients + (1 - likeness) / 2


def _has(batch: Batch, bits: int) -> Tensor:
    return (batch.surfaces[:, None] & bits) > 0


def _obstacles(truth: Tensor, measured: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Which cells show a near obstacle, and each cell's weight."""
    rays = F.interpolate(batch.rays, truth.shape[2:], mode="bilinear")
    metres = rays[:, 2:] * truth.exp()
    drop = rays[:, 1:2] * truth.exp()
    near = measured & (metres < OBSTACLE_RANGE)
    obstacle = near & _has(batch, RAISED) & (drop > -OBSTACLE_HEADROOM)
    farthest_around = F.max_pool2d(torch.where(measured, truth, -20), 3, stride=1, padding=1)
    edge = near & (farthest_around - truth > EDGE_STEP)
    edge = F.max_pool2d(edge.float(), 3, stride=1, padding=1)  # Both of its sides.
    return obstacle, 1 + OBSTACLE_WEIGHT * obstacle + EDGE_WEIGHT * edge


def _by_crop(error: Tensor, weights: Tensor) -> Tensor:
    """Each crop with labels counts alike, whether they are sparse or dense."""
    labelled = (weights > 0).flatten(1).any(dim=1)
    return weighted_mean(weighted_mean(error, weights, (1, 2, 3)), labelled)


def _surface_losses(logits: Tensor, batch: Batch) -> dict[str, Tensor]:
    """For as many of `SURFACES` as `logits` has channels."""
    target = batch.log_depth[:, None]
    sky = target == torch.inf
    told = sky | _has(batch, GROUND | RAISED | OWN_VEHICLE)
    known = told | target.isfinite()
    truths = {
        "sky": (sky, known | _has(batch, NOT_SKY), FALSE_VOID),
        "ground": (_has(batch, GROUND), told, 1),
        "own_vehicle": (_has(batch, OWN_VEHICLE), known, FALSE_VOID),
    }
    losses = {}
    for logit, (name, (truth, taught, cost)) in zip(
        logits.split(1, 1), truths.items(), strict=False
    ):
        wrong = F.binary_cross_entropy_with_logits(logit, truth.float(), reduction="none")
        losses[name] = _by_crop(wrong * torch.where(truth, 1, cost), taught)
    return losses


def depth_losses(log_depth: Tensor, surfaces: Tensor, batch: Batch, kind: str) -> dict[str, Tensor]:
    """`surfaces` are the logits of the recipe's `network.surfaces`."""
    target = batch.log_depth[:, None]
    focal = batch.rays[:, 2:, :1, :1]
    measured = target.isfinite()
    sky = target == torch.inf
    if surfaces.shape[1] > 1:  # Where it misses the own vehicle, it should see no obstacle.
        measured &= ~_has(batch, OWN_VEHICLE)
    truth = torch.where(measured, target, 0)
    weights = (measured | sky).float()
    if kind == "log":
        error = (log_depth - truth).abs()
    elif kind == "obstacles":
        obstacle, emphasis = _obstacles(truth, measured, batch)
        error = (log_depth - truth).abs() + obstacle * (log_depth - truth - SEEN_THROUGH).relu()
        error = error * (1 - (1 - MODELLED_TRUST) * _has(batch, MODELLED))
        weights = weights * emphasis
    elif kind == "densedepth":
        found, truth = (UNIT * torch.exp(-x.clamp(min=-9)) / focal for x in (log_depth, truth))
        error = _densedepth(found, truth, measured)
    else:
        error = (log_depth.clamp(max=1).exp() - truth.exp()) * measured * (focal / UNIT)
        error = error.square() if kind == "l2" else berhu(error)
    # Where the network misses the sky, it should at least see nothing near.
    too_near = (torch.log(SKY_METRES / focal) - log_depth).relu()
    error = torch.where(sky, 0.2 * too_near, error)
    return {"depth": _by_crop(error, weights), **_surface_losses(surfaces, batch)}
