import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from darcnn_ros import InputError, Perceiver
from darcnn_ros.camera.view import View
from darcnn_ros.engine.cpu import cpu_engine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.parity import fixed_input
from darcnn_ros.io.images import read_depth, write_depth
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_rendering
from darcnn_training.data.batch import Batch
from darcnn_training.data.folders import read_frames
from darcnn_training.data.stream import BatchStream
from darcnn_training.losses.depth import depth_losses
from darcnn_training.network.cca import correlations
from darcnn_training.network.fusion import FARTHEST, Projection, fill_holes
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer import monitor, step
from darcnn_training.weights.checkpoints import CHECKPOINT, read_checkpoint
from darcnn_training.weights.load import starting_network, trained_network
from graph_checks import assert_deployable

SMALL = "network.input_size=[384,128]"


def test_holes_take_the_depth_around_them_and_large_ones_are_far():
    metres = torch.zeros(1, 32, 64)
    metres[:, ::7, :32:5] = 12
    metres[0, 0, 0] = 12 * 2**9  # Past the farthest.
    fine, coarse = (part.exp()[0, 0] for part in fill_holes(metres))
    assert (fine[0, 0], coarse.shape) == (pytest.approx(FARTHEST), (8, 16))
    torch.testing.assert_close(fine[16:, :32], torch.full((16, 32), 12.0))
    torch.testing.assert_close(fine[:, 32:], torch.full((32, 32), FARTHEST))


def test_training_and_inference_see_the_same_depth(kitti, truth, tmp_path):
    root = shutil.copytree(kitti / "training", tmp_path / "exact")
    shutil.copytree(truth / "depth_2", root / "depth_2")
    recipe, frame = load_recipe("fusion-concat", ["data.holed_share=0"]), read_frames([root])[0]
    frame.suit(recipe)
    batch, view = next(iter(BatchStream([frame], recipe, [0]))), View(CAMERA, (768, 256))
    plain = (batch.rays[:, 0, 0, 0] - view.rays[0, 0, 0]).abs().argmin()
    seen = view.fit_depth(read_depth(frame.files.depth))
    assert np.isclose(batch.metres()[plain], seen, rtol=1e-3).mean() > 0.99


@pytest.mark.parametrize("keep_places", [True, False])
def test_replaced_projections_correlate_the_streams(keep_places):
    torch.manual_seed(0)
    recipe = load_recipe("fusion-2daccar-1", [SMALL, f"network.keep_places={keep_places}"])
    layer, shared = Projection(recipe.network, 4), torch.randn(400, 4, 12)
    # What the streams share lies in the even rows and columns.
    maps = torch.randn(2, 400, 8, 24)
    maps[:, :, ::2, ::2] += 2 * shared

    def projected():
        return [x.flatten(1).detach() for x in layer(maps)]

    before = correlations(*projected()).mean()
    layer.replace(*maps, ridge=0.01)
    assert correlations(*projected()).mean() > max(0.75, before + 0.15)
    in_place = torch.cosine_similarity(projected()[0], shared.flatten(1), dim=0).min() > 0.8
    assert in_place == keep_places


def test_each_stream_starts_from_its_own_model(darcnn, trained, tmp_path):
    assert darcnn("export", trained("fusion-depth"), "--out", tmp_path / "depth.onnx").code == 0
    assert_deployable(ModelFile(tmp_path / "depth.onnx"), 384, 128)
    recipe = load_recipe(
        "fusion-layer-only", [f"train.depth_stream_from={tmp_path / 'depth.onnx'}"]
    )
    both, plain = starting_network(recipe), starting_network(load_recipe("fusion-concat"))
    rgb, depth = (trained_network(path)[0] for path in (Path("realtime"), tmp_path / "depth.onnx"))
    for ours, theirs in (
        (both.trunk.backbone, rgb.trunk.backbone),
        (both.trunk.depth_backbone, depth.trunk.backbone),
        (both.trunk.proposer, rgb.trunk.proposer),
        (both.head.solid, rgb.head.solid),
        (plain.trunk.depth_backbone, rgb.trunk.backbone),
    ):
        torch.testing.assert_close(list(ours.parameters()), list(theirs.parameters()))


def test_a_replacement_resets_its_optimiser_state_and_is_not_repeated_on_resuming(
    darcnn, kitti, tmp_path, monkeypatch
):
    command = ("train", "fusion-2daccar-2", "--data", kitti, "--out", tmp_path, SMALL)
    command += ("train.batch=2", "train.steps=9", "train.cca_samples=4")
    steps, advance, replace, calls = [0], step.Training.advance, Projection.replace, []

    def die_in_step_5(training):
        if training.global_step == 5 and 5 not in steps:
            steps.append(5)
            raise SystemExit(137)
        steps.append(training.global_step)
        monkeypatch.setattr(monitor, "SAVE_SECONDS", 0 if training.global_step == 4 else 1e9)
        advance(training)

    monkeypatch.setattr(step.Training, "advance", die_in_step_5)
    monkeypatch.setattr(Projection, "replace", lambda *a: (calls.append(steps[-1]), replace(*a)))
    assert darcnn(*command).code == 137
    assert "Resuming at 44%" in darcnn(*command).err
    assert calls[::4] == [0, 3, 7]
    states = read_checkpoint(tmp_path / CHECKPOINT)["optimizer_states"][0]["state"].values()
    counted = [int(state["step"]) for state in states if "step" in state]
    assert (counted.count(2), set(counted)) == (8, {2, 9})


def test_a_fusion_model_trains_on_predicted_depth_and_is_deployed(
    darcnn, trained, kitti, drive, truth, tmp_path
):
    root = shutil.copytree(kitti, tmp_path / "plain", ignore=shutil.ignore_patterns("velodyne"))
    run = trained("fusion-2daccar-1", "train.cca_samples=4", data=root)
    assert len(list((run / "predicted").iterdir())) == 4
    path = tmp_path / "fusion.onnx"
    assert darcnn("export", run, "--out", path).code == 0
    assert darcnn("export", run, "--int8", "--out", tmp_path / "8.onnx").fails_with("--int8")
    onward = starting_network(load_recipe("fusion-concat", [f"train.start_from={path}"])).trunk
    before = trained_network(path)[0].trunk
    torch.testing.assert_close(
        onward.depth_backbone.state_dict(), before.depth_backbone.state_dict()
    )
    model, sample = ModelFile(path), fixed_input(384, 128, depth=True)
    assert_deployable(model, 384, 128)
    with torch.no_grad():
        expected = trained_network(path)[0](*(torch.from_numpy(part)[None] for part in sample))
    (found,) = cpu_engine(model, 384, 128).run(*sample)
    np.testing.assert_allclose(found[0], expected["objects"][0, 0], rtol=1e-2, atol=1e-3)

    perceiver, rendering = Perceiver(path, "cpu", score=0), sample_rendering(CAMERA)
    scenes = [
        perceiver.perceive(rendering.image, CAMERA, depth=rendering.depth * k) for k in (1, 2)
    ]
    assert scenes[0].detections[0] != scenes[1].detections[0]
    np.testing.assert_array_equal(scenes[0].depth, rendering.depth)
    holed = [
        np.where(rendering.depth < 20, rendering.depth, hole)
        for hole in (0, np.nan, np.inf, -np.inf)
    ]
    assert (
        len({perceiver.perceive(rendering.image, CAMERA, depth=d).detections for d in holed}) == 1
    )
    half = perceiver.perceive(rendering.image, CAMERA, depth=holed[0][::2, ::2].astype(float))
    assert (half.depth.shape, np.isnan(half.depth[0, 621])) == (rendering.depth.shape, True)
    for depth, cause in (
        (None, "needs depth"),
        (np.ones((375, 1242), np.uint16), "metres"),
        (np.ones((480, 640)), "not aligned"),
        (np.zeros((375, 1242)), "all holes"),
    ):
        with pytest.raises(InputError, match=cause):
            perceiver.perceive(rendering.image, CAMERA, depth=depth)

    command = ("detect", drive, "--model", path, "--no-overlay", "--out")
    assert darcnn(*command, tmp_path / "a").fails_with(path, "needs --depth")
    assert darcnn(*command, tmp_path / "a", "--depth", truth / "depth_2").code == 0
    depths = shutil.copytree(truth / "depth_2", tmp_path / "depths")
    (depths / "0000000001.png").unlink()
    write_depth(depths / "0000000002.png", np.ones((64, 64)))
    result = darcnn(*command, tmp_path / "b", "--depth", depths)
    assert ["no 0000000001.png" in result.complaints[0], "64x64" in result.complaints[1]] == [1, 1]
    assert (result.code, len(list((tmp_path / "b/labels").iterdir()))) == (1, 2)
    assert darcnn("bench", "--model", path, "--frames", 1).code == 0


def test_densedepths_loss_has_its_three_terms():
    truth = torch.full((1, 32, 32), 10 / 700.0).log()
    rays = torch.full((1, 3, 4, 4), 700.0)
    batch = Batch(None, rays, truth, torch.zeros(1, 32, 32, dtype=torch.uint8), *[None] * 6)

    def loss(nearness):
        found = (truth - nearness.log())[:, None]
        return float(depth_losses(found, found, batch, "densedepth")["depth"])

    level, striped = torch.full((32, 32), 1.5), 1 + 0.5 * (-1) ** torch.arange(32.0)
    assert loss(level / 1.5) == pytest.approx(0, abs=1e-4)
    likeness = (2 * 1.5 + 0.01) / (1 + 1.5**2 + 0.01)
    assert loss(level) == pytest.approx(0.1 * 0.5 + (1 - likeness) / 2, abs=1e-4)
    likeness = 0.09 / (0.25 + 0.09)
    assert loss(striped) == pytest.approx(0.1 * 0.5 + 31 / 32 + (1 - likeness) / 2, abs=1e-3)


def test_densedepth_trains_and_feeds_the_depth_stream(darcnn, trained, tmp_path):
    narrow = ("network.backbone=test_resnet", "network.decoder_channels=[16,16,16,16]")
    run = trained("densedepth", *narrow, "train.start_from=random")
    path = tmp_path / "dense.onnx"
    assert darcnn("export", run, "--out", path).code == 0
    assert_deployable(ModelFile(path), 384, 128)
    run = trained("fusion-concat", f"data.depth_from={path}", "data.own_depth=false", name="fused")
    assert cv2.imread(str(next((run / "predicted").iterdir())), -1).shape == (375, 1242)
