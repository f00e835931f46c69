"""Reading users' files with clear errors, and writing ours whole or not at all."""

import io
import json
import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from darcnn_ros.errors import InputError, first_line

JOB = "job.txt"
UNFINISHED = "UNFINISHED"
FRAME_INDEX = "frames.jsonl"  # Of `detect`'s results.
MAX_TEXT_BYTES = 1 << 30


def check_file_size(path: Path, most_bytes: int, kind: str) -> None:
    """Before it is read. One that is not there is left for the reading to report."""
    if path.is_file() and path.stat().st_size > most_bytes:
        raise InputError(f"{path}: too large for {kind} ({most_bytes >> 20} MiB at most)")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from error


def read_text(path: Path) -> str:
    check_file_size(path, MAX_TEXT_BYTES, "a text file")
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not a UTF-8 text file") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that say something, stripped, each with its number counted from 1."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_yaml(path: Path) -> dict[str, Any]:
    # OpenCV's "%YAML:1.0" header, which camera tools write, is not YAML.
    text = read_text(path).replace("%YAML:1.0", "", 1)
    try:
        content = next(yaml.safe_load_all(text), None)  # `topic echo` writes one for each message.
    except (yaml.YAMLError, ValueError) as error:  # The second is for a date that does not exist.
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected YAML keys and values, found none")
    return content


def read_json(path: Path, **options: Any) -> Any:
    try:
        return json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON: {error.msg}") from error


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """A folder's visible files with one of `suffixes` in any case, `frame2` before `frame10`."""
    if not folder.is_dir():
        return []
    names = [
        name
        for name in os.listdir(folder)
        if os.path.splitext(name)[1].lower() in suffixes and not name.startswith(".")
    ]
    names.sort(key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))
    return [folder / name for name in names]


def list_folders(folder: Path) -> list[Path]:
    """A folder's visible folders, by name."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """`list_files` by stem, which is what ties an image to its labels and results."""
    files: dict[str, Path] = {}
    for path in list_files(folder, suffixes):
        if (other := files.setdefault(path.stem, path)) != path:
            raise InputError(f"{folder}: {other.name} and {path.name} share a name; rename one")
    return files


def first_with_files(folders: Iterable[Path], suffixes: Collection[str]) -> dict[str, Path]:
    """`files_by_stem` of the first folder that has any."""
    return next(filter(None, (files_by_stem(folder, suffixes) for folder in folders)), {})


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def require_new(path: Path, option: str = "--out", *, beside: str = "") -> None:
    """Refuse an output path that holds anything."""
    if path.exists() and (not path.is_dir() or set(os.listdir(path)) - {beside}):
        raise InputError(f"{path}: already exists; choose another {option} or remove it")


@contextmanager
def unfinished_folder(folder: Path) -> Iterator[None]:
    """Take a new or empty folder, which says that it is unfinished until the block succeeds."""
    require_new(folder)
    was_there = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / UNFINISHED
    try:
        with marker.open("x") as file:  # Only one of two runs that start together gets it.
            file.write("The run that writes this folder is still going, or was stopped early.\n")
    except FileExistsError as error:
        raise InputError(f"{folder}: another run is writing there; choose another --out") from error
    try:
        yield
        marker.unlink()
    finally:
        if {*folder.iterdir()} <= {marker}:
            marker.unlink(missing_ok=True)
            if not was_there:
                folder.rmdir()


def claim_folder(folder: Path, job: str, *, beside: str = "") -> bool:
    """Take `folder` for a job that resumes. True if the same job had already begun there.

    It must hold nothing else but an entry called `beside`.
    """
    record = folder / JOB
    if record.is_file():
        if read_text(record) != job:
            raise InputError(
                f"{folder}: holds another job (see {record.name}); choose another --out"
            )
        return True
    require_new(folder, beside=beside)
    write_file(record, job)
    return False
