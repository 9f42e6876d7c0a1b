"""Opens what a detector or a set of rules has saved."""

from pathlib import Path
from typing import Any

from ettflow import _core
from ettflow.engines.detector import Detector
from ettflow.engines.rules import Rules
from ettflow.errors import ModelFileError
from ettflow.support.atomic import PathLike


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
        match _core.kind_of(file):
            case "detector":
                return Detector.from_bytes(file, **overrides)
            case "rules":
                return Rules.from_bytes(file, **overrides)
            case kind:
                raise ModelFileError(f"it holds saved {kind!r}, not a detector or rules")
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from error
