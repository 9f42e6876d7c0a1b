"""Model files: a JSON header and named binary sections, sealed and written atomically."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ettflow._core import store
from ettflow.errors import ModelFileError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Saved:
    """What a file holds. `kind` says whose it is: "detector", "rules", and so on."""

    kind: str
    options: Mapping[str, Any]
    sections: Mapping[str, bytes] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        header = json.dumps({"kind": self.kind, "options": self.options}).encode()
        return store.seal([("", header), *self.sections.items()])

    @classmethod
    def from_bytes(cls, file: bytes) -> Self:
        sections = dict(store.unseal(file))
        try:
            header = json.loads(sections.pop(""))
            return cls(str(header["kind"]), dict(header["options"]), sections)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ModelFileError("it is corrupted: its header does not decode") from error

    def section(self, name: str) -> bytes:
        if name not in self.sections:
            raise ModelFileError(f"it is corrupted: it has no section {name!r}")
        return self.sections[name]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a scratch path to write, which then replaces `path` whole or, after an error, not at all."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a device or a pipe is written to, never replaced
        yield Path(path)
        return
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        scratch.touch()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        _flush(scratch, os.O_RDWR)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
    if os.name == "posix":  # the rename is durable only once its directory is
        _flush(target.parent, os.O_RDONLY)


def write_atomically(path: PathLike, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
