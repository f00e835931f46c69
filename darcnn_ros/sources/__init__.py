"""Anything that holds a camera's frames, behind one door."""

from pathlib import Path

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import list_files
from darcnn_ros.io.images import IMAGE_SUFFIXES
from darcnn_ros.sources.folder import open_images
from darcnn_ros.sources.frame import Frame, Source, SourceOptions
from darcnn_ros.sources.video import VIDEO_SUFFIXES, open_video

__all__ = ["Frame", "Source", "SourceOptions", "open_source"]
BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def open_source(path: Path, options: SourceOptions | None = None) -> Source:
    options = options or SourceOptions()
    suffix = path.suffix.lower() if path.is_file() else None
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    is_bag = suffix in BAG_SUFFIXES or bool(list_files(path, (".mcap", ".db3", ".zstd")))
    if (options.topic or options.info_topic) and not is_bag:
        raise InputError(f"{path}: not a bag, so --topic and --info-topic do not apply")
    if not is_bag and (suffix is None or suffix in IMAGE_SUFFIXES):
        return open_images(path, options)
    if options.split:
        raise InputError(f"{path}: not a folder of images, so --split does not apply")
    if is_bag:
        from darcnn_ros.sources.bag import open_bag  # Slow to import, and mostly not needed.

        return open_bag(path, options)
    if suffix in VIDEO_SUFFIXES:
        return open_video(path, options)
    raise InputError(f"{path}: by its name, neither an image, a video nor a bag")
