"""Keeps the process small, as a gateway needs."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def prepare() -> None:
    """Call it once, before the first thread starts."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        # glibc would raise this threshold as large blocks are freed, and then keep a checkpoint's buffers.
        mallopt(_M_MMAP_THRESHOLD, 2**18)
        mallopt(_M_ARENA_MAX, 2)
    gc.freeze()  # or each full collection would spend 30 ms on the modules


def release() -> None:
    """Gives what has been freed back to the system."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
