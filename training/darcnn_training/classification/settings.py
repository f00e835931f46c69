"""The study's settings. Lists are swept: each view meets each method at each of its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from omegaconf import OmegaConf

from darcnn_ros.errors import InputError
from darcnn_training.recipes.load import reading

METHODS = ("baseline", "ccar", "accar", "cca-layer")
VIEWS = ("depth", "normals")


@dataclass
class Settings:
    views: list[str] = field(default_factory=lambda: list(VIEWS))  # Beside RGB.
    methods: list[str] = field(default_factory=lambda: list(METHODS))
    weights: list[float] = field(default_factory=lambda: [0.5])  # CCAR's lambda.
    every: list[int] = field(default_factory=lambda: [20])  # Epochs between ACCAR's replacements,
    until: int = 60  # which come in so many first epochs.
    epochs: int = 80
    # The paper states none of the rest but the first two.
    imagenet: bool = True  # For the RGB stream.
    side: int = 227
    epochs_alone: int = 30
    features: int = 4096  # AlexNet's. Any other number leaves its last layers random.
    projected: int = 64
    batch: int = 256
    learning_rate: float = 0.002
    ridge: float = 1e-3
    workers: int = 4
    seed: int = 0


def load_settings(overrides: Sequence[str]) -> Settings:
    with reading("settings"):
        merged = OmegaConf.merge(Settings, OmegaConf.from_dotlist(list(overrides)))
        given = cast(Settings, OmegaConf.to_object(merged))
    counts = (*given.every, given.epochs, given.epochs_alone, given.projected, given.batch)
    rules = {
        f"views must be among {', '.join(VIEWS)}": set(given.views) <= set(VIEWS),
        f"methods must be among {', '.join(METHODS)}": set(given.methods) <= set(METHODS),
        "side must be at least 63": given.side >= 63,
        "projected must be at most features": given.projected <= given.features,
        "every, the epochs, projected and batch must be at least 1": min(counts) >= 1,
    }
    if faults := [rule for rule, holds in rules.items() if not holds]:
        raise InputError(f"settings: {'; '.join(faults)}")
    return given
