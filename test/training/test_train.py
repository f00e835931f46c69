import csv
import shutil

import numpy as np
import pytest
import torch
import yaml

from darcnn_ros import Perceiver
from darcnn_ros.engine.cpu import cpu_engine
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.engine.parity import disagreement, fixed_input
from darcnn_ros.scene.boxes import box_iou
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image
from darcnn_training.recipes.load import load_recipe
from darcnn_training.trainer import monitor, step
from darcnn_training.weights.checkpoints import CHECKPOINT, SafeCheckpoints, read_checkpoint
from darcnn_training.weights.history import model_history
from darcnn_training.weights.load import starting_network, trained_network
from graph_checks import assert_deployable
from samples import SAVED_AS, save

SMALL = (
    "data.crop=[256,128]",
    "data.rendered_share=0",
    "train.batch=2",
    "train.compile=false",
    "train.start_from=random",
)


def column(run, name):
    with (run / "losses.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def test_a_killed_run_resumes_and_learns(darcnn, kitti, tmp_path, monkeypatch):
    command = (
        "train",
        "realtime",
        "--data",
        kitti,
        "--out",
        tmp_path,
        *SMALL,
        "train.steps=40",
        "train.learning_rate=0.003",
    )
    monkeypatch.setattr(monitor, "LOG_STEPS", 10)
    advance = step.Training.advance

    def die_in_step_21(training):
        monkeypatch.setattr(monitor, "SAVE_SECONDS", 0 if training.global_step == 20 else 1e9)
        if training.global_step == 21:
            raise SystemExit(137)
        advance(training)

    with monkeypatch.context() as patch:
        patch.setattr(step.Training, "advance", die_in_step_21)
        assert darcnn(*command).code == 137
    assert "Resuming at 50%" in darcnn(*command).err
    assert column(tmp_path, "step") == [10, 20, 30, 40]
    assert column(tmp_path, "total")[-1] < 0.8 * column(tmp_path, "total")[0]
    assert {
        int(state["step"])
        for state in read_checkpoint(tmp_path / CHECKPOINT)["optimizer_states"][0]["state"].values()
        if "step" in state
    } == {40}
    assert {"losses.png", "samples.jpg"} <= {path.name for path in tmp_path.iterdir()}
    assert "complete" in darcnn(*command).err
    assert darcnn(*command, "train.batch=3").fails_with("another job")


def test_minutes_fit_the_whole_schedule(darcnn, kitti, tmp_path, monkeypatch):
    seconds = iter(range(0, 10**6, 15))
    monkeypatch.setattr(step, "monotonic", lambda: next(seconds))
    root = shutil.copytree(kitti, tmp_path / "depth only", ignore=shutil.ignore_patterns("label_2"))
    assert (
        darcnn(
            "train", "realtime", "--data", root, "--out", tmp_path / "run", "--minutes", 1, *SMALL
        ).code
        == 0
    )
    checkpoint = read_checkpoint(tmp_path / "run" / CHECKPOINT)
    assert (checkpoint["global_step"], checkpoint["progress"]) == (5, 1)
    assert column(tmp_path / "run", "objectness") == [0]


def test_training_goes_on_from_the_shipped_file_and_exports(darcnn, kitti, tmp_path):
    run, path = tmp_path / "run", tmp_path / "model.onnx"
    assert (
        darcnn(
            "train",
            "realtime",
            "--data",
            kitti,
            "--out",
            run,
            *SMALL,
            "train.start_from=realtime",
            "train.steps=1",
        ).code
        == 0
    )
    report = save(tmp_path / "mine.json", '{"depth": {"abs_rel": 0.5, "curve": [1]}}')
    assert darcnn("export", run, "--out", path, "--score", 0.4, "--accuracy", report).code == 0
    model, network = ModelFile(path), trained_network(run)[0]
    assert (model.score_threshold, model.metadata["accuracy"]) == (
        0.4,
        {"mine": {"depth": {"abs_rel": 0.5}}},
    )
    assert {name for name, _ in network.named_parameters()} <= set(model.weights())
    *earlier, own = model.metadata["history"]
    assert earlier == model_history(ModelFile().metadata)
    assert (own["crops"], own["recipe"]["train"]["steps"]) == (2, 1)
    assert model.metadata["crops"] == ModelFile().metadata.get("crops", 0) + 2
    assert_deployable(model, 640, 480)
    for size in ((640, 480), (1024, 256)):
        sample = fixed_input(*size)
        with torch.no_grad():
            expected = [
                out[0].numpy()
                for out in network(*(torch.from_numpy(part)[None] for part in sample)).values()
            ]
        assert expected[0][0, 0] > 0.5
        assert disagreement(expected, cpu_engine(model, *size).run(*sample)) is None


def test_int8_passes_the_builder_and_says_what_it_lost(darcnn, kitti, tmp_path, perceiver):
    path = tmp_path / "small.onnx"
    assert darcnn("export", "realtime", "--int8", "--out", path).fails_with("give --data")
    result = darcnn("export", "realtime", "--int8", "--data", kitti, "--out", path)
    assert "Car AP" in result.out
    assert "distance_error" in result.out
    model, image = ModelFile(path), sample_image(CAMERA)
    assert_deployable(model, 640, 480)
    found, expected = (p.perceive(image, CAMERA) for p in (Perceiver(path, "cpu"), perceiver))
    assert (
        box_iou(*(np.array([d.box for d in s.detections]) for s in (expected, found)))[0].max()
        > 0.85
    )
    assert np.isclose(found.depth, expected.depth, rtol=0.1).mean() > 0.9
    assert darcnn("export", path, "--out", tmp_path / "again.onnx").fails_with("deployment only")


def test_a_run_of_format_1_resumes_and_exports(darcnn, kitti, tmp_path):
    old, run = (
        {"backbone": "mobilenetv3_large_100.ra_in1k", "decoder_channels": [64, 56, 24, 16]},
        tmp_path / "run",
    )
    recipe = save(tmp_path / "old.yaml", "format: 1\n")
    assert darcnn("train", recipe, "--data", kitti, "--out", run, *SMALL, "train.steps=2").code == 0
    checkpoint = read_checkpoint(run / CHECKPOINT) | {"progress": 0.5}
    stated = checkpoint["recipe"] | {"format": 1}
    assert old.items() <= stated["network"].items()
    del stated["distance_spread"], stated["train"]["frozen_norm_share"]
    del stated["flat_classes"], stated["train"]["frozen"]
    del stated["network"]["surfaces"], stated["network"]["distance_cues"], stated["data"]["sources"]
    del checkpoint["history"], checkpoint["crops"]
    del stated["data"]["pasted"], stated["data"]["pasted_share"]
    SafeCheckpoints().save_checkpoint(checkpoint | {"recipe": stated}, run / CHECKPOINT)
    save(run / "job.txt", f"# --data {kitti}\n{yaml.safe_dump(stated)}")

    assert trained_network(run)[1].data.pasted_share == 0
    assert darcnn("export", run, "--out", tmp_path / "old.onnx").code == 0
    assert "Resuming at 50%" in darcnn("train", run / "job.txt", "--data", kitti, "--out", run).err
    onward = load_recipe("realtime", [f"train.start_from={tmp_path / 'old.onnx'}"])
    assert starting_network(onward).trunk.decoder.u3[0].out_channels == 24


def test_runs_from_one_model_are_averaged_and_others_refused(darcnn, kitti, tmp_path):
    def trained(name, *changes):
        command = ("train", "realtime", "--data", kitti, "--out", tmp_path / name)
        assert darcnn(*command, *SMALL, "train.steps=2", *changes).code == 0
        return tmp_path / name

    runs = [
        trained(f"{seed}", "train.start_from=realtime", f"train.seed={seed}") for seed in (1, 2)
    ]
    out, name = tmp_path / "mean.onnx", "trunk.decoder.u4.1.running_mean"
    others = ("--average", runs[1], "--average", "realtime")
    assert darcnn("export", runs[0], *others, "--out", out).code == 0
    parts = [trained_network(run)[0].state_dict()[name].numpy() for run in runs]
    parts.append(ModelFile().weights()[name])
    assert np.ptp(parts, axis=0).max() > 0.02
    np.testing.assert_allclose(ModelFile(out).weights()[name], np.mean(parts, 0), 2e-3, 2e-3)

    refused = ("export", trained("random"), "--out", tmp_path / "no.onnx", "--average")
    assert darcnn(*refused, trained("unrelated", "train.seed=1")).fails_with("too unlike")
    assert darcnn(*refused, "realtime").fails_with("other classes")


@pytest.mark.parametrize("stated", [1, 2])
def test_older_recipes_keep_their_meaning(tmp_path, stated):
    recipe = load_recipe(str(save(tmp_path / "old.yaml", f"format: {stated}\n")))
    assert (recipe.data.repeat_discount, recipe.data.disguised_share) == (0, 0)
    assert (recipe.data.depth_only_share, recipe.score_threshold) == (0.08, 0.2)
    assert recipe.distance_spread == {1: 1, 2: 1.27}[stated]


@pytest.mark.parametrize("text", ["format: 3\n", "format: 3\nbase: realtime\n", "train: {}\n"])
def test_a_stored_recipe_does_not_follow_the_shipped_one(tmp_path, text):
    recipe = load_recipe(str(save(tmp_path / "old.yaml", text)))
    assert recipe.classes == ["Car", "Van", "Truck", "Pedestrian", "Cyclist"]
    assert (recipe.data.crop, recipe.train.depth_loss) == ([640, 256], "log")
    assert (recipe.network.surfaces, len(recipe.network.distance_cues)) == (["sky"], 3)


def test_the_shipped_file_is_this_codes_network():
    network, sample = (
        starting_network(load_recipe("realtime", ["train.start_from=realtime"])).eval(),
        fixed_input(640, 256),
    )
    with torch.no_grad():
        objects, depth = (
            out[0].numpy()
            for out in network(*(torch.from_numpy(part)[None] for part in sample)).values()
        )
    shipped_objects, shipped_depth = cpu_engine(ModelFile(), 640, 256).run(*sample)
    np.testing.assert_allclose(
        shipped_objects[objects[:, 0] > 0.3], objects[objects[:, 0] > 0.3], atol=0.01, rtol=1e-3
    )
    np.testing.assert_allclose(shipped_depth[0], depth[0], rtol=1e-3)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_recipe_file_states_only_its_changes(tmp_path, form):
    path = save(
        tmp_path / "r.yaml",
        SAVED_AS[form]("base: realtime\ntrain:\n  batch: 3\n  learning_rate: 1e-4\n"),
    )
    assert load_recipe(str(path), ["train.seed=5"]) == load_recipe(
        "realtime", ["train.batch=3", "train.learning_rate=0.0001", "train.seed=5"]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonesuch"], "realtime"),
        (["realtime", "train.btach=2"], "btach"),
        (["realtime", "train.batch=many"], "train.batch"),
        (["realtime", "data.crop=[100,100]"], "multiples of 32"),
        (["realtime", "network.backbone=nonesuch"], "nonesuch"),
        (
            ["realtime", "train.start_from=realtime", "network.head_channels=8"],
            "not this recipe's network",
        ),
        (["realtime", "train.start_from=random", "train.frozen=[tail]"], "no part called tail"),
    ],
)
def test_a_bad_recipe_stops_before_anything_is_written(darcnn, kitti, tmp_path, arguments, cause):
    assert darcnn("train", *arguments, "--data", kitti, "--out", tmp_path / "run").fails_with(cause)
    assert not (tmp_path / "run").exists()


def test_a_pickle_is_not_opened(darcnn, tmp_path):
    torch.save({"state_dict": {}}, tmp_path / CHECKPOINT)
    assert darcnn("export", tmp_path, "--out", tmp_path / "m.onnx").fails_with(
        CHECKPOINT, "not a usable checkpoint"
    )
