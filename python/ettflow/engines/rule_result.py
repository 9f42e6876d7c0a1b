"""What one call of `Rules` produced."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from ettflow._core import Output
from ettflow.engines import notebook
from ettflow.support.wording import counted

TIME_COLUMN = "_time"


class RuleResult(Mapping[str, pa.Table]):
    """The rows of each stream that a query inserts into: the selected columns, then `_time`.

    A stream that got no rows is an empty table. Inner streams (`#Name`) stay inside their partition.
    """

    def __init__(self, output: Output) -> None:
        self._output = output

    def __getitem__(self, stream: str) -> pa.Table:
        if not isinstance(stream, str) or (table := self._output.table(stream)) is None:
            raise KeyError(stream)
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"<RuleResult with the rows {self.counts}>"

    def _repr_html_(self) -> str:
        lost = {
            "skipped": self.skipped,
            "dropped": sum(self.dropped.values()),
            "turned away": self.turned_away,
        }
        about = [counted(sum(self.counts.values()), "row"), *(f"{n:,} {how}" for how, n in lost.items() if n)]
        return notebook.view("RuleResult", ", ".join(about), *map(notebook.head, self, self.values()))

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows of each stream, which is cheaper to ask for than its table."""
        return dict(self._output.counts())

    def origins(self, stream: str) -> pa.Table:
        """For each row of `stream`, its `key` and its `order`.

        `key` is the partition key of the query that made the row, as text, or null outside a partition.
        `order` numbers the rows of all streams from 0, in the order in which this call made them.
        """
        if (origins := self._output.origins(stream)) is None:
            raise KeyError(stream)
        return origins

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
        return dict(self._output.dropped())

    @property
    def turned_away(self) -> int:
        """With `overflow="drop"`, the events left out because their key or group was new, at `max_keys`."""
        return self._output.turned_away
