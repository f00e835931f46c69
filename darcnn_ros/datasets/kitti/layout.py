"""Where KITTI's object folders, raw drives and tracking sequences keep each frame's files."""

from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from darcnn_ros.camera.kitti import RAW_CAMERAS
from darcnn_ros.datasets.layout import FrameFiles, Layout
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import files_by_stem, list_folders, read_lines
from darcnn_ros.io.images import IMAGE_SUFFIXES

# The raw drives behind the usual val.txt (Chen et al., 2015), by day.
_VALIDATION_DRIVES = {
    "2011_09_26": (2, 9, 14, 17, 22, 23, 32, 39, 52, 64, 70, 86, 93, 95, 101),
    "2011_09_28": (
        2, 35, 39, 45, 53, 54, 65, 70, 71, 82, 89, 100, 113, 125, 132, 146, 153, 168, 171, 174,
        177, 183, 191, 192, 209, 220, 222,
    ),
    "2011_09_29": (26, 71),
    "2011_10_03": (47,),
}  # fmt: skip


def is_validation_drive(name: str) -> bool:
    drives = _VALIDATION_DRIVES.items()
    return any(name.startswith(f"{day}_drive_{n:04d}") for day, numbers in drives for n in numbers)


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
    lidar = files_by_stem(root / "velodyne", [".bin"])
    depth = files_by_stem(root / "depth_2", [".png"])
    frames = [
        FrameFiles(
            stem, image, *(files.get(stem) for files in (calibrations, right, lidar, depth, labels))
        )
        for stem, image in files_by_stem(root / "image_2", IMAGE_SUFFIXES).items()
    ]
    return Layout(frames, is_sequence=False)


def _sequence_frames(left: Path, right: Path, lidar: Path, calibration: Path) -> list[FrameFiles]:
    right_images = files_by_stem(right, IMAGE_SUFFIXES)
    scans = files_by_stem(lidar, [".bin"])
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
    frames = [replace(frame, drive=drive.name) for frame in frames]
    return Layout(
        frames,
        True,
        _existing(left.parent / "timestamps.txt"),
        _existing(drive / "oxts/data"),
        drive.name,
    )


def _tracking_layout(sequence: Path) -> Layout:
    root = sequence.parent.parent
    name = sequence.name
    calibration = root / "calib" / f"{name}.txt"
    frames = _sequence_frames(
        sequence, root / "image_03" / name, root / "velodyne" / name, calibration
    )
    return Layout(frames, True, poses=_existing(root / "oxts" / f"{name}.txt"), name=name)


def _odometry_layout(sequence: Path) -> Layout:
    left, right, lidar = (sequence / name for name in ("image_2", "image_3", "velodyne"))
    frames = _sequence_frames(left, right, lidar, sequence / "calib.txt")
    return Layout(frames, True, _existing(sequence / "times.txt"), name=sequence.name)


def find_layout(path: Path) -> Layout | None:
    """The frames under `path`, or None if it is in none of KITTI's layouts."""
    if not path.is_dir():
        return None
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    if len(sequences := list_folders(path / "sequences")) > 1:
        raise InputError(f"{path}: holds {len(sequences)} sequences; give one, as {sequences[0]}")
    if (root := object_folder(sequences[0] if sequences else path)) is not None:
        is_odometry = (root / "calib.txt").is_file() and not (root / "label_2").is_dir()
        return _odometry_layout(root) if is_odometry else _object_layout(root)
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
    """Nanoseconds since 1970, taking the file's clock as UTC. Odometry's are seconds from 0."""
    stamps = []
    for number, line in read_lines(path):
        whole, _, fraction = line.partition(".")
        try:
            if ":" not in line:
                stamps.append(round((1 + float(line)) * 1e9))  # ROS takes 0 for no stamp.
                continue
            seconds = datetime.fromisoformat(whole).replace(tzinfo=timezone.utc).timestamp()
            stamps.append(int(seconds) * 10**9 + int(fraction.ljust(9, "0")[:9]))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}:{number}: not a time like 2011-09-26 13:02:25.96") from error
    return stamps
