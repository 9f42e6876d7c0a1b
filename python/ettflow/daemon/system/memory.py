"""Keeps the process small, as a gateway needs."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare() -> None:
    """Call it once, before the first thread starts."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        # glibc would raise this threshold as large blocks are freed, and then keep a checkpoint's buffers.
        mallopt(_M_MMAP_THRESHOLD, 2**19)
        # Or each turn would give back the pages that the next one needs.
        mallopt(_M_TRIM_THRESHOLD, 2**20)
    gc.freeze()  # or each full collection would spend 30 ms on the modules


def release() -> None:
    """Gives what has been freed back to the system."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
