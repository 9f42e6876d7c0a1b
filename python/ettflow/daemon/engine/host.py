"""What the core's pipeline asks of the daemon: the files beside the configuration, and the hooks in them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ettflow import _core
from ettflow.daemon.engine import lookups
from ettflow.daemon.engine.watch import Watch
from ettflow.errors import Error, OptionError


class Host:
    def __init__(self, folder: Path, state_dir: Path | None = None) -> None:
        self.watch = Watch(state_dir)
        self.admit = self.watch.admit
        self._folder = folder

    def build(self, spec: Mapping[str, Any], earlier: bytes | None = None) -> _core.Pipeline:
        """What a spec describes, with whatever state in a checkpoint still fits it."""
        written_out = {
            group: {name: self._with_tables(f"{group}.{name}", section) for name, section in sections.items()}
            for group, sections in spec.items()
        }
        return _core.Pipeline(json.dumps(written_out), self, earlier)

    def read(self, file: str) -> bytes:
        try:
            return (self._folder / file).read_bytes()
        except OSError as error:
            raise OptionError(f"{self._folder / file} cannot be read: {error.strerror}") from None

    def hook(self, reference: str) -> object:
        from ettflow.daemon.engine import hooks  # the only part of the daemon that needs pyarrow

        return hooks.load(reference, self._folder, self.watch)

    def _with_tables(self, place: str, section: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(steps := section.get("preprocess"), list):
            return section
        try:
            return section | {"preprocess": [lookups.written_out(step, self._folder) for step in steps]}
        except Error as error:
            raise OptionError(f"{place}: {error}") from None
