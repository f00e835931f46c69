import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from darcnn_ros import Perceiver
from darcnn_ros.camera.view import View
from darcnn_ros.engine.cpu import cpu_engine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.parity import fixed_input
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.data.augment.reframing import whole
from darcnn_training.data.folders import read_frames
from darcnn_training.data.stream import BatchStream
from darcnn_training.losses import detection
from darcnn_training.losses.depth import berhu, depth_losses
from darcnn_training.network.boxes import centre_size, get_deltas, pair_iou, take
from darcnn_training.network.model import DepthAwareRCNN
from darcnn_training.recipes.load import PACKAGED, load_recipe
from darcnn_training.recipes.schema import TASKS
from darcnn_training.trainer import monitor
from darcnn_training.trainer.schedule import phase
from darcnn_training.trainer.step import Training
from darcnn_training.weights.load import starting_network, trained_network
from graph_checks import assert_deployable
from samples import save, write_cityscapes

NARROW = (
    "network.backbone=test_resnet",
    "network.decoder_channels=[16,16,8,8]",
    "network.pyramid_channels=16",
    "network.head_channels=32",
    "network.proposals=32",
    "train.rois=32",
    "train.start_from=random",
)


def sample(width=384, height=128):
    return [torch.from_numpy(part)[None] for part in fixed_input(width, height)]


def narrow(name, *changes):
    return load_recipe(name, [*NARROW, "network.input_size=[384,128]", *changes])


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in PACKAGED.glob("*.yaml")} - {"defaults"})
)
def test_every_packaged_recipe_loads_as_it_would_be_stored(name, tmp_path):
    recipe = load_recipe(name)
    assert load_recipe(str(save(tmp_path / "job.txt", recipe.to_yaml()))) == recipe


def test_a_recipe_builds_on_its_base(darcnn, tmp_path):
    save(tmp_path / "a.yaml", "base: paper-upproj\ntrain: {batch: 4}\n")
    child = save(tmp_path / "b.yaml", "base: a.yaml\ntrain: {seed: 7}\n")
    assert load_recipe(str(child)) == load_recipe("paper-upproj", ["train.batch=4", "train.seed=7"])
    save(tmp_path / "a.yaml", "base: b.yaml\n")
    assert darcnn("train", child, "--data", tmp_path, "--out", tmp_path).fails_with("its own base")


def test_the_papers_network_has_the_papers_shapes():
    recipe = load_recipe("paper-upproj")
    network = DepthAwareRCNN(recipe).to("meta")
    maps = network.trunk(*(part.to("meta") for part in sample(*recipe.data.crop)))
    assert len(network.trunk.backbone.layer3) == 23
    assert maps.log_depth.shape[2:] == (256, 512)
    assert [level.shape[1:] for level in maps.pyramid] == [
        (256, 512 // stride, 1024 // stride) for stride in (4, 8, 16, 32)
    ]


def test_the_schedule_is_the_papers():
    recipe = load_recipe("paper-upconv")
    rates = [phase(recipe, step / 200000).rate for step in (0, 5001, 10001, 60001, 119999, 200000)]
    assert np.array(rates) * recipe.train.learning_rate == pytest.approx(
        [0.005, 0.0045, 0.00405, 0.001, 0.001, 0.0005]
    )


def test_each_stage_moves_its_own_weights_even_when_resumed(trained, monkeypatch):
    parts = ("trunk.backbone", "trunk.decoder", "trunk.pyramid", "trunk.proposer", "head")
    moved, step, advance = [], Training.training_step, Training.advance

    def noting_before(training, batch):
        if len(moved) == 4 and next(deaths, False):
            raise SystemExit(137)
        training.before = {k: v.clone() for k, v in training.network.state_dict().items()}
        return step(training, batch)

    def noting_after(training):
        now = training.network.state_dict()
        changed = [name for name, old in training.before.items() if not old.equal(now[name])]
        moved.append([part for part in parts if any(name.startswith(part) for name in changed)])
        advance(training)

    monkeypatch.setattr(Training, "training_step", noting_before)
    monkeypatch.setattr(Training, "advance", noting_after)
    monkeypatch.setattr(monitor, "draw_curves", lambda *_: None)
    monkeypatch.setattr(monitor, "SAVE_SECONDS", 0)
    deaths = iter([True])
    with pytest.raises(AssertionError, match="137"):
        trained("paper-upconv", *NARROW, "train.steps=10")
    trained("paper-upconv", *NARROW, "train.steps=10")
    assert moved == [list(parts[:2])] * 3 + [list(parts[2:])] * 3 + [list(parts)] * 4


@pytest.mark.parametrize("name", ["paper-upconv", "paper-upproj"])
def test_depth_features_reach_p3_and_p4_unless_the_branch_is_off(name):
    trunk = DepthAwareRCNN(narrow(name)).trunk.eval()
    blocks = [next(getattr(trunk.decoder, f"u{n}").parameters()) for n in (1, 2, 3)]

    def reaching(tasks):
        return [
            [
                g is not None
                for g in torch.autograd.grad(p.sum(), blocks, None, True, False, True, True)
            ]
            for p in trunk(*sample(), tasks=tasks).pyramid[1:]
        ]

    assert reaching(["depth", "objects"]) == [
        [True, True, False],
        [True, False, False],
        [False] * 3,
    ]
    assert not np.any(reaching(["objects"]))


def test_switching_the_decoder_on_leaves_the_second_stages_detector_as_it_was():
    trunk = starting_network(narrow("paper-upproj")).trunk.eval()
    torch.testing.assert_close(
        trunk(*sample()).pyramid, trunk(*sample(), tasks=["objects"]).pyramid
    )


def test_the_anchors_are_torchvisions():
    maps = DepthAwareRCNN(narrow("paper-baseline")).trunk(*sample())
    generator = AnchorGenerator([(32,), (64,), (128,), (256,)], [(0.5, 1, 2)] * 4)
    (theirs,) = generator(ImageList(torch.zeros(1, 3, 128, 384), [(128, 384)]), maps.pyramid)
    centres, sizes = centre_size(theirs)
    torch.testing.assert_close(maps.cells.sizes[0], sizes, atol=1, rtol=0)  # It rounds them.
    # It centres them on each cell's first pixel; we do on the cell.
    assert set((maps.cells.centres[0] - centres).flatten().tolist()) == {1.5, 3.5, 7.5, 15.5}


def test_right_anchors_cost_nothing_and_every_object_has_one(kitti):
    recipe = narrow("paper-baseline")
    batch = next(iter(BatchStream(read_frames([kitti]), recipe, [0])))
    cells = DepthAwareRCNN(recipe).trunk(batch.images, batch.rays).cells
    cells.logits.retain_grad()
    detection.proposal_losses(cells, batch)["objectness"].backward()
    wanted = cells.logits.grad < 0
    owner = (pair_iou(cells.anchors(), batch.boxes) * batch.is_object[:, None]).argmax(dim=2)
    assert set(owner[0, wanted[0]].tolist()) == set(range(batch.is_object[0].sum()))
    right = cells._replace(
        logits=wanted * 40.0 - 20, deltas=get_deltas(cells.anchors(), take(batch.boxes, owner))
    )
    assert max(detection.proposal_losses(right, batch).values()) < 1e-6


def test_depth_losses_are_the_papers_on_labelled_pixels(kitti):
    torch.testing.assert_close(berhu(torch.tensor([-1.0, 2, 10])), torch.tensor([1.0, 2, 26]))
    batch = next(iter(BatchStream(read_frames([kitti]), narrow("paper-depth"), [0])))
    truth, focal = batch.log_depth[:, None], batch.rays[:, 2:, :1, :1]
    found = torch.where(truth.isfinite(), (truth.exp() + 5 / focal).log(), 0.5)
    assert depth_losses(found, found, batch, "l2")["depth"] == pytest.approx(0.25, rel=1e-3)


def test_a_whole_picture_is_shown_in_training_as_it_is_later(kitti):
    example, view = read_frames([kitti])[0].load(), View(CAMERA, (1024, 512))
    crops = [whole(example, (1024, 512), np.random.default_rng(seed), 2) for seed in range(4)]
    plain, mirrored = (
        next(crop for crop in crops if (crop.camera == view.pinhole) == same) for same in (1, 0)
    )
    assert view.pinhole.fx == pytest.approx(CAMERA.fx * 1024 / CAMERA.width)
    for image in (plain.image, mirrored.image[:, ::-1]):
        assert np.abs(image.astype(int) - view.fit(example.image)).mean() < 0.5
    np.testing.assert_allclose(
        1023 - mirrored.labels.boxes[:, 2], plain.labels.boxes[:, 0], atol=0.1
    )


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("paper-upproj", ("objects", "depth")),
        ("paper-baseline-c4", ("objects",)),
        ("paper-depth", ("depth",)),
    ],
)
def test_a_variant_trains_exports_and_runs(darcnn, trained, drive, tmp_path, name, outputs):
    changes = ["network.decoder=upconv", "train.depth_loss=berhu"] * (name == "paper-depth")
    run, path = trained(name, *NARROW, *changes), tmp_path / "model.onnx"
    assert darcnn("export", run, "--out", path).code == 0
    model = ModelFile(path)
    assert (model.outputs, model.metadata["format"]) == (outputs, 4)
    assert_deployable(model, 384, 128)
    with torch.no_grad():
        expected = trained_network(path)[0](*sample())
    found = cpu_engine(model, 384, 128).run(*fixed_input(384, 128))
    for output, values in zip(outputs, found, strict=True):
        part = np.s_[:1, :1] if output == "objects" else np.s_[:]
        np.testing.assert_allclose(values[part], expected[output][0][part], atol=1e-3, rtol=1e-2)

    scene = Perceiver(path, "cpu", score=0).perceive(sample_image(CAMERA), CAMERA)
    assert (bool(scene.detections), scene.depth is not None) == (
        "objects" in outputs,
        "depth" in outputs,
    )
    assert darcnn("detect", drive, "--model", path, "--out", tmp_path / "out").code == 0
    for folder, output in (("labels", "objects"), ("depth", "depth")):
        assert (tmp_path / "out" / folder).exists() == (output in outputs)


def test_a_detectors_weights_give_the_backbone(darcnn, kitti, tmp_path):
    theirs = torchvision.models.resnet18().state_dict()
    stored = {f"backbone.body.{name}": value for name, value in theirs.items() if "fc" not in name}
    save_file(
        stored | {"rpn.head.conv.weight": torch.ones(1)}, path := tmp_path / "coco.safetensors"
    )
    start = f"train.start_from={path}"
    ours = starting_network(narrow("paper-baseline", "network.backbone=resnet18", start))
    assert ours.trunk.backbone.layer4[1].conv2.weight.equal(theirs["layer4.1.conv2.weight"])
    assert ours.trunk.backbone.conv1.weight.equal(theirs["conv1.weight"].flip(1))
    command = (
        "train",
        "paper-baseline",
        "--data",
        kitti,
        "--out",
        tmp_path / "run",
        *NARROW,
        start,
    )
    assert darcnn(*command, "network.backbone=resnet34").fails_with(path, "no layer1.2.conv1")


def test_the_transfer_to_cityscapes_keeps_the_decoder_and_gives_no_metres(trained, tmp_path):
    root = write_cityscapes(tmp_path / "city")
    run = trained("paper-cityscapes", "train.rois=32", data=root)
    (network, recipe, _), start = trained_network(run), trained_network(Path("realtime"))[0]
    torch.testing.assert_close(network.trunk.decoder.state_dict(), start.trunk.decoder.state_dict())
    assert not network.trunk.backbone.conv_stem.weight.equal(start.trunk.backbone.conv_stem.weight)
    assert recipe.flat_classes == recipe.classes == ["car", "rider", "person"]
    assert list(network(*sample())) == ["objects"]
    network.trunk(*sample(), tasks=["objects"]).pyramid[0].sum().backward()
    assert network.trunk.decoder.u2[0].weight.grad.any()
    with (run / "losses.csv").open() as file:
        assert float(next(csv.DictReader(file))["box"]) > 0


def test_the_last_stage_keeps_learning_depth_when_the_boxes_have_none(kitti, tmp_path):
    folders = [
        shutil.copytree(kitti, tmp_path / name, ignore=shutil.ignore_patterns(name))
        for name in ("velodyne", "label_2")
    ]
    stream = BatchStream(read_frames(folders), narrow("paper-upconv", "train.batch=16"), [0])
    for stream.tasks, expected in ((["depth"], {1}), (["objects"], {0}), (TASKS, {0, 1})):
        assert (
            set(next(iter(stream)).log_depth.isfinite().flatten(1).any(dim=1).tolist()) == expected
        )


def test_a_stage_with_nothing_to_learn_from_stops_the_run_early(darcnn, tmp_path):
    root = write_cityscapes(tmp_path / "city")
    result = darcnn("train", "paper-upconv", "--data", root, "--out", tmp_path / "run")
    assert result.fails_with(root, "no frame has depth")
