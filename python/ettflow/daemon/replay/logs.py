"""A log's rows as the events of a stream. Each arrives at its own time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from time import time_ns
from typing import Any

import pyarrow as pa

from ettflow._core import Pipeline
from ettflow.daemon.replay.player import Arrival
from ettflow.daemon.replay.summary import Summary
from ettflow.daemon.state import journal
from ettflow.data.columns import Columns
from ettflow.data.files.log import Log
from ettflow.data.files.ordering import nanos_of
from ettflow.data.files.writers import json_objects
from ettflow.data.times import TimeReader
from ettflow.shaping.specs import columns_for

_WRITTEN_TIME = " time "
_ANY_LINE = "(?P<line>.+)"
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class LoggedStream:
    name: str
    options: Mapping[str, Any]
    """Its section of the configuration."""
    log: Log
    time: str | None
    reader: TimeReader
    detectors: Sequence[Mapping[str, Any]]
    """The sections of those that read this stream alone."""

    def section(self) -> dict[str, Any]:
        """Its section for events that the log has decoded, and put in order."""
        section = {**self.options, "format": "json", "pattern": None, "explode": None, "rebirth": False}
        ids, time = self.options["id"], self.options["time"]
        if section["clock"] == "live" and time:
            # A retry has the same time too.
            section |= {"time": None, "id": ids and [*ids, time]}
        return {key: value for key, value in section.items() if value is not None}

    @property
    def misreads_messages(self) -> bool:
        """Whether `section` would lose something of what comes on its topics."""
        section = self.section()
        return bool(self.options["topics"]) and any(
            section.get(key) != value for key, value in self.options.items()
        )

    def arrivals(
        self, pipeline: Pipeline, summary: Summary, progress: Callable[[float], object]
    ) -> Iterator[Arrival]:
        stream, now = self.name.encode(), time_ns()
        for part in self.log.slices(self._columns(pipeline), progress, partial=True):
            summary.rows += len(table := part.table)
            if self.time:
                table, times = self._timed(table, self.time, summary)
            else:
                times = list(range(now, now := now + len(table)))
            for at in range(0, len(table), _ROWS_AT_ONCE):
                events = json_objects(table.slice(at, _ROWS_AT_ONCE))
                for arrival, event in zip(times[at : at + _ROWS_AT_ONCE], events, strict=False):
                    yield Arrival(arrival, [journal.pack(stream, b"", event.encode())])

    def _columns(self, pipeline: Pipeline) -> Columns:
        needs, has_hook = pipeline.needs(self.name)
        fields = self.options["fields"]
        names = [(fields.get(name, name), True) for name in (*self.options["id"], *self.options["text"])]
        # A field that anything reads as a name stays as it is written.
        kinds = dict(sorted([*needs, *names], key=lambda need: need[1]))
        is_raw = self.options["format"] == "text"
        return replace(
            columns_for((name, is_text) for name, is_text in kinds.items() if name != self.time),
            times=(self.time,) if self.time else (),
            required=() if has_hook else tuple(name for name in self._vital() if name in kinds),
            written_time=_WRITTEN_TIME,
            reader=self.reader,
            all=has_hook or is_raw,
            pattern=(self.options["pattern"] or _ANY_LINE) if is_raw else None,
        )

    def _vital(self) -> list[str]:
        """The columns without which no row is of use: keys, and a symbol that all its detectors read."""
        keys = [each.get("key") or [] for each in self.detectors]
        names = [name for key in keys for name in ([key] if isinstance(key, str) else key)]
        symbols = [each.get("symbol") for each in self.detectors]
        names += [each for each in symbols if isinstance(each, str) and symbols.count(each) == len(symbols)]
        return [self.options["fields"].get(name, name) for name in dict.fromkeys(names)]

    def _timed(self, table: pa.Table, name: str, summary: Summary) -> tuple[pa.Table, list[int]]:
        if timeless := table[name].null_count:
            summary.reject("bad_time", self.name, f"a row: its {name!r} is empty", timeless)
            table = table.filter(table[name].is_valid())
        times = nanos_of(table, name).tolist()
        return table.drop_columns([name]).rename_columns({_WRITTEN_TIME: name}), times
