"""The exceptions that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names it and the cause."""


class BlindCameraError(InputError):
    """The picture shows nothing, or is not upright. No result could be trusted."""


class CalibrationError(InputError):
    """A calibration was read, but cannot be this camera's. 2D boxes need none, and go on."""


class EngineError(RuntimeError):
    """The back end cannot build or run the network."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file or topic in front of an `InputError` that only knows the cause."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Around a message's decoder, which is generated code and fails in many ways."""
    try:
        yield
    except Exception as error:
        raise InputError(f"a damaged {kind} message") from error


def describe(error: BaseException) -> str:
    """One line: ours as it is, and any other with its type."""
    if isinstance(error, InputError | EngineError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"


def entry_fault(error: Exception) -> str:
    """What is wrong with an entry of a user's file, from the error that reading it raised."""
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a one-line message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]
