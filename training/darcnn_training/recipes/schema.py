"""A recipe: all that defines a model and its training. `recipes/defaults.yaml` explains it."""

from dataclasses import asdict, dataclass, field

import yaml

FORMAT = 4
DEPTH, OBJECTS = TASKS = ("depth", "objects")
DEPTH_STRIDES = {"light": 4, "upconv": 2, "upproj": 2, "densedepth": 2, "none": 4}  # By decoder.
DEPTH_LOSSES = ("log", "obstacles", "l2", "berhu", "densedepth")
SURFACES = ("sky", "ground", "own_vehicle")
DISTANCE_CUES = ("regressed", "heights", "depth")


@dataclass
class NetworkRecipe:
    backbone: str
    squeeze_excite: bool
    streams: list[str]
    projection: int
    keep_places: bool
    decoder: str
    decoder_channels: list[int]
    gives_depth: bool
    surfaces: list[str]
    distance_cues: list[str]
    levels: list[int]
    pyramid_channels: int
    anchors: list[float]
    head_channels: int
    proposals: int
    decode_by_class: bool
    pixel_budget: int
    input_size: list[int]

    @property
    def strides(self) -> list[int]:
        return [2**level * max(1, self.projection) for level in self.levels]

    @property
    def depth_stride(self) -> int:
        return DEPTH_STRIDES[self.decoder]

    @property
    def takes_depth(self) -> bool:
        return DEPTH in self.streams

    @property
    def label_stride(self) -> int:
        """Of a crop's depth."""
        return 1 if self.takes_depth else self.depth_stride

    @property
    def tasks(self) -> list[str]:
        has = {DEPTH: self.decoder != "none" and self.gives_depth, OBJECTS: bool(self.levels)}
        return [task for task in TASKS if has[task]]

    @property
    def design(self) -> tuple[object, ...]:
        """Networks that differ in this have parts that the other lacks."""
        return self.decoder, self.levels, self.anchors, self.streams, self.projection


@dataclass
class SourceRecipe:
    """How one `--data NAME=DIR` is used."""

    share: float = 0  # Of the crops. Sources with none divide what is left, frame by frame.
    classes: dict[str, str] = field(default_factory=dict)  # See `ClassMap`.
    camera_height: float = 0  # Metres, roughly. Given it, 2D boxes get model-labelled 3D ones.


@dataclass
class DataRecipe:
    split: str
    sources: dict[str, SourceRecipe]
    usual_sizes: dict[str, list[float]]
    tuning_frames: int
    tuning_labels: int
    ignored: list[str]
    class_odds: dict[str, float]
    repeat_discount: float
    pasted: list[str]
    pasted_share: float
    disguised_share: float
    night_share: float
    panel_share: float
    bonnet_share: float
    remounted_share: float
    lift: list[float]
    augment: bool
    crop: list[int]
    zoom: list[float]
    depth_only_share: float
    rendered_share: float
    own_depth: bool
    depth_from: str
    holed_share: float
    workers: int


@dataclass
class Stage:
    tasks: list[str]
    share: float  # Of the run.
    rate: float = 1  # Times the learning rate.
    decay: float = 1  # The rate is multiplied by this after every 5,000 steps.
    frozen: list[str] = field(default_factory=list)


@dataclass
class TrainRecipe:
    start_from: str
    relatives: dict[str, str]
    depth_stream_from: str
    keep_unlabelled: bool
    keep_surfaces: bool
    keep_classes: bool
    hold: float
    frozen: list[str]
    frozen_stride: int
    frozen_depthwise: bool
    thaw_on_gpu: bool
    frozen_backbone_norm: bool
    frozen_norm_share: float
    depth_loss: str
    rois: int
    match_iou: dict[str, float]
    stages: list[Stage]
    cca_at: list[float]
    cca_samples: int
    cca_ridge: float
    average: float
    scorings: int
    steps: int
    batch: int
    optimizer: str
    learning_rate: float
    backbone_rate: float
    weight_decay: float
    compile: bool
    seed: int


@dataclass
class Recipe:
    format: int
    classes: list[str]
    flat_classes: list[str]
    score_threshold: float
    distance_spread: float
    training_data: str
    licence: str
    network: NetworkRecipe
    data: DataRecipe
    train: TrainRecipe

    @property
    def match_ious(self) -> list[float]:
        stated = {name.lower(): iou for name, iou in self.train.match_iou.items()}
        return [stated.get(name.lower(), 0.5) for name in self.classes]

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False)
