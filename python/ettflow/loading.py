"""Opens what a detector or a set of rules has saved."""

from pathlib import Path
from typing import Any

from ettflow.detector import Detector
from ettflow.errors import ModelFileError
from ettflow.rules import Rules
from ettflow.storage import PathLike, Saved


def load(path: PathLike, **overrides: Any) -> Any:
    """The `Detector` or `Rules` that was saved at `path`, with any of its options overridden.

    A file holds data only. Pass a detector's Python callables again: `load(path, symbol=classify)`.
    """
    return _opened(Path(path).read_bytes(), str(path), overrides)


def loads(file: bytes, **overrides: Any) -> Any:
    """As `load`, from what `to_bytes` gave."""
    return _opened(bytes(file), "these bytes", overrides)


def _opened(file: bytes, name: str, overrides: dict[str, Any]) -> Any:
    try:
        saved = Saved.from_bytes(file)
        if saved.kind == "detector":
            return Detector.from_saved(saved, **overrides)
        if saved.kind == "rules":
            return Rules.from_saved(saved, **overrides)
        raise ModelFileError(f"it holds saved {saved.kind!r}, not a detector or rules")
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from error
