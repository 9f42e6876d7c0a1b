"""Keeps the process small, as a gateway needs."""

import ctypes
import gc
import sys

import pyarrow as pa

_M_MMAP_THRESHOLD = -3


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError


def prepare() -> None:
    """Call it once, before the first table is made."""
    # pyarrow imports pandas (45 MB) at its first conversion, if it can. A hook may still ask for it.
    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.scalar(0)
    finally:
        del sys.meta_path[0]
    # One allocator for Arrow, Rust and SQLite, so that each can use what another has freed.
    pa.set_memory_pool(pa.system_memory_pool())
    # glibc would raise this threshold as large blocks are freed, and then keep a checkpoint's buffers.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**19)
    gc.freeze()  # or each full collection would spend 30 ms on the modules


def release() -> None:
    """Gives what has been freed back to the system."""
    pa.default_memory_pool().release_unused()
