"""The allocator setting that our own programs run with. Importing the package changes nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.


def reuse_freed_memory() -> None:
    """By default each freed image goes back to the kernel, and the next is paged in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)  # The most that it takes.
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(_ARENA_MAX, 1)  # Or each thread keeps freed images of its own.
