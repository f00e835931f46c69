"""Video files, through OpenCV's FFmpeg."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.images import check_size
from darcnn_ros.sources.frame import USUAL_RATE, Cameras, Frame, Source, SourceOptions

STATING_LENGTH = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")  # The others only estimate it.
VIDEO_SUFFIXES = (*STATING_LENGTH, ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".h264")
MOST_RETRIES = 2000  # Reads that fail in a row, before the video is taken to have ended.
SLACK_SECONDS, SLACK_SHARE = 0.25, 0.02  # A stated length takes in the sound's overhang.
FIRST_STAMP = 10**9  # Since ROS takes 0 for no stamp.


def _open(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)


def _packets(path: Path) -> int:
    """Undecoded. A clip trimmed without re-encoding holds, and counts, frames that never show."""
    capture = _open(path)
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    return sum(1 for _ in iter(capture.grab, False))


def _pixel_shape(capture: cv2.VideoCapture) -> float:
    """A pixel's width over its height, as the frames come out."""
    across, down = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if min(across, down) <= 0:
        return 1.0
    return down / across if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else across / down


def open_video(path: Path, options: SourceOptions) -> Source:
    capture = _open(path)
    with naming(path):
        if not capture.isOpened():
            raise InputError("not a video, or a damaged one" if path.stat().st_size else "empty")
        check_size(
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        )
    uncalibrated = f"{path}: a video holds no calibration"
    cameras = Cameras(options, uncalibrated, path.stem, pixel_shape=_pixel_shape(capture))
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate = capture.get(cv2.CAP_PROP_FPS)
    rate = rate if 0 < rate < 1000 else USUAL_RATE

    def frames() -> Iterator[Frame | InputError]:
        index = failures = 0
        seconds = -1 / rate
        while failures <= min(MOST_RETRIES, max(0, count - index)):
            readable, image = capture.read()
            if not readable:
                failures += 1
                continue
            if failures:
                yield InputError(f"{path}: damaged after frame {index - 1}; reading on past that")
            stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = stated if stated > seconds else seconds + 1 / rate  # A bare stream has none.
            yield cameras.frame(f"{index:06d}", FIRST_STAMP + round(seconds * 1e9), image)
            index += 1
            failures = 0
        capture.release()
        length = count / rate
        short = length - seconds - 1 / rate > max(SLACK_SECONDS, SLACK_SHARE * length)
        stated_more = path.suffix.lower() in STATING_LENGTH and short and _packets(path) < count
        if index == 0 or stated_more:
            cause = f"only {index} of {count} frames can be read"
            yield InputError(f"{path}: damaged or cut short: {cause}")

    return Source(frames(), count if count > 0 else None, rate, path.stem)
