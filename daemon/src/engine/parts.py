"""What an engine is built from: the files beside the configuration, and the state of the engine before it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ettflow.daemon.engine import hooks
from ettflow.errors import OptionError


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
