"""What `mine` found."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ettflow import _core
from ettflow.data.times import TIMESTAMP
from ettflow.engines.detector import Detector
from ettflow.engines.rule_result import TIME_COLUMN
from ettflow.engines.rules import Rules
from ettflow.shaping.classifiers import Symbol
from ettflow.shaping.steps import Names
from ettflow.support.atomic import PathLike, write_atomically
from ettflow.support.wording import printable
from ettflow.tables import Data

_ALERTS = pa.schema({"key": pa.string(), "time": TIMESTAMP, "label": pa.string(), "pattern": pa.string()})


class Found:
    """The patterns that lead to each label. Print it to read them. It is false if there are none.

    Attributes:
        text: The patterns as rules, for `Rules`, `ettflow query` and the daemon. It may be edited.
        notes: What else a reader should know, such as which labels have no pattern.
    """

    def __init__(self, core: _core.Found, reading: Mapping[str, Any], notes: Sequence[str]) -> None:
        self.text, self.notes = core.text, (*core.notes, *notes)
        self._patterns, self._fields, self._reading = core.patterns(), core.fields, dict(reading)
        if isinstance(steps := reading["preprocess"], list):
            learned = zip(steps, json.loads(core.steps), strict=True)
            self._reading["preprocess"] = [new if "known" in new else old for old, new in learned]

    def patterns(self) -> pa.Table:
        """`label`, `pattern`, `support`, `precision`, `recall`, `lead` in seconds, and more.

        The figures come from keys that the search did not see. docs/mining.md says what each means.
        """
        return self._patterns

    def detect(
        self, data: Data, key: Names | None = None, symbol: Symbol | None = None, time: Names | None = None
    ) -> pa.Table:
        """Runs `text` over other events, and lists its alerts: `key`, `time`, `label` and `pattern`.

        The columns and the steps are those of `mine`, unless given. Each call starts afresh.
        """
        given: dict[str, Any] = {"key": key, "symbol": symbol, "time": time}
        reader = Detector(**self._reading | {name: it for name, it in given.items() if it is not None})
        events, rules = reader.detect(data).events, Rules(self.text)
        fields = {field: events[role] for role, field in self._fields.items()}
        shaped = pa.table(fields | {TIME_COLUMN: events["time"]}).drop_null()
        result = rules.process_shaped(dict.fromkeys(rules.inputs, shaped))
        alerts = [_ALERTS.empty_table().append_column("order", pa.array([], pa.int64()))]
        for stream in rules.outputs:
            rows, origins = result[stream], result.origins(stream)
            told = [
                rows[name] if name in rows.column_names else pa.repeat(stream, len(rows))
                for name in ("label", "pattern")
            ]
            columns = [origins["key"], rows[TIME_COLUMN], *told, origins["order"]]
            alerts.append(pa.table(columns, alerts[0].column_names).cast(alerts[0].schema))
        return pa.concat_tables(alerts).sort_by("order").drop_columns("order")

    def save(self, path: PathLike) -> None:
        """Writes `text`, for `Rules.from_file`. The file is replaced whole."""
        write_atomically(path, self.text.encode())

    def __len__(self) -> int:
        return len(self._patterns)

    def __str__(self) -> str:
        lines = [
            row["message"] + ("" if row["active"] else " [under min_precision, so commented out]")
            for row in self._patterns.to_pylist()
        ]
        return "\n".join(map(printable, [*lines, *self.notes]))

    __repr__ = __str__
