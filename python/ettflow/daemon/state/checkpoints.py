"""The checkpoint's files."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ettflow._core import Checkpoint
from ettflow.errors import ModelFileError
from ettflow.support.atomic import replacing, write_atomically


class Checkpoints:
    """Beside each lies a copy of what the ledger says of it, for when the ledger is damaged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: tuple[int, Checkpoint] | None = None

    def read(self, number: int) -> bytes:
        try:
            return (self._folder / f"checkpoint.{number}.ett").read_bytes()
        except OSError as error:
            raise ModelFileError(f"{error.filename}: {error.strerror}") from None

    def write(self, number: int, checkpoint: Checkpoint, facts: dict[str, Any]) -> None:
        if self._written != (number, checkpoint):  # on a full disk, a second try has no room for another
            with replacing(self._folder / f"checkpoint.{number}.ett", private=True) as scratch:
                checkpoint.write(scratch)
            self._written = number, checkpoint
        write_atomically(self._folder / f"checkpoint.{number}.json", json.dumps(facts).encode(), private=True)

    def facts(self) -> dict[str, Any] | None:
        """Those of the latest that has any."""
        for _, path in sorted(self._numbered("checkpoint.*.json"), reverse=True):
            with suppress(ValueError):
                return dict(json.loads(path.read_bytes()))
        return None

    def keep_only(self, number: int) -> None:
        self._written = None
        with suppress(OSError):
            for other, path in self._numbered("checkpoint.*"):
                if other != number:
                    path.unlink()

    def drop_unfinished(self, current: int) -> None:
        """What a crash left half written, or never made current, may take the room that the next needs."""
        unfinished = self._numbered(".*.checkpoint.*")
        if (self._folder / f"checkpoint.{current}.ett").exists():
            unfinished += self._numbered(f"checkpoint.{current + 1}.*")
        with suppress(OSError):
            for _, path in unfinished:
                path.unlink()

    def _numbered(self, pattern: str) -> list[tuple[int, Path]]:
        paths = (path for path in self._folder.glob(pattern) if path.suffix in (".ett", ".json"))
        return [(int(number), path) for path in paths if (number := path.name.split(".")[-2]).isdecimal()]
