import json

import numpy as np
import pytest
import torch

from darcnn_ros.errors import InputError
from darcnn_ros.io.images import write_image
from darcnn_training.classification import washington
from darcnn_training.classification.__main__ import main
from darcnn_training.classification.classifier import Classifier, Method
from darcnn_training.classification.settings import Settings
from darcnn_training.network.cca import correlations


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Red things that lean left, and blue ones that lean right."""
    root, rng = tmp_path_factory.mktemp("rgbd"), np.random.default_rng(0)
    for kind, colour, slope in (("apple", (0, 0, 200), 4), ("cell_phone", (200, 0, 0), -4)):
        for number, frame in np.ndindex(4, 12):
            stem = root / kind / f"{kind}_{number + 1}" / f"{kind}_{number + 1}_1_{frame + 1}"
            image, depth = colour + rng.uniform(0, 50, (20, 40, 3)), 700 + slope * np.arange(40)
            write_image(stem.with_name(f"{stem.name}_crop.png"), image.astype("u1"))
            holed = (depth + rng.normal(0, 1, (20, 40))) * (rng.random((20, 40)) > 0.1)
            write_image(stem.with_name(f"{stem.name}_depthcrop.png"), holed.astype("u2"))
    return root


def test_every_fifth_frame_is_taken_and_whole_objects_are_held_out(objects):
    categories, splits = washington.read_splits(objects, seed=0)
    assert categories == ["apple", "cell_phone"]
    assert {s.image.name.split("_")[-2] for s in splits["train"]} == {"1", "6", "11"}
    owners = {name: {s.image.parent for s in samples} for name, samples in splits.items()}
    assert [len(owners[name]) for name in ("train", "val", "test")] == [4, 2, 2]
    assert len(set.union(*owners.values())) == 8
    view = washington.load_view(splits["val"][0], "rgb", 227)
    assert view.any(dim=2)[0].sum() == 114
    assert view[0, 113, 113] > 1 > 0 > view[2, 113, 113]
    with pytest.raises(InputError, match="apple_1: has 0 objects"):
        washington.read_splits(objects / "apple", seed=0)


def test_holes_take_their_neighbours_mean_and_normals_follow_the_slope():
    depth = np.tile(700 + np.arange(30.0), (30, 1))
    depth[5, 5] = depth[15:29, 10:25] = 0
    filled = washington.fill_holes(depth)
    assert (filled[5, 5], filled.min(), filled.max()) == (705, 700, 729)
    across, down, towards = washington.surface_normals(filled)[5, 15]
    assert (across / towards, down) == pytest.approx((washington.FOCAL / 715, 0), abs=1e-3)


def toy(method):
    """Two streams that pass on their correlated inputs."""
    torch.manual_seed(0)
    x = torch.randn(200, 6)
    batch = [x, x.flip(1) + torch.randn(200, 6) + 5], torch.zeros(200, dtype=torch.long)
    streams, settings = (
        [torch.nn.Identity(), torch.nn.Identity()],
        Settings(features=6, projected=2),
    )
    return Classifier(streams, 2, method, settings, [batch]), batch


def test_ccar_takes_the_weighted_correlation_off_the_loss():
    (plain, batch), (model, _) = toy(Method()), toy(Method("ccar", weight=0.3))
    projected = [layer(x) for layer, x in zip(model.projections, batch[0], strict=True)]
    gain = plain.training_step(batch) - model.training_step(batch)
    torch.testing.assert_close(gain, 0.3 * correlations(*projected, 1e-3).mean())


def test_the_cca_layer_is_tested_with_the_training_sets_transforms():
    model, batch = toy(Method("cca-layer"))
    seen = []
    model.classify.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.training_step(batch)
    model.on_train_end()
    model.predict_step(batch)
    torch.testing.assert_close(*seen, atol=1e-3, rtol=0)


def test_the_study_runs_every_method_and_resumes(objects, tmp_path, monkeypatch, capsys):
    replaced, take = [], Classifier._take_canonical

    def noted(model, *arguments, **options):
        replaced.append((str(model.method), model.current_epoch))
        take(model, *arguments, **options)

    monkeypatch.setattr(Classifier, "_take_canonical", noted)
    small = ["imagenet=false", "side=63", "features=16", "projected=4", "workers=0", "batch=12"]
    small += ["views=[normals]", "epochs_alone=6", "epochs=20", "every=[2]", "until=4"]
    for _ in range(2):
        main(objects, tmp_path, [*small, "learning_rate=0.005", "ridge=0.3"])
    assert replaced == [("accar 2", 0), ("accar 2", 2), ("cca-layer", 20)]
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results) == 6
    for name in ("baseline", "ccar 0.5", "accar 2"):
        assert results[f"rgb and normals, {name}"] == {"val": 100, "test": 100}
    assert "rgb and normals, cca-layer" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="methods must be"):
        main(objects, tmp_path, ["methods=[svm]"])
