"""A recording's frames, each with what its LiDAR measured: a bag, or a KITTI drive."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import stamp_ns
from darcnn_ros.datasets.kitti.layout import find_layout
from darcnn_ros.datasets.kitti.lidar import measured_depth
from darcnn_ros.errors import InputError, naming
from darcnn_ros.scene.lidar import project_points
from darcnn_ros.sources import is_bag
from darcnn_ros.sources.bag import BagCamera, camera_topics
from darcnn_ros.sources.bag_reader import Bag, Follower, rooted
from darcnn_ros.sources.folder import open_images
from darcnn_ros.sources.frame import Frame, SourceOptions

CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
MOST_APART = 0.11  # Seconds between an image and its scan.
LATEST_SCAN = 10**9  # Nanoseconds by which a scan may have been recorded after its image.
_NUMBERS = dict(
    enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1)
)  # PointField's


class Measured(NamedTuple):
    frame: Frame  # With a camera.
    depth: Array  # Of the image's size, 0 where no point fell.


@dataclass(frozen=True)
class Recording:
    """One camera of one."""

    path: Path
    topic: str  # Empty for a drive.
    count: int  # Of its images.
    # Those with these numbers that have a scan. It raises InputError if none can have one.
    frames: Callable[[range], Iterator[Measured | InputError]]

    def __str__(self) -> str:
        return f"{self.path}: {self.topic}" if self.topic else str(self.path)

    def spread(self, most: int, start: int = 0, stop: int | None = None) -> range:
        """The numbers of at most so many frames, evenly apart."""
        stop = self.count if stop is None else stop
        return range(start, stop, max(1, -((start - stop) // most)))


def cloud_points(cloud: Any) -> Array:
    """A PointCloud2 of any layout, as (N, 3) float32. Those with no return are left out."""
    fields = {field.name.lower(): field for field in cloud.fields}
    if not all(axis in fields and fields[axis].datatype in _NUMBERS for axis in "xyz"):
        raise InputError(f"its points have {', '.join(fields) or 'no fields'}, not x, y and z")
    data = np.frombuffer(cloud.data, np.uint8)
    if not cloud.width * cloud.height:
        return np.zeros((0, 3), np.float32)
    strides = (max(cloud.row_step, cloud.width * cloud.point_step), cloud.point_step)
    order = ">" if cloud.is_bigendian else "<"
    try:
        columns = [
            np.ndarray(
                (cloud.height, cloud.width), order + _NUMBERS[f.datatype], data, f.offset, strides
            )
            for f in (fields[axis] for axis in "xyz")
        ]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{cloud.height}x{cloud.width} points do not fit {len(data)} bytes"
        ) from error
    points = np.stack(columns, axis=-1).reshape(-1, 3).astype(np.float32)
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]


def _cloud_topic(bag: Bag, wanted: str | None) -> str:
    topics = sorted(topic for topic in bag.counts(CLOUD_TYPE) if "darcnn" not in topic)
    if not topics:
        raise InputError(
            f"{bag.path}: this bag has no PointCloud2 messages, so nothing measures it"
        )
    if (wanted and rooted(wanted) in topics) or (not wanted and len(topics) == 1):
        return rooted(wanted or topics[0])
    cause = f"no point clouds on {wanted}" if wanted else "several point clouds"
    raise InputError(f"{bag.path}: {cause}; choose with --lidar: {', '.join(topics)}")


def _measure(camera: BagCamera, frame: Frame, cloud: Any) -> Measured:
    if frame.camera is None:
        raise InputError(frame.uncalibrated)
    to_camera = camera.transforms.lookup_across(
        frame.frame_id, frame.stamp, cloud.header.frame_id, stamp_ns(cloud)
    ).copy()
    to_camera[:3, 3] += frame.offset
    return Measured(frame, project_points(cloud_points(cloud), to_camera, frame.camera))


def _bag_frames(
    bag: Bag, options: SourceOptions, lidar: str, numbers: range
) -> Iterator[Measured | InputError]:
    camera = BagCamera(bag, options)
    coming = Follower(bag, lidar)
    clouds: deque[Any] = deque(maxlen=2)  # The last before the image, and the first after it.
    least_gap = np.inf
    for frame in camera.frames(numbers):
        if isinstance(frame, InputError):
            yield frame
            continue
        if not clouds or stamp_ns(clouds[-1]) < frame.stamp:
            for cloud in coming.until(frame.recorded + LATEST_SCAN):
                clouds.append(cloud)
                if stamp_ns(cloud) >= frame.stamp:
                    break
        gaps = [abs(stamp_ns(cloud) - frame.stamp) / 1e9 for cloud in clouds]
        least_gap = min([least_gap, *gaps])
        if gaps and min(gaps) <= MOST_APART:
            try:
                with naming(f"{bag.path}: {lidar}"):
                    measured = _measure(camera, frame, clouds[int(np.argmin(gaps))])
                yield measured
            except InputError as error:
                yield error
    if least_gap > MOST_APART:
        apart = f"; their nearest stamps are {least_gap:.3g} s apart" if least_gap < np.inf else ""
        raise InputError(f"{bag.path}: {lidar} and {camera.topic} do not overlap in time{apart}")


def _bag_recordings(path: Path, topics: Sequence[str], lidar: str | None) -> list[Recording]:
    bag = Bag(path)
    cloud_topic = _cloud_topic(bag, lidar)

    def recording(camera: BagCamera) -> Recording:
        options = SourceOptions(topic=camera.topic)
        return Recording(
            path, camera.topic, camera.count, lambda n: _bag_frames(bag, options, cloud_topic, n)
        )

    cameras = [BagCamera(bag, SourceOptions(topic=t)) for t in topics or camera_topics(bag) or [""]]
    if not (calibrated := [camera for camera in cameras if topics or camera.is_calibrated]):
        raise InputError(f"{path}: none of its cameras has a CameraInfo beside its images")
    return list(map(recording, calibrated))


def _drive_recording(path: Path) -> Recording | None:
    layout = find_layout(path)
    if not (layout and layout.is_sequence and any(files.lidar for files in layout.frames)):
        return None

    def frames(numbers: range) -> Iterator[Measured | InputError]:
        chosen = {
            layout.frames[n].stem: layout.frames[n] for n in numbers if layout.frames[n].lidar
        }
        for frame in open_images(path, SourceOptions(), chosen).frames:
            try:
                if isinstance(frame, InputError):
                    raise frame
                if frame.camera is None:
                    raise InputError(frame.uncalibrated)
                depth = measured_depth(chosen[frame.stem], frame.camera)
                assert depth is not None
                yield Measured(frame, depth)
            except InputError as error:
                yield error

    return Recording(path, "", len(layout.frames), frames)


def find_recordings(
    path: Path, topics: Sequence[str] = (), lidar: str | None = None
) -> list[Recording]:
    """One for each camera, by default for all that are calibrated. None if `path` is neither."""
    if is_bag(path):
        return _bag_recordings(path, topics, lidar)
    return [drive] if (drive := _drive_recording(path)) else []
