"""Classifiers, which give each row of a table its symbol."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow import tables
from ettflow.cells import chunked, is_text, plain, quoted, refuse
from ettflow.checks import finite, whole_number
from ettflow.errors import DataError, OptionError
from ettflow.text import as_text, join_text
from ettflow.values import to_array

MAX_BINS = 100_000

Symbol: TypeAlias = str | Mapping[str, Any] | Sequence[Any] | Callable[[pa.Table], Any]
"""A column's name, a classifier or its configuration, a list of those to join, or any callable."""

_Made = TypeVar("_Made")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


class Classifier(ABC):
    """Turns a table into a column of symbols, as text. A null stands for a row that has none."""

    reads: tuple[str, ...] = ()
    """The columns that it is known to need."""
    ids: tuple[str, ...] = ()
    """Those of `reads` that it takes as text."""
    function: Callable[[pa.Table], Any] | None = None
    """The user's callable, if it holds one."""

    def __call__(self, data: tables.Data) -> pa.ChunkedArray:
        if not isinstance(data, pa.Table):
            data = tables.to_table(data, tables.Columns(text=self.ids, other=self.reads, all=True))
        return self.classify(data)

    @abstractmethod
    def classify(self, table: pa.Table) -> pa.ChunkedArray: ...

    @abstractmethod
    def config(self) -> Any:
        """JSON data that `resolve` takes back, or None if it holds a user's callable."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Classifier):
            return NotImplemented
        return (self.config(), self.function) == (other.config(), other.function)

    def __hash__(self) -> int:
        return hash(self.reads)


class Value(Classifier):
    """The value of one column."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.reads = self.ids = (column,)

    def classify(self, table: pa.Table) -> pa.ChunkedArray:
        return as_text(tables.column(table, self.column), self.column)

    def config(self) -> str:
        return self.column

    def __repr__(self) -> str:
        return repr(self.column)


class Bins(Classifier):
    """The bin that a number falls in. A bin includes its lower edge, and the end bins take all beyond them.

    Give `count` bins of equal width between `min` and `max`, or the `edges` between the bins. Their
    `names` are "1", "2" and so on, unless given. Numbers may come as text.

    >>> Bins("sales", count=10, min=0, max=50)({"sales": [-3, 5, 49, 80]}).to_pylist()
    ['1', '2', '10', '10']
    >>> fever = Bins("celsius", edges=[36, 38], names=["low", "normal", "high"])
    >>> fever({"celsius": ["35.2", "38", None]}).to_pylist()
    ['low', 'high', None]

    A reading that hovers at an edge flips between two symbols, so put the edges where readings are rare.
    """

    def __init__(
        self,
        column: str,
        *,
        count: int | None = None,
        min: float | None = None,
        max: float | None = None,
        edges: Sequence[float] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.column = column_name(column, "column")
        self.reads = (column,)
        self._options: dict[str, Any]
        if names is not None:
            names = as_text(to_array(_listed(names, "names")), "names").to_pylist()
        if edges is None and min is not None and max is not None and (count is not None or names):
            count = len(names or ()) if count is None else count
            min, max = finite(min, "min"), finite(max, "max")
            self.edges = _equal_edges(count, min, max)
            self._options = {"count": int(count), "min": min, "max": max}
        elif edges is not None and count is None and min is None and max is None:
            self.edges = _rising(edges)
            self._options = {"edges": list(self.edges)}
            if names and len(names) == len(edges) - 1:  # the outer edges are given too, as to pandas.cut
                self.edges = self.edges[1:-1]
        else:
            raise OptionError("Bins needs either count, min and max, or edges")
        bins = len(self.edges) + 1
        if names is not None:
            if len(names) != bins or None in names:
                raise OptionError(f"there are {bins} bins, so names must hold {bins} names, not {names}")
            self._options["names"] = names
        self.names = tuple(names or map(str, range(1, bins + 1)))
        self._edges = np.array(self.edges, np.float64)
        self._symbols = pa.array(self.names, pa.string()).dictionary_encode()  # bins may share a name

    def classify(self, table: pa.Table) -> pa.ChunkedArray:
        values = _numbers(tables.column(table, self.column), self.column)
        bins = pa.array(self._edges.searchsorted(values, "right"), mask=np.isnan(values))
        return chunked(self._symbols.take(bins))

    def config(self) -> dict[str, Any]:
        return {"type": "bins", "column": self.column, **self._options}

    def __repr__(self) -> str:
        return f"Bins({self.column!r}, {', '.join(f'{k}={v!r}' for k, v in self._options.items())})"


class Joined(Classifier):
    """Several columns or classifiers as one symbol, which is null if any part is. A list stands for this.

    >>> symbol = Joined(["state", Bins("celsius", edges=[80], names=["cool", "hot"])])
    >>> symbol({"state": ["run", "stop"], "celsius": [91, 40]}).to_pylist()
    ['run|hot', 'stop|cool']
    """

    def __init__(self, parts: Sequence[Symbol], separator: str = "|") -> None:
        self.parts = tuple(map(resolve, _listed(parts, "parts")))
        self.separator = separator
        if not self.parts:
            raise OptionError("a list of columns to join must not be empty")
        if not isinstance(separator, str) or not separator or separator.startswith("\\"):
            raise OptionError(
                f"separator must be text that does not begin with a backslash, not {separator!r}"
            )
        functions = [part.function for part in self.parts if part.function is not None]
        if len(functions) > 1:
            raise OptionError("only one part of a symbol may be a Python callable: let one give the whole")
        self.function = next(iter(functions), None)
        self.reads = tuple(dict.fromkeys(name for part in self.parts for name in part.reads))
        self.ids = tuple(dict.fromkeys(name for part in self.parts for name in part.ids))

    def classify(self, table: pa.Table) -> pa.ChunkedArray:
        parts = {str(index): part.classify(table) for index, part in enumerate(self.parts)}
        return join_text(pa.table(parts), list(parts), self.separator)

    def config(self) -> Any:
        if self.function is not None:
            return None
        parts = [part.config() for part in self.parts]
        return (
            parts
            if self.separator == "|"
            else {"type": "joined", "parts": parts, "separator": self.separator}
        )

    def __repr__(self) -> str:
        return f"Joined({list(self.parts)!r}, separator={self.separator!r})"


class Function(Classifier):
    """A user's callable, from a pyarrow table to anything that holds one value for each of its rows."""

    function: Callable[[pa.Table], Any]

    def __init__(self, function: Callable[[pa.Table], Any]) -> None:
        self.function = function

    def classify(self, table: pa.Table) -> pa.ChunkedArray:
        if not len(table):
            return chunked(pa.array([], pa.string()))
        try:
            symbols = self.function(table)
        except Exception as error:
            error.add_note(f"Raised by the classifier {self!r}, given a pyarrow table of {len(table)} rows.")
            raise
        is_table = isinstance(symbols, Mapping) or len(getattr(symbols, "shape", ())) > 1
        if is_table or isinstance(symbols, str | bytes | pa.Scalar) or not hasattr(symbols, "__iter__"):
            raise DataError(f"the classifier {self!r} must give a column, not a {type(symbols).__name__}")
        symbols = to_array(symbols)
        if len(symbols) != len(table):
            raise DataError(f"the classifier {self!r} gave {len(symbols)} symbols for {len(table)} rows")
        return as_text(symbols, "symbol")

    def config(self) -> None:
        return None

    def __repr__(self) -> str:
        return name_of(self.function)


def resolve(symbol: Symbol) -> Classifier:
    """The classifier that `symbol` stands for.

    >>> resolve({"type": "bins", "column": "celsius", "edges": [80]})
    Bins('celsius', edges=[80.0])
    """
    if isinstance(symbol, Classifier):
        return symbol
    if isinstance(symbol, str):
        return Value(symbol)
    if isinstance(symbol, list | tuple):
        return Joined(symbol)
    if isinstance(symbol, Mapping):
        kinds: dict[str, Callable[..., Classifier]] = {"bins": Bins, "joined": Joined}
        return configured(symbol, kinds, "classifier")
    if callable(symbol):
        return Function(symbol)
    raise OptionError(
        f"symbol must be a column's name, a list of them, Bins or a callable, not {quoted(symbol)}"
    )


def configured(config: Mapping[str, Any], kinds: Mapping[str, Callable[..., _Made]], what: str) -> _Made:
    """Makes the one of `kinds` that `config` names as its "type", with the other entries as its options."""
    options = dict(config)
    kind = options.pop("type", None)
    if not isinstance(kind, str) or kind not in kinds:
        raise OptionError(f"a {what}'s type must be one of {tables.listed(kinds)}, not {quoted(kind)}")
    signature = inspect.signature(kinds[kind])
    try:
        signature.bind_partial(**options)  # a misspelt option is named before the one that it leaves missing
        signature.bind(**options)
    except TypeError as error:
        known = ", ".join(signature.parameters)
        raise OptionError(f"the {what} {kind!r}: {error}; its options are {known}") from None
    return kinds[kind](**options)


def column_name(value: object, option: str) -> str:
    if not isinstance(value, str):
        raise OptionError(f"{option} must be a column's name, not {quoted(value)}")
    return value


def name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def _listed(values: Any, option: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise OptionError(f"{option} must be a list, not {quoted(values)}")
    return list(values)


def _equal_edges(count: object, low: float, high: float) -> tuple[float, ...]:
    bins = whole_number(count, "count", 1, MAX_BINS)
    if low >= high:
        raise OptionError(f"min must be below max, but they are {low} and {high}")
    # In decimal arithmetic, so that a reading of 0.3 is on the edge 0.3 and not just below it.
    start, end = Fraction(str(low)), Fraction(str(high))
    return tuple(float(start + (end - start) * index / bins) for index in range(1, bins))


def _rising(edges: Sequence[float]) -> tuple[float, ...]:
    values = tuple(finite(edge, "each edge") for edge in _listed(edges, "edges"))
    if not 1 <= len(values) < MAX_BINS or any(a >= b for a, b in pairwise(values)):
        raise OptionError(f"edges must be 1 to {MAX_BINS - 1:,} rising numbers, not {quoted(edges)}")
    return values


def _numbers(column: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
    """A column as floats, with NaN for its nulls."""
    column = plain(column)
    try:
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        if not is_text(column.type):
            refuse(column.is_valid(), column, name, f"is a {column.type}, not a number")
    text = pc.utf8_trim_whitespace(column)
    text = pc.if_else(pc.equal(text, ""), None, text)
    refuse(pc.invert(pc.match_substring_regex(text, _NUMBER)), column, name, "is not a number")
    return np.asarray(text.cast(pa.float64()))
