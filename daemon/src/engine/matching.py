"""Runs one file of rules over its streams."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from ettflow import slicer
from ettflow.daemon import config
from ettflow.daemon.engine.consumer import Consumer, Slices
from ettflow.daemon.engine.outputs import (
    PAYLOAD,
    TIME,
    TOPIC,
    Figure,
    Moment,
    Outputs,
    nanos,
    plain_rows,
)
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.daemon.engine.streams import Stream
from ettflow.daemon.logs import event_log, log
from ettflow.errors import LimitError, OptionError
from ettflow.rules import RuleResult, Rules
from ettflow.storage import Saved
from ettflow.times import TIMESTAMP

# The output of the alerts that say that matches were lost.
_OVERFLOW = "overflow"
# Those come at most this often, each with the number lost since the last.
_OVERFLOW_EVERY = 60 * config.SECOND
_MIN_BURST = 500_000
_MAX_MESSAGE = 500


class Matching(Consumer):
    def __init__(
        self, name: str, options: config.Rules, streams: Mapping[str, Stream], parts: Parts, shelf: Shelf
    ) -> None:
        self._rules = _built(name, options, parts, shelf)
        if missing := [stream for stream in self._rules.inputs if stream not in streams]:
            raise OptionError(
                f"{options.file} reads {missing[0]!r}, which needs a section [streams.{missing[0]}]"
            )
        own = {name: stream for name, stream in streams.items() if name in self._rules.inputs}
        text = {
            field.name
            for schema in self._rules.inputs.values()
            for field in schema
            if field.type == pa.string()
        }
        super().__init__(name, own, {}, [], text, options.forget_after, parts, shelf)
        for stream, schema in self._rules.inputs.items():
            self._want(stream, schema.names)
        self.streams_produced = [stream for stream in self._rules.streams if stream not in self._rules.inputs]
        self._results: list[RuleResult] = []
        self._unreported: Counter[str] = Counter(shelf.get("unreported", {}))
        self._reported_at: int | None = shelf.get("reported_at")

    @property
    def summary(self) -> dict[str, Any]:
        return {"type": "rules", "streams": list(self.streams)}

    def warnings(self) -> list[str]:
        return [f"rules.{self.name}: {warning}" for warning in self._rules.warnings]

    @property
    def as_input(self) -> slicer.Stream:
        """How a detector waits for a stream of these rules: it is promised their watermark."""
        idle_after = max((stream.options.idle_after for stream in self.streams.values()), default=0)
        return slicer.Stream(idle_after=f"{idle_after}ns", recorded=True)

    def produced(self, stream: str) -> pa.Table | None:
        """The rows that the latest step put in a stream, as events."""
        if not (parts := [result[stream] for result in self._results if result.counts.get(stream)]):
            return None
        rows = pa.concat_tables(parts)
        payloads = pa.array(map(json.dumps, plain_rows(rows)), pa.string())
        return rows.append_column(PAYLOAD, payloads).append_column(TOPIC, pa.repeat("", len(rows)))

    def step(self, arrived: Slices, moment: Moment, outputs: Outputs) -> None:
        self._results = []
        super().step(arrived, moment, outputs)
        if self._unreported and (
            self._reported_at is None or moment.now - self._reported_at >= _OVERFLOW_EVERY
        ):
            for what, count in self._unreported.items():
                self._overflow(f"{count:,} {what}", {"count": count}, outputs)
            self._unreported, self._reported_at = Counter(), moment.now

    def _process(self, slices: Slices, undo: ExitStack) -> RuleResult:
        return self._rules.process({name: rows for name, rows in slices.items() if len(rows)}, TIME)

    def _report(self, result: RuleResult, outputs: Outputs) -> None:
        self._results.append(result)
        counts, found = result.counts, []
        for stream in (stream for stream in self._rules.outputs if counts.get(stream)):
            rows, origins = result[stream], result.origins(stream).to_pydict()
            selected = plain_rows(rows.drop_columns(TIME))
            each = zip(origins["order"], origins["key"], nanos(rows[TIME]), selected, strict=True)
            found += [(order, key, time, stream, data) for order, key, time, data in each]
        for _, key, time, stream, data in sorted(found):
            values = ", ".join(f"{name} = {value}" for name, value in data.items())
            outputs.alert(self.name, "rule", key, time, stream, f"{stream}: {values}"[:_MAX_MESSAGE], data)
        outputs.counts["skipped_events", self.name] += result.skipped + result.turned_away
        for query, count in result.dropped.items():
            outputs.counts["partial_matches_dropped", self.name] += count
            self._unreported[
                f"partial matches of {query}, the oldest, were dropped at max_partial_matches"
            ] += count
        if result.turned_away:
            self._unreported["events of new keys were left out at max_keys"] += result.turned_away

    def _overflow(self, message: str, data: dict[str, Any], outputs: Outputs) -> None:
        event_log.warning("rules %s: %s", self.name, message)
        outputs.alert(self.name, "rule", None, self.slicer.watermark or 0, _OVERFLOW, message, data)

    def _advance(self, watermark: int, outputs: Outputs) -> None:
        try:
            self._report(self._rules.advance_nanos(watermark), outputs)
        except LimitError:  # no later time could ever be reached either
            lost = sum(self._rules.partial_matches.values())
            outputs.counts["partial_matches_dropped", self.name] += lost
            self._overflow(
                "time jumped over too many timers, so the rules start afresh", {"count": lost}, outputs
            )
            self._rules = Rules(self._rules.text, **self._rules.options)
            self._rules.advance_nanos(watermark)

    def _forget(self, before: int) -> int:
        return self._rules.forget(pa.scalar(before, TIMESTAMP))

    def gauges(self) -> dict[Figure, float]:
        matches = sum(self._rules.partial_matches.values())
        return super().gauges() | {
            ("partial_matches", self.name): matches,
            ("live_keys", self.name): self._rules.live_keys,
        }

    def save(self, shelf: Shelf) -> None:
        super().save(shelf)
        shelf.put(rules=self._rules.to_bytes(), unreported=self._unreported, reported_at=self._reported_at)


def _built(name: str, options: config.Rules, parts: Parts, shelf: Shelf) -> Rules:
    earlier = Rules.from_saved(Saved.from_bytes(saved)) if (saved := shelf.get("rules")) else None
    if earlier and shelf.exact:
        return earlier
    limits = options.model_dump(include={"max_partial_matches", "max_keys"})
    burst = max(4 * options.max_partial_matches, _MIN_BURST)
    try:
        rules = Rules.from_file(
            parts.folder / options.file, **limits, max_burst=burst, overflow="drop", late="retime"
        )
    except OSError as error:
        raise OptionError(f"{error.filename} cannot be read: {error.strerror}") from None
    if earlier:
        kept = rules.adopt(earlier)
        if rules.text != earlier.text:
            log.info(
                "rules %s have changed. These queries keep their state: %s", name, ", ".join(kept) or "none"
            )
    return rules
