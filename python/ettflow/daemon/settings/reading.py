"""Reads a table of the configuration into a dataclass, whose fields are its keys.

pydantic would do this too, for a seventh of all the memory that the daemon may take.
"""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

from ettflow.daemon.settings.values import require


class SettingError(ValueError):
    def __init__(self, keys: tuple[str, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(keys)}: {problem}")
        self.keys, self.problem = keys, problem


@contextmanager
def under(key: str) -> Iterator[None]:
    """A fault in the block is told with this key before it."""
    try:
        yield
    except SettingError as error:
        raise SettingError((key, *error.keys), error.problem) from None
    except ValueError as error:
        raise SettingError((key,), str(error)) from None


def table(given: Any) -> dict[str, Any]:
    require(isinstance(given, dict), "it must be a table")
    return dict(given)


@dataclass(kw_only=True)
class Section:
    """A field's type is one of `values`, or a section. `__post_init__` checks what involves several."""

    @classmethod
    def read(cls, given: object, folder: Path) -> Self:
        """Paths are relative to `folder`."""
        known, values = {field.name: field for field in fields(cls) if field.init}, {}
        for key, value in table(given).items():
            if key not in known:
                require(f"{key}_file" not in known, f"{key} is a secret: give {key}_file or {key}_env")
                near = difflib.get_close_matches(key, known, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}. {hint}")
            with under(key):
                value = _reader(known[key].type, folder)(value)
            values[key] = folder / value if isinstance(value, Path) else value
        for key, field in known.items():
            with under(key):
                require(
                    key in values or (field.default, field.default_factory) != (MISSING, MISSING),
                    "it is required",
                )
        return cls(**values)


def _reader(kind: Any, folder: Path) -> Callable[[Any], Any]:
    if get_origin(kind) is Annotated:
        reader: Callable[[Any], Any] = get_args(kind)[1]
        return reader
    if get_origin(kind) is dict:
        return lambda given: _named(given, _reader(get_args(kind)[1], folder))
    if get_args(kind):  # it may be None, which TOML cannot say
        return _reader(get_args(kind)[0], folder)
    return lambda given: kind.read(given, folder)


def _named(given: object, read: Callable[[Any], Any]) -> dict[str, Any]:
    sections = table(given)
    for name, section in sections.items():
        with under(name):
            require(
                re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), "a name has up to 64 letters, digits, _ and -"
            )
            sections[name] = read(section)
    return sections
