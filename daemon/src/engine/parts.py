"""What an engine is built from: the files beside the configuration, and the state of the engine before it."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ettflow.daemon.engine import hooks
from ettflow.errors import ModelFileError, OptionError
from ettflow.storage import Saved


@dataclass
class Parts:
    folder: Path
    watch: hooks.Watch = field(default_factory=hooks.Watch)

    def read(self, file: str) -> bytes:
        try:
            return (self.folder / file).read_bytes()
        except OSError as error:
            raise OptionError(f"{self.folder / file} cannot be read: {error.strerror}") from None

    def hook(self, reference: str, text: Collection[str]) -> hooks.Hook:
        return hooks.load(reference, self.folder, text, self.watch)


@dataclass
class Shelf:
    """One part's place in a checkpoint: JSON data and bytes, by name. An empty one means a fresh start."""

    values: dict[str, Any] = field(default_factory=dict)
    # Whether to rebuild things as they were, whatever their files hold by now.
    exact: bool = False
    prefix: str = ""

    def __truediv__(self, name: str) -> "Shelf":
        return Shelf(self.values, self.exact, f"{self.prefix}{name}/")

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(self.prefix + name, default)

    def put(self, **values: Any) -> None:
        self.values.update({self.prefix + name: value for name, value in values.items()})

    def to_sections(self) -> dict[str, bytes]:
        """The bytes as they are, since copies would be the daemon's peak of memory, and a sealed header."""
        sections = {name: value for name, value in self.values.items() if isinstance(value, bytes)}
        data = {name: value for name, value in self.values.items() if name not in sections}
        return {"": Saved("checkpoint", {"data": data, "sums": _sums(sections)}).to_bytes(), **sections}

    @classmethod
    def from_sections(cls, sections: dict[str, bytes]) -> Self:
        header = Saved.from_bytes(sections.pop("", b""))
        if header.kind != "checkpoint" or header.options.get("sums") != _sums(sections):
            raise ModelFileError("it is corrupted: a section is missing or has changed")
        return cls({**header.options["data"], **sections})


def _sums(sections: dict[str, bytes]) -> dict[str, int]:
    return {name: zlib.crc32(section) for name, section in sections.items()}
