"""Python's options as the JSON that the core reads and checks, and back."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ettflow import _core
from ettflow.data.arrays import as_names
from ettflow.data.frames import is_frame, to_array
from ettflow.errors import DataError, OptionError
from ettflow.shaping.hooks import Hook, name_of
from ettflow.support.wording import quoted
from ettflow.tables import Columns, to_table


class Configured:
    """Something built in, which a table of its "type" and its options describes in full."""

    kind: ClassVar[str]
    """Its "type" in model files and in the daemon's configuration."""
    _config: dict[str, Any]

    def __init__(self, **options: Any) -> None:
        self._build({"type": self.kind, **options})

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        made = object.__new__(cls)
        made._build(config)
        return made

    def _build(self, config: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def config(self) -> dict[str, Any]:
        """Its type and all its options."""
        return dict(self._config)

    def options(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: value for name, value in self._config.items() if name != "type"}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_config, (self._config,)

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.options().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


class Translator:
    """It puts `{"hook": number}` in the place of each callable, and finds them again for the core."""

    def __init__(self) -> None:
        self._hooks: dict[str, Hook] = {}

    def hook(self, name: str) -> Hook:
        if name not in self._hooks:
            raise OptionError(f"a hook is given as a callable, not by a name such as {quoted(name)}")
        return self._hooks[name]

    def to_json(self, value: object) -> str:
        try:
            return json.dumps(self._plain(value))
        except RecursionError:
            raise OptionError("the options are nested too deeply") from None

    def from_json(self, text: str) -> Any:
        def revived(table: dict[str, Any]) -> Any:
            is_hook = table.keys() == {"hook"} and str(table["hook"]) in self._hooks
            return self._hooks[table["hook"]].function if is_hook else table

        return json.loads(text, object_hook=revived)

    def _plain(self, value: Any) -> Any:
        match value:
            case None | str() | bool():
                return value
            case np.bool_():
                return bool(value)
            case timedelta():
                nanos = value // timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
                return f"{nanos}ns"
            case np.timedelta64():
                return f"{value.astype('m8[ns]').astype(int)}ns"
            case Integral():
                return int(value) if -(2**63) <= int(value) < 2**64 else str(value)
            case float() | np.floating():
                return float(str(value)) if math.isfinite(value) else _name(value)
            case Real():
                return float(value)
            case Configured() if type(value).__call__.__module__.startswith(f"{__package__}."):
                return self._plain(value.config())
            case Mapping():
                return self._table(value)
            case _ if callable(value):
                return self._set_aside(value)
            case pa.Array() | pa.ChunkedArray():
                return self._plain(_listed(value))
            case _ if is_frame(value):
                table = to_table(value)
                return self._table(dict(zip(table.column_names, table.columns, strict=True)))
            case Iterable() if not isinstance(value, bytes):
                return [self._plain(item) for item in value]
        return _name(value)

    def _table(self, table: Mapping[Any, Any]) -> dict[str, Any]:
        plain = {}
        for key, value in table.items():
            name = key if isinstance(key, str) else _name(key) or ""
            if name == "condition" and callable(value) and isinstance(table.get("parameters"), Mapping):
                plain[name] = self._set_aside(value, table["parameters"])
            elif plain.setdefault(name, entry := self._plain(value)) != entry:
                raise OptionError(f"a table has two entries for {quoted(name)}")
        return plain

    def _set_aside(self, function: Any, keywords: Mapping[str, Any] | None = None) -> dict[str, str]:
        self._hooks[number := str(len(self._hooks))] = Hook(function, name_of(function), keywords)
        return {"hook": number}


def to_json(value: object) -> str:
    """For a value in which no callable has a place."""
    return Translator().to_json(value)


def duration_nanos(value: timedelta | str, name: str) -> int:
    """A `timedelta`, or text such as "1h10m" or "1.5 s", as nanoseconds."""
    return _core.duration_nanos(to_json(value), name)


def columns_for(needs: Iterable[tuple[str, bool]]) -> Columns:
    """How to read a file for something that has these needs, and passes the other columns on."""
    needs = list(needs)
    return Columns(
        text=tuple(name for name, is_text in needs if is_text),
        other=tuple(name for name, is_text in needs if not is_text),
        all=True,
    )


def for_steps(columns: Columns, steps: object, time: str | None) -> Columns:
    """With what these steps, as the core spells them, ask of a file's reader."""
    built_in = [step if isinstance(step, dict) else {} for step in steps] if isinstance(steps, list) else []
    if any(step.get("type") in ("pivot", "unpivot") for step in built_in):
        columns = replace(columns, keeps_names=True)
    if any(step.get("type") == "unpivot" and not step["column"] for step in built_in):
        columns = replace(columns, all=True)
    if built_in and (built_in[0].get("type"), built_in[0].get("column")) == ("pattern", "value"):
        # The reader of a raw log takes its times too, to put its lines in order.
        columns = replace(columns, pattern=built_in[0]["pattern"], times=(time,) if time else columns.times)
    return columns


def _listed(column: Any) -> list[Any]:
    is_plain = column.type in (pa.float64(), pa.bool_(), pa.string()) or pa.types.is_integer(column.type)
    if column.type == pa.float32():
        return list(column.to_numpy(zero_copy_only=False))
    return list((column if is_plain else as_names(column, "a value")).to_pylist())


def _name(value: object) -> str | None:
    """Any other value, such as a date, as it would be spelled in a column."""
    try:
        name: str | None = as_names(to_array([value]), "")[0].as_py()
    except DataError:
        raise OptionError(f"{quoted(value)} is not a single value") from None
    return name
