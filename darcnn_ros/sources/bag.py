"""One camera of a bag, with its CameraInfo."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from darcnn_ros.camera.info_check import InfoCheck, stereo_offset
from darcnn_ros.camera.messages import info_topic, stamp_ns, to_bgr
from darcnn_ros.errors import CalibrationError, InputError, naming
from darcnn_ros.scene.mounting import BASE_FRAME, FixedFrame, find_mounting, optional
from darcnn_ros.sources.bag_reader import Bag, Message, rooted
from darcnn_ros.sources.frame import USUAL_RATE, Cameras, Frame, Source, SourceOptions
from darcnn_ros.sources.transforms import Transforms

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"


def camera_topics(bag: Bag) -> list[str]:
    """Its images' topics, less those of depth images."""
    topics = sorted(bag.counts(*IMAGE_TYPES))
    return [topic for topic in topics if "depth" not in topic.lower()] or topics


def folder_name(topic: str) -> str:
    return re.sub(r"\W", "-", topic.strip("/"))


def _image_topic(bag: Bag, wanted: str | None) -> str:
    topics = sorted(bag.counts(*IMAGE_TYPES))
    if not topics:
        raise InputError(
            f"{bag.path}: this bag has no Image or CompressedImage messages of ROS's; "
            f"it has {', '.join(bag.kinds[:6]) or 'none at all'}"
        )
    if wanted and rooted(wanted) in topics:
        return rooted(wanted)
    if not wanted and len(cameras := camera_topics(bag)) == 1:
        return cameras[0]
    cause = f"no images on {wanted}" if wanted else "several image topics"
    raise InputError(f"{bag.path}: {cause}; choose with --topic: {', '.join(topics)}")


def _info_topic(bag: Bag, images: str, wanted: str | None) -> str:
    """The one that is named, else the one beside the images, else one that is plainly theirs."""
    infos = bag.counts(INFO_TYPE)
    if wanted:
        if rooted(wanted) not in infos:
            others = ", ".join(sorted(infos)) or "none"
            raise InputError(f"{bag.path}: no CameraInfo on {wanted}; the bag has {others}")
        return rooted(wanted)
    beside = info_topic(images)
    likely = [beside, beside.replace("/image/camera_info", "/info/camera_info")]  # RealSense's.
    if len(infos) == len(bag.counts(*IMAGE_TYPES)) == 1:
        (only,) = infos
        folder, own_folder = (name.rpartition("/")[0] + "/" for name in (only, beside))
        likely += [only] * (folder.startswith(own_folder) or own_folder.startswith(folder))
    return next((topic for topic in likely if topic in infos), beside)


class BagCamera:
    def __init__(self, bag: Bag, options: SourceOptions) -> None:
        self._bag = bag
        self.topic = _image_topic(bag, options.topic)
        self.count = bag.counts(*IMAGE_TYPES)[self.topic]
        self._info_topic = _info_topic(bag, self.topic, options.info_topic)
        infos = sorted(bag.counts(INFO_TYPE))
        advice = f" (--info-topic takes another: {', '.join(infos)})" if infos else ""
        missing = f"{bag.path}: no CameraInfo on {self._info_topic}{advice}"
        self._cameras = Cameras(options, missing, self.topic)
        self._uses_info = self._info_topic in infos and not self._cameras.given
        self._check = InfoCheck(rectified=options.is_rectified(self.topic))
        self._info: Any = None  # The latest, or why it could not be read.
        self.is_calibrated = self._uses_info or self._cameras.given
        self.transforms = Transforms(bag)
        self._fixed = FixedFrame()

    def _take_info(self, message: Message) -> None:
        try:
            self._info = self._bag.decode(message)
            self._check.saw_info(self._info)
        except InputError as error:
            self._info = str(error)

    def _located(self, frame: Frame) -> Frame:
        """With what the bag's TF says of it."""
        self.transforms.reach(frame.recorded)
        lookup = functools.partial(self.transforms.lookup, source=frame.frame_id, stamp=frame.stamp)
        try:
            mounting = find_mounting(lookup, frame.frame_id)
        except CalibrationError as error:
            return replace(frame, camera=None, uncalibrated=f"{self._bag.path}: {error}")
        pose, to_base = self._fixed.pose(lookup), optional(lookup, BASE_FRAME)
        return replace(
            frame, pose=pose, fixed_frame=self._fixed.name, to_base=to_base, mounting=mounting
        )

    def _frame(self, index: int, message: Message) -> Frame:
        content = self._bag.decode(message)
        frame = self._calibrated(f"{index:06d}", stamp_ns(content) or message.recorded, content)
        frame_id = content.header.frame_id
        return self._located(replace(frame, frame_id=frame_id, recorded=message.recorded))

    def _calibrated(self, stem: str, stamp: int, content: Any) -> Frame:
        frame_id = content.header.frame_id
        image = to_bgr(content)
        self._check.saw_image(frame_id)
        if self._info is None:
            return self._cameras.frame(stem, stamp, image)
        try:
            if isinstance(self._info, str):
                raise InputError(self._info)
            camera = self._check.camera(self._info, frame_id, (image.shape[1], image.shape[0]))
            return Frame(stem, stamp, image, camera, stereo_offset(camera, frame_id))
        except InputError as error:
            cause = f"{self._bag.path}: {self._info_topic}: {error}"
            return Frame(stem, stamp, image, None, uncalibrated=cause)

    def frames(self, numbers: range | None = None) -> Iterator[Frame | InputError]:
        """All, or those with these numbers."""
        if self._uses_info:  # The first CameraInfo may have been recorded after the first image.
            with contextlib.suppress(InputError, StopIteration):
                self._take_info(next(self._bag.messages(self._info_topic)))
        index = 0
        try:
            for message in self._bag.messages(self.topic, *[self._info_topic] * self._uses_info):
                if message.kind == INFO_TYPE:
                    self._take_info(message)
                    continue
                if numbers is not None and index >= numbers.stop:
                    return
                try:
                    if numbers is None or index in numbers:
                        with naming(f"{self._bag.path}: {self.topic}, image {index}"):
                            frame = self._frame(index, message)
                        yield frame
                except InputError as error:
                    yield error
                index += 1
        except InputError as error:
            yield InputError(f"{error}; it ends after {index} images")
        else:
            if index < self.count:
                cause = f"cut short: it states {self.count} images on {self.topic}, and has {index}"
                yield InputError(f"{self._bag.path}: {cause}")


def open_bag(path: Path, options: SourceOptions) -> Source:
    bag = Bag(path)
    camera = BagCamera(bag, options)
    rate = (camera.count - 1) / bag.seconds if camera.count > 1 and bag.seconds > 0 else USUAL_RATE
    rate = min(max(rate, 1), 120)
    return Source(camera.frames(), camera.count, rate, path.resolve().stem, camera.topic)
