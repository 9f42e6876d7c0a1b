"""Classifiers, which give each row of a table its symbol."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import chunked, to_batch
from ettflow.shaping.specs import Configured, Translator, columns_for

Symbol: TypeAlias = str | Mapping[str, Any] | Sequence[Any] | Callable[[pa.Table], Any]
"""A column's name, a classifier or its configuration, a list of those to join, or any callable."""


class Classifier(Configured):
    """Turns a table into a column of symbols, as text. A null stands for a row that has none."""

    def _build(self, config: Mapping[str, Any]) -> None:
        translator = Translator()
        self._core = _core.Classifier(translator.to_json(config), translator)
        self._config = translator.from_json(self._core.spec)

    def __call__(self, data: tables.Data) -> pa.ChunkedArray:
        return chunked(self._core.classify(to_batch(tables.to_table(data, columns_for(self._core.needs())))))

    def __eq__(self, other: object) -> bool:
        return self._config == other._config if isinstance(other, Classifier) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self._core.needs()))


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

    kind = "bins"

    def __init__(self, column: str, **options: Any) -> None:
        super().__init__(column=column, **options)


class TimeOfDay(Classifier):
    """The part of the day that an event falls in, by the clocks of a zone.

    `starts` says when each part begins: by default "day" at 06:00 and "night" at 22:00. In a detector it
    reads the events' times, and elsewhere the column `time`.

    >>> TimeOfDay("Europe/Berlin", time="t")({"t": ["2026-01-15T04:59Z", "2026-01-15T05:00Z"]}).to_pylist()
    ['night', 'day']
    """

    kind = "time_of_day"

    def __init__(self, timezone: str, **options: Any) -> None:
        super().__init__(timezone=timezone, **options)


class Joined(Classifier):
    """Several columns or classifiers as one symbol, which is null if any part is. A list stands for this.

    >>> symbol = Joined(["state", Bins("celsius", edges=[80], names=["cool", "hot"])])
    >>> symbol({"state": ["run", "stop"], "celsius": [91, 40]}).to_pylist()
    ['run|hot', 'stop|cool']
    """

    kind = "joined"

    def __init__(self, parts: Sequence[Symbol], separator: str = "|") -> None:
        super().__init__(parts=parts, separator=separator)

    def __repr__(self) -> str:
        parts = self._config["parts"]
        kinds = {each.kind: each for each in (Bins, TimeOfDay)}
        shown = [
            kinds[p["type"]].from_config(p) if isinstance(p, dict) and p["type"] in kinds else p
            for p in parts
        ]
        return f"Joined({shown!r}, separator={self._config['separator']!r})"
