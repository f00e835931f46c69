"""Trains each stream alone, and then every pair by every method. It resumes between trainings."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Trainer, seed_everything
from omegaconf import OmegaConf
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

from darcnn_ros.io.files import atomic, claim_folder, read_text, write_file
from darcnn_training.classification.classifier import Classifier, Method, make_stream
from darcnn_training.classification.settings import Settings
from darcnn_training.classification.washington import Views, read_splits

RESULTS = "results.json"


def _methods(settings: Settings) -> list[Method]:
    swept = {
        "ccar": [Method("ccar", weight=weight) for weight in settings.weights],
        "accar": [Method("accar", every=every) for every in settings.every],
    }
    return [method for name in settings.methods for method in swept.get(name, [Method(name)])]


class Study:
    def __init__(self, data: Path, out: Path, settings: Settings) -> None:
        self.out = out
        self.settings = settings
        self.categories, self.splits = read_splits(data, settings.seed)
        claim_folder(out, f"# {data.resolve()}\n{OmegaConf.to_yaml(settings)}")
        # Percent right on val and test, by views and method.
        self.results = json.loads(read_text(out / RESULTS)) if (out / RESULTS).is_file() else {}

    def _loader(self, split: str, views: Sequence[str]) -> DataLoader[Any]:
        given = self.settings
        training = split == "train"
        samples = Views(self.splits[split], views, given.side)
        batch = min(given.batch, len(samples))  # A short last one would have no useful CCA.
        return DataLoader(samples, batch, training, num_workers=given.workers, drop_last=training)

    def _train(
        self, name: str, views: Sequence[str], streams: Sequence[nn.Module], method: Method
    ) -> None:
        loader = self._loader("train", views)
        given = self.settings
        model = Classifier(streams, len(self.categories), method, given, loader)
        trainer = Trainer(
            devices=1,
            max_epochs=given.epochs if len(views) == 2 else given.epochs_alone,
            gradient_clip_val=5,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
        )
        trainer.fit(model, loader)
        right = {
            split: cast(list[Tensor], trainer.predict(model, self._loader(split, views)))
            for split in ("val", "test")
        }
        self.results[name] = {s: 100 * float(torch.cat(r).float().mean()) for s, r in right.items()}
        write_file(self.out / RESULTS, json.dumps(self.results, indent=2))

    def _pretrained(self, view: str) -> nn.Module:
        path = self.out / f"{view}.safetensors"
        given = self.settings
        seed_everything(given.seed, verbose=False)
        imagenet = given.imagenet and view == "rgb" and not path.is_file()
        stream = make_stream(given.features, imagenet=imagenet)
        if not path.is_file():
            self._train(f"{view} alone", [view], [stream], Method())
            with atomic(path) as partial:
                save_file(stream.state_dict(), partial)
        stream.load_state_dict(load_file(path))
        return stream

    def run(self) -> None:
        rgb = self._pretrained("rgb")
        for view in self.settings.views:
            streams = [rgb, self._pretrained(view)]
            for method in _methods(self.settings):
                if (name := f"rgb and {view}, {method}") not in self.results:
                    seed_everything(self.settings.seed, verbose=False)
                    self._train(name, ["rgb", view], copy.deepcopy(streams), method)
