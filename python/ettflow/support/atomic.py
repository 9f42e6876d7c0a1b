"""Files that are replaced whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
PRIVATE = 0o600


@contextmanager
def replacing(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """Gives a scratch path to write, which then replaces `path` whole or, after an error, not at all."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a device or a pipe is written to, never replaced
        yield Path(path)
        return
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        scratch.touch(PRIVATE if private else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if target.exists() and not private:
            shutil.copymode(target, scratch)
        yield scratch
        _flush(scratch, os.O_RDWR)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
    flush_folder(target.parent)


def write_atomically(path: PathLike, content: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as scratch:
        scratch.write_bytes(content)


def flush(descriptor: int) -> None:
    """Returns once what was written to a file would outlast a power cut."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # some file systems cannot ask the drive to empty its cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(descriptor)


def flush_folder(folder: Path) -> None:
    """A file's new name is durable only once its directory is."""
    if os.name == "posix":
        _flush(folder, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)
