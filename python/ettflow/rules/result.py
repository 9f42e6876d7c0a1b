"""What one call of `Rules` produced."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from ettflow._core.rules import Output

TIME_COLUMN = "_time"
_ORIGINS = pa.schema({"key": pa.large_string(), "order": pa.int64()})


@dataclass(frozen=True)
class Layout:
    """What the results of one app have in common."""

    streams: Mapping[str, tuple[int, pa.Schema]]
    """The number and the columns of each stream that is reported."""
    queries: tuple[str, ...]


class RuleResult(Mapping[str, pa.Table]):
    """The rows of each stream that a query inserts into: the selected columns, then `_time`.

    A stream that got no rows is an empty table. Inner streams (`#Name`) stay inside their partition.
    """

    def __init__(self, output: Output, layout: Layout) -> None:
        self._output, self._layout = output, layout

    def __getitem__(self, stream: str) -> pa.Table:
        number, schema = self._layout.streams[stream]
        return _table(self._output.columns(number), schema)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.streams)

    def __len__(self) -> int:
        return len(self._layout.streams)

    def __repr__(self) -> str:
        return f"<RuleResult with the rows {self.counts}>"

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows of each stream, which is cheaper to ask for than its table."""
        return {name: self._output.count(number) for name, (number, _) in self._layout.streams.items()}

    def origins(self, stream: str) -> pa.Table:
        """For each row of `stream`, its `key` and its `order`.

        `key` is the partition key of the query that made the row, as text, or null outside a partition.
        `order` numbers the rows of all streams from 0, in the order in which this call made them.
        """
        return _table(self._output.origins(self._layout.streams[stream][0]), _ORIGINS)

    @property
    def skipped(self) -> int:
        """The events left out because they have no time, or no key for a partition."""
        return self._output.skipped

    @property
    def retimed(self) -> int:
        """With `late="retime"`, the events that were handled with the time already reached."""
        return self._output.retimed

    @property
    def dropped(self) -> dict[str, int]:
        """With `overflow="drop"`, the partial matches dropped at the limit, for each query that lost any."""
        counts = zip(self._layout.queries, self._output.dropped, strict=True)
        return {query: count for query, count in counts if count}

    @property
    def turned_away(self) -> int:
        """With `overflow="drop"`, the events left out because their key or group was new, at `max_keys`."""
        return self._output.turned_away


def _table(columns: list[pa.Array] | None, schema: pa.Schema) -> pa.Table:
    return schema.empty_table() if columns is None else pa.Table.from_arrays(columns, schema=schema)
