"""Anything that holds a camera's frames, behind one door."""

from pathlib import Path

from darcnn_ros.errors import InputError
from darcnn_ros.io.files import list_files
from darcnn_ros.io.images import IMAGE_SUFFIXES
from darcnn_ros.sources.folder import open_images
from darcnn_ros.sources.frame import Frame, Source, SourceOptions
from darcnn_ros.sources.video import VIDEO_SUFFIXES, open_video

__all__ = ["Frame", "Source", "SourceOptions", "each_camera", "is_bag", "open_source"]
BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag(path: Path) -> bool:
    named = path.is_file() and path.suffix.lower() in BAG_SUFFIXES
    return named or bool(list_files(path, (".mcap", ".db3", ".zstd")))


def each_camera(path: Path) -> dict[str, str]:
    """A bag's image topics, each by a name that a folder can have."""
    from darcnn_ros.sources.bag import camera_topics, folder_name
    from darcnn_ros.sources.bag_reader import Bag

    if not (topics := camera_topics(Bag(path)) if is_bag(path) else []):
        raise InputError(f"{path}: not a bag with images, so --topic all does not apply")
    return {folder_name(topic): topic for topic in topics}


def open_source(path: Path, options: SourceOptions | None = None) -> Source:
    options = options or SourceOptions()
    suffix = path.suffix.lower() if path.is_file() else None
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    from_bag = is_bag(path)
    if (options.topic or options.info_topic) and not from_bag:
        raise InputError(f"{path}: not a bag, so --topic and --info-topic do not apply")
    if not from_bag and (suffix is None or suffix in (*IMAGE_SUFFIXES, ".json")):
        return open_images(path, options)
    if options.split:
        raise InputError(f"{path}: not a folder of images, so --split does not apply")
    if from_bag:
        from darcnn_ros.sources.bag import open_bag  # Slow to import, and mostly not needed.

        return open_bag(path, options)
    if suffix in VIDEO_SUFFIXES:
        return open_video(path, options)
    raise InputError(f"{path}: by its name, neither an image, a video nor a bag")
