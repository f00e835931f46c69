"""Target assignment and losses: batched, of fixed shape, and with no wait for the device.

cell: a place on the pyramid, which proposes one box, or one for each anchor.
RoI: a box that the second stage is shown.
hit: a cell or RoI that overlaps an object enough to learn it.
ignored region: where an object may show with no label, so that nothing there is background.
unlabelled class: one that a crop's source never labels, and which its background may thus be.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from darcnn_training.data.batch import EMPTY, IGNORED, Batch
from darcnn_training.losses.total import weighted_mean
from darcnn_training.network.boxes import (
    apply_deltas,
    centre_size,
    from_centre_size,
    get_deltas,
    iou,
    pair_iou,
    share_inside,
    take,
)
from darcnn_training.network.layers import on_device
from darcnn_training.network.proposals import Cells, propose
from darcnn_training.network.roi_head import RoIOutputs, encode_heading

JITTERED_SHARE = 5 / 14  # Of the second stage's boxes, at most.
JITTER = (0.08, 0.06, 0.14, 0.1)  # Of centre and size.
ANCHOR_MATCH = 0.7
ANCHOR_MISS = 0.3
ANCHORS_DRAWN = 256
MOST_UNLABELLED = 4  # Boxes in a crop.
ESTIMATE_TRUST = 0.5  # Of a model-labelled 3D box, beside a measured one.
FACING_SHARPNESS = 3  # Turns the heading's agreement with the label into a logit.


def proposal_losses(cells: Cells, batch: Batch) -> dict[str, Tensor]:
    return (_centre_losses if cells.sizes is None else _anchor_losses)(cells, batch)


@torch.no_grad()
def ignoring_unlabelled(found: RoIOutputs, batch: Batch) -> Batch:
    """For the proposals' losses, which know no classes.

    Where the head sees a class that the crop's source does not label, there is no background.
    """
    chance = (found.class_logits.softmax(dim=-1)[..., :-1] * batch.unlabelled[:, None]).sum(dim=-1)
    chance, rows = chance.topk(MOST_UNLABELLED, dim=1)
    kinds = torch.where(chance > 0.5, IGNORED, EMPTY)
    return batch._replace(
        boxes=torch.cat([batch.boxes, take(found.boxes, rows)], dim=1),
        classes=torch.cat([batch.classes, kinds], dim=1),
    )


def _anchor_losses(cells: Cells, batch: Batch) -> dict[str, Tensor]:
    """Faster R-CNN's. Each anchor is weighted by its chance to be among the 256 that it draws."""
    anchors = cells.anchors()
    overlaps = pair_iou(anchors, batch.boxes) * batch.is_object[:, None]
    overlap, owner = overlaps.max(dim=2)
    best_there_is = overlaps.amax(dim=1).gather(1, owner)
    hit = (overlap >= ANCHOR_MATCH) | ((overlap > 0) & (overlap >= best_there_is - 1e-4))
    missed = (overlap < ANCHOR_MISS) & ~hit & ~_ignored(anchors, batch)
    hits, misses = (rows.sum(dim=1, keepdim=True) for rows in (hit, missed))
    drawn = hits.clamp(max=ANCHORS_DRAWN // 2)
    positive = hit * (drawn / hits.clamp(min=1))
    negative = missed * ((ANCHORS_DRAWN - drawn) / misses.clamp(min=1)).clamp(max=1)
    wrong = F.binary_cross_entropy_with_logits(cells.logits, hit.float(), reduction="none")
    target = get_deltas(anchors, take(batch.boxes, owner))
    miss = F.smooth_l1_loss(cells.deltas, target, reduction="none", beta=1 / 9).sum(-1)
    return {
        "objectness": weighted_mean(wrong, positive + negative),
        "proposal": weighted_mean(miss, positive),
    }


def _centre_losses(cells: Cells, batch: Batch) -> dict[str, Tensor]:
    """Each object raises a small Gaussian at its centre; the cells under it learn its box."""
    centre, size = centre_size(batch.boxes)
    # The cap stops a near lorry from filling the list of candidates by itself.
    spread = (size / 7).clamp(4, 12)
    offsets = (cells.centres.mT[..., None] - centre.mT[:, :, None]) / spread.mT[:, :, None]
    distance = offsets.square().sum(dim=1)
    bumps = (
        torch.exp(-0.5 * (distance - distance.amin(dim=1, keepdim=True)).clamp(max=40))
        * batch.is_object[:, None]
    )
    heat, owner = bumps.max(dim=2)
    cell_boxes = torch.cat([cells.centres - 1, cells.centres + 1], dim=-1)
    taught = (heat > 0.05) | ~_ignored(cell_boxes, batch)
    error = F.binary_cross_entropy_with_logits(cells.logits, heat, reduction="none")
    focal = error * (cells.logits.sigmoid() - heat).square()

    weight = heat * (heat > 0.2) / bumps.sum(dim=1).gather(1, owner).clamp(min=1)
    target = take(batch.boxes, owner)
    miss = (
        1
        - iou(cells.boxes(), target)
        + 0.5 * (cells.deltas - get_deltas(cells.anchors(), target)).abs().mean(-1)
    )
    return {
        "objectness": (focal * taught).sum() / heat.sum().clamp(min=8),
        "proposal": weighted_mean(miss, weight),
    }


def _ignored(boxes: Tensor, batch: Batch) -> Tensor:
    """(B, N): boxes that lie mostly where an object may be unlabelled."""
    inside = share_inside(boxes, batch.boxes) * batch.is_ignored[:, None]
    return inside.amax(dim=2) > 0.5


@torch.no_grad()
def sample_rois(cells: Cells, batch: Batch, total: int) -> Tensor:
    """The best proposals, and true boxes shaken a little so that every object is learned."""
    proposals = propose(cells, total)
    proposed = total - round(total * JITTERED_SHARE)
    count = batch.is_object.sum(dim=1, keepdim=True)  # Objects come first in a crop's rows.
    turn = torch.arange(total - proposed, device=count.device)
    centre, size = centre_size(take(batch.boxes, turn % count.clamp(min=1)))
    noise = torch.randn_like(proposals[:, proposed:]) * on_device(JITTER, count.device)
    useful = (turn < 4 * count)[..., None]
    shaken = from_centre_size(*apply_deltas(centre, size, noise))
    extra = torch.where(useful, shaken, proposals[:, proposed:])
    return torch.cat([proposals[:, :proposed], extra], dim=1)


def match_rois(rois: Tensor, batch: Batch, least: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """(B, R) each: the best IoU with an object, whether that is enough, and the object's row.

    `least` has what is enough for each class.
    """
    overlap, match = (pair_iou(rois, batch.boxes) * batch.is_object[:, None]).max(dim=2)
    enough = on_device(least, rois.device)[batch.classes.gather(1, match).clamp(min=0)]
    return overlap, overlap >= enough, match


def _laplace(error: Tensor, log_spread: Tensor) -> Tensor:
    log_spread = log_spread.clamp(min=-5)
    return (error.abs() * torch.exp(-log_spread) + log_spread).mean(-1)


def _class_error(logits: Tensor, hit: Tensor, match: Tensor, batch: Batch) -> Tensor:
    """Cross entropy, where any of several answers may be right."""
    classes = torch.where(hit[..., None], take(batch.possible, match), batch.unlabelled[:, None])
    right = torch.cat([classes, ~hit[..., None]], dim=-1)
    return logits.logsumexp(dim=-1) - logits.masked_fill(~right, -1e4).logsumexp(dim=-1)


def _heading_error(headings: Tensor, alpha: Tensor) -> Tensor:
    """L1 alone gives front and back no more pull when they are swapped than when nearly right."""
    truth = encode_heading(alpha)
    agreement = (headings * truth)[..., 2:].sum(dim=-1)
    return (headings - truth).abs().mean(-1) + 0.3 * F.softplus(-FACING_SHARPNESS * agreement)


def _losses_3d(
    found: RoIOutputs, rois: Tensor, hit: Tensor, match: Tensor, batch: Batch
) -> dict[str, Tensor]:
    truth = take(batch.boxes_3d, match)
    estimated = batch.estimated.gather(1, match)
    has_3d = hit & truth[..., 0].isfinite()
    measured = has_3d & ~estimated
    trust = has_3d * torch.where(estimated, ESTIMATE_TRUST, 1)
    projected, distance, log_sizes, alpha = truth.nan_to_num().split([2, 1, 3, 1], dim=-1)
    centre, size = centre_size(rois)
    offsets = ((projected - centre) / size).clamp(-4, 4)
    each_cue = _laplace(found.cue_distances - distance, found.cue_log_spreads)
    fused = _laplace(found.distance - distance, found.log_spread)
    return {
        "centre": weighted_mean((found.centre_offsets - offsets).abs().mean(-1), measured),
        "size": weighted_mean((found.log_sizes - log_sizes).abs().mean(-1), trust),
        "heading": weighted_mean(_heading_error(found.headings, alpha[..., 0]), measured),
        "distance": weighted_mean(each_cue + fused, trust) / 2,
    }


def roi_losses(
    found: RoIOutputs, rois: Tensor, batch: Batch, least: Sequence[float]
) -> dict[str, Tensor]:
    overlap, hit, match = match_rois(rois, batch, least)
    target = take(batch.boxes, match)
    wrong_class = _class_error(found.class_logits, hit, match, batch)
    achieved = iou(found.boxes, target)
    misplaced = 1 - achieved + (found.deltas - get_deltas(rois, target)).abs().mean(-1)
    quality = F.binary_cross_entropy_with_logits(
        found.quality[..., 0], achieved.detach(), reduction="none"
    )
    return {
        "class": weighted_mean(wrong_class, hit | ~_ignored(rois, batch)),
        "box": weighted_mean(misplaced, hit),
        "quality": weighted_mean(quality, overlap >= 0.3),
        **_losses_3d(found, rois, hit, match, batch),
    }
