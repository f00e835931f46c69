"""Where KITTI's object folders, raw drives and tracking sequences keep each frame's files."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from darcnn_ros.arrays import Array
from darcnn_ros.errors import InputError
from darcnn_ros.files import files_by_stem, read_lines
from darcnn_ros.imagefiles import DEPTH_STEPS_PER_METRE, IMAGE_SUFFIXES, read_depth
from darcnn_ros.kitti.calibration import RAW_CAMERAS
from darcnn_ros.kitti.labels import Labels, read_labels


@dataclass(frozen=True)
class FrameFiles:
    """A frame's files; None for each that is not there."""

    stem: str
    image: Path
    calibration: Path | None = None
    right_image: Path | None = None
    lidar: Path | None = None
    depth: Path | None = None
    labels: Path | None = None
    _: KW_ONLY
    label_reader: Callable[[], Labels] | None = None  # For labels in another format than KITTI's.
    spellings: tuple[str, ...] = ()  # Those labels' names, in their own letter case.
    labelled_size: tuple[int, int] | None = None  # The image's, as the labels state it.
    outlines: Path | None = None  # Cityscapes' polygons.
    depth_steps: int = DEPTH_STEPS_PER_METRE
    drive: str = ""  # The raw drive that it is from, in a set that mixes them.

    def read_labels(self) -> Labels:
        assert self.labels is not None
        return self.label_reader() if self.label_reader else read_labels(self.labels)

    def read_depth(self) -> Array:
        assert self.depth is not None
        return read_depth(self.depth, self.depth_steps)


@dataclass(frozen=True)
class Layout:
    frames: list[FrameFiles]
    is_sequence: bool
    timestamps: Path | None = None
    poses: Path | None = None  # A folder with a file a frame, or a file with a line a frame.
    name: str = ""  # Of the drive or sequence.
    splits: dict[str, list[str]] = field(default_factory=dict)  # A data set's own, by name.

    def stems(self, split: Path) -> list[str]:
        """Those of the split of this name, or else those that this file lists."""
        if self.splits and str(split) not in self.splits and not split.exists():
            raise InputError(f"{split}: neither a file nor a split ({', '.join(self.splits)})")
        return self.splits.get(str(split)) or read_split(split)

    def choose(self, split: Path) -> list[FrameFiles]:
        stems, by_stem = self.stems(split), {frame.stem: frame for frame in self.frames}
        if missing := [stem for stem in stems if stem not in by_stem]:
            raise InputError(
                f"{split}: {len(missing)} frames have no image, the first {missing[0]}"
            )
        return [by_stem[stem] for stem in stems]


def _existing(path: Path) -> Path | None:
    return path if path.exists() else None


def object_folder(path: Path) -> Path | None:
    """The folder that holds `image_2`: `path`, its `training`, or its parent if it is `image_2`."""
    if path.name == "image_2" and path.is_dir():
        return path.parent
    return next((root for root in (path, path / "training") if (root / "image_2").is_dir()), None)


def _object_layout(root: Path) -> Layout:
    calibrations, labels = (files_by_stem(root / name, [".txt"]) for name in ("calib", "label_2"))
    right = files_by_stem(root / "image_3", IMAGE_SUFFIXES)
    lidar, depth = (
        files_by_stem(root / "velodyne", [".bin"]),
        files_by_stem(root / "depth_2", [".png"]),
    )
    frames = [
        FrameFiles(
            stem, image, *(files.get(stem) for files in (calibrations, right, lidar, depth, labels))
        )
        for stem, image in files_by_stem(root / "image_2", IMAGE_SUFFIXES).items()
    ]
    return Layout(frames, is_sequence=False)


def _sequence_frames(left: Path, right: Path, lidar: Path, calibration: Path) -> list[FrameFiles]:
    right_images, scans = files_by_stem(right, IMAGE_SUFFIXES), files_by_stem(lidar, [".bin"])
    found = _existing(calibration)
    return [
        FrameFiles(stem, image, found, right_images.get(stem), scans.get(stem))
        for stem, image in files_by_stem(left, IMAGE_SUFFIXES).items()
    ]


def _raw_layout(drive: Path) -> Layout:
    calibration = _existing(drive / RAW_CAMERAS) or drive.parent / RAW_CAMERAS
    left, right, lidar = (
        drive / name / "data" for name in ("image_02", "image_03", "velodyne_points")
    )
    frames = _sequence_frames(left, right, lidar, calibration)
    return Layout(
        frames,
        True,
        _existing(left.parent / "timestamps.txt"),
        _existing(drive / "oxts/data"),
        drive.name,
    )


def _tracking_layout(sequence: Path) -> Layout:
    root, name = sequence.parent.parent, sequence.name
    calibration = root / "calib" / f"{name}.txt"
    frames = _sequence_frames(
        sequence, root / "image_03" / name, root / "velodyne" / name, calibration
    )
    return Layout(frames, True, poses=_existing(root / "oxts" / f"{name}.txt"), name=name)


def find_layout(path: Path) -> Layout | None:
    """The frames under `path`, or None if it is in none of KITTI's layouts."""
    if not path.is_dir():
        return None
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    if (root := object_folder(path)) is not None:
        return _object_layout(root)
    for drive in (path, *path.parents[:2]):
        images = drive / "image_02" / "data"
        if images.is_dir() and path in (drive, images.parent, images):
            return _raw_layout(drive)
    return _tracking_layout(path) if path.parent.name == "image_02" else None


def require_layout(path: Path) -> Layout:
    layout = find_layout(path)
    if layout is None or not layout.frames:
        cause = "no KITTI frames here" if path.exists() else "no such folder"
        raise InputError(
            f"{path}: {cause}; expected images in image_2, training/image_2 or image_02/data, "
            "or a sequence such as image_02/0000"
        )
    return layout


def read_split(path: Path) -> list[str]:
    """The stems that a split file lists, each once."""
    stems = list(dict.fromkeys(line for _, line in read_lines(path)))
    if not stems:
        raise InputError(f"{path}: lists no frames")
    return stems


def read_drives(root: Path) -> dict[str, str]:
    """Each object frame's raw drive, by stem; empty without the devkit's `mapping` folder."""
    folders = (root / "mapping", root.parent / "mapping")
    folder = next((folder for folder in folders if folder.is_dir()), None)
    if folder is None:
        return {}
    sources = [line.split() for _, line in read_lines(folder / "train_mapping.txt")]
    order = " ".join(line for _, line in read_lines(folder / "train_rand.txt")).replace(",", " ")
    try:
        return {f"{frame:06d}": sources[int(row) - 1][1] for frame, row in enumerate(order.split())}
    except (ValueError, IndexError) as error:
        raise InputError(f"{folder}: train_rand.txt does not match train_mapping.txt") from error


def read_timestamps(path: Path) -> list[int]:
    """Nanoseconds since 1970, taking the file's clock as UTC."""
    stamps = []
    for number, line in read_lines(path):
        whole, _, fraction = line.partition(".")
        try:
            seconds = datetime.fromisoformat(whole).replace(tzinfo=timezone.utc).timestamp()
            stamps.append(int(seconds) * 10**9 + int(fraction.ljust(9, "0")[:9]))
        except ValueError as error:
            raise InputError(f"{path}:{number}: not a time like 2011-09-26 13:02:25.96") from error
    return stamps
