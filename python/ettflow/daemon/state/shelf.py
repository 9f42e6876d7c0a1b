"""The models that detectors have had, each in a numbered file."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ettflow.daemon.state.database import Database
from ettflow.support.atomic import write_atomically


class Kept(NamedTuple):
    version: int
    path: Path
    replaced: int | None
    why: str | None


class Shelf:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database
        for path in folder.glob("*.replaced.ett"):
            # Version 1 of the directory kept only the last, which had no number.
            if not self.listed(detector := path.name.removesuffix(".replaced.ett")):
                with suppress(OSError):
                    write_atomically(self._path(detector, 1), path.read_bytes(), private=True)

    def _path(self, detector: str, version: int) -> Path:
        return self._folder / f"{detector}.replaced.{version}.ett"

    def listed(self, detector: str) -> list[Kept]:
        """Oldest first."""
        rows = self._database.read("SELECT version, replaced, why FROM models WHERE detector = ?", detector)
        known = {version: facts for version, *facts in rows}
        numbers = (path.name.split(".")[-2] for path in self._folder.glob(f"{detector}.replaced.*.ett"))
        versions = sorted(map(int, filter(str.isdecimal, numbers)))
        return [
            Kept(version, self._path(detector, version), *known.get(version, (None, None)))
            for version in versions
        ]

    def keep(self, detector: str, why: str, model: bytes, most: int) -> Path:
        kept = self.listed(detector)
        # A crash may have come between keeping it and replacing it.
        if kept and kept[-1].path.read_bytes() == model:
            version = kept.pop().version
        else:
            version = kept[-1].version + 1 if kept else 1
        for path in (self._path(detector, version), self._folder / f"{detector}.replaced.ett"):
            write_atomically(path, model, private=True)
        self._database.write(
            "REPLACE INTO models VALUES (?, ?, ?, ?)", detector, version, time.time_ns(), why
        )
        for old in kept[: max(len(kept) + 1 - most, 0)]:
            old.path.unlink()
            self._database.write(
                "DELETE FROM models WHERE detector = ? AND version = ?", detector, old.version
            )
        return self._path(detector, version)
