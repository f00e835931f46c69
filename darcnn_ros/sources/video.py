"""Video files, through OpenCV's FFmpeg."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2

from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.images import check_size
from darcnn_ros.sources.frame import USUAL_RATE, Cameras, Frame, Source, SourceOptions

VIDEO_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
    ".h264",
)
COUNTED_EXACTLY = (".mp4", ".m4v", ".mov", ".avi")  # Other containers only estimate their length.


def open_video(path: Path, options: SourceOptions) -> Source:
    cameras = Cameras(options, f"{path}: a video holds no calibration")
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    with naming(path):
        if not capture.isOpened():
            raise InputError("not a video, or a damaged one" if path.stat().st_size else "empty")
        check_size(
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        )
    rate = capture.get(cv2.CAP_PROP_FPS)
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate = rate if 0 < rate < 1000 else USUAL_RATE

    def frames() -> Iterator[Frame | InputError]:
        for index in itertools.count():
            more, image = capture.read()
            if not more:
                break
            yield cameras.frame(f"{index:06d}", round((1 + index / rate) * 1e9), image)
        capture.release()
        # A clip trimmed without re-encoding counts up to a second of frames that it never shows.
        if index == 0 or (
            path.suffix.lower() in COUNTED_EXACTLY and index < count - max(rate, 0.02 * count)
        ):
            yield InputError(
                f"{path}: damaged or cut short: only {index} of {count} frames can be read"
            )

    return Source(frames(), count if count > 0 else None, rate, path.stem)
