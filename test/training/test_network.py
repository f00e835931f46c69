import copy

import numpy as np
import pytest
import torch
import torchvision

from darcnn_ros.engine.outputs import Objects
from darcnn_ros.engine.parity import fixed_input
from darcnn_training.data.batch import Batch
from darcnn_training.data.folders import read_frames
from darcnn_training.data.stream import BatchStream
from darcnn_training.losses import detection
from darcnn_training.losses.depth import depth_losses
from darcnn_training.losses.total import total
from darcnn_training.network.boxes import apply_deltas, centre_size, get_deltas, pair_iou, survivors
from darcnn_training.network.fixed_gates import fix_gates
from darcnn_training.network.layers import timm_features
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.network.roi_align import roi_align
from darcnn_training.network.roi_head import encode_heading
from darcnn_training.recipes.load import load_recipe
from darcnn_training.weights.load import starting_network


def random_boxes(count, seed, largest=250):
    generator = torch.Generator().manual_seed(seed)
    corner = torch.rand(2, count, 2, generator=generator) * 200
    return torch.cat(
        [corner, corner + 8 + torch.rand(2, count, 2, generator=generator) * largest], -1
    )


def test_deltas_round_trip():
    boxes, targets = random_boxes(30, 0), random_boxes(30, 1)
    torch.testing.assert_close(
        apply_deltas(*centre_size(boxes), get_deltas(boxes, targets)),
        centre_size(targets),
        atol=1e-3,
        rtol=0,
    )


def test_roi_align_is_torchvisions_on_each_boxs_level():
    levels, boxes = [torch.randn(2, 5, 64, 72), torch.randn(2, 5, 32, 36)], random_boxes(20, 2)
    fine, coarse = (
        torchvision.ops.roi_align(level, list(boxes + 0.5), 7, 1 / stride, 1, aligned=True)
        .flatten(2)
        .transpose(1, 2)
        for level, stride in zip(levels, (8, 16), strict=True)
    )
    large = centre_size(boxes)[1].prod(-1).flatten() >= 128**2
    assert 5 < large.sum() < 35
    torch.testing.assert_close(
        roi_align(levels, 8, *centre_size(boxes), 7).reshape(40, 49, 5),
        torch.where(large[:, None, None], coarse, fine),
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize("seed", range(5))
def test_suppression_is_the_greedy_one(seed):
    boxes = random_boxes(48, seed)
    kept = survivors(pair_iou(boxes, boxes) > 0.4, rounds=8)
    for these, mask in zip(boxes, kept, strict=True):
        assert (
            mask.nonzero()[:, 0].tolist()
            == torchvision.ops.nms(these, -torch.arange(48.0), 0.4).tolist()
        )


def test_headings_round_trip():
    alpha, table = torch.linspace(-3.1, 3.1, 40), np.ones((40, 17))
    table[:, 13:] = encode_heading(alpha)
    np.testing.assert_allclose(
        np.cos(Objects.above(table, 0.5).alphas - alpha.numpy()), 1, atol=1e-6
    )


@pytest.mark.parametrize(
    "backbone", ["mobilenetv4_conv_small", "mobilenetv3_large_100", "resnet18"]
)
def test_depth_features_reach_the_detector(backbone):
    network = DepthAwareRCNN(load_recipe("realtime", [f"network.backbone={backbone}"]))
    maps = network.trunk(*(torch.from_numpy(part)[None] for part in fixed_input(256, 128)))
    maps.cells.logits.square().sum().backward()
    decoder = network.trunk.decoder
    assert all(next(block.parameters()).grad.abs().sum() > 0 for block in (decoder.u1, decoder.u2))
    assert next(decoder.u4.parameters()).grad is None
    early = {id(weight) for layer in network.trunk.early_layers(4) for weight in layer.parameters()}
    assert 0 < len(early) < len(list(network.trunk.backbone.parameters())) / 3


def test_depth_does_not_depend_on_how_much_else_the_frame_holds():
    network = starting_network(load_recipe("realtime", ["train.start_from=realtime"])).eval()
    image, rays = (torch.from_numpy(part)[None] for part in fixed_input(2048, 256))
    with torch.no_grad():
        whole, part = network.trunk(image, rays), network.trunk(image[:, :, :1536], rays[..., :192])
    torch.testing.assert_close(
        part.log_depth[..., :240], whole.log_depth[..., :240], atol=1e-3, rtol=0
    )


def test_a_copy_of_a_backbone_has_its_own_first_layer():
    backbone, image = timm_features("test_resnet").eval(), 50 * torch.randn(1, 3, 64, 64)
    twin, before = copy.deepcopy(backbone), backbone(image)
    next(backbone.parameters()).data.zero_()
    torch.testing.assert_close(twin(image), before)


def test_fixing_the_gates_keeps_the_features_of_the_picture_that_set_them():
    backbone, image = timm_features("mobilenetv3_large_100").eval(), 50 * torch.randn(1, 3, 64, 64)
    before = backbone(image)
    fix_gates(backbone, image)
    assert not [name for name, _ in backbone.named_parameters() if ".se." in name]
    torch.testing.assert_close(backbone(image), before, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("changes", [[], ["network.decoder=upproj", "train.depth_loss=berhu"]])
def test_a_step_never_waits_for_its_device(kitti, changes):
    """Tensors on the meta device have no values, so anything that reads one back would fail."""
    name = "paper-small" if changes else "realtime"
    recipe = load_recipe(name, ["train.batch=2", "data.crop=[256,128]", *changes])
    batch = next(iter(BatchStream(read_frames([kitti]), recipe, [0])))
    batch, network = Batch(*(part.to("meta") for part in batch)), DepthAwareRCNN(recipe).to("meta")
    maps = network.trunk(batch.images, batch.rays)
    rois = detection.sample_rois(maps.cells, batch, recipe.train.rois)
    parts = depth_losses(maps.log_depth, maps.surfaces, batch, recipe.train.depth_loss)
    parts |= detection.proposal_losses(maps.cells, batch)
    parts |= detection.roi_losses(
        network.head(maps, batch.rays, rois), rois, batch, recipe.match_ious
    )
    total(parts).backward()
    assert all(weight.grad is not None for weight in network.parameters())
