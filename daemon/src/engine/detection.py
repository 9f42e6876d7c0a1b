"""Runs one detector over its streams."""

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ettflow import classifiers
from ettflow._core import edge
from ettflow.cells import plain
from ettflow.daemon import config
from ettflow.daemon.clock import iso
from ettflow.daemon.engine.chain import SYMBOL, Chain
from ettflow.daemon.engine.consumer import Consumer, Slices, split_at, times_of
from ettflow.daemon.engine.matching import Matching
from ettflow.daemon.engine.outputs import PAYLOAD, TIME, Figure, Moment, Outputs, nanos, plain_rows
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.daemon.engine.streams import Stream
from ettflow.daemon.logs import event_log
from ettflow.detector import Detector
from ettflow.errors import ModelFileError, OptionError
from ettflow.options import Decay
from ettflow.preprocess import STREAM_COLUMN
from ettflow.stacking import with_column
from ettflow.steps.base import column_names
from ettflow.storage import Saved
from ettflow.times import TIMESTAMP, TimeReader

# A change to one of these makes another model, whose state starts afresh.
_DEFINING = {"teach", "key", "symbol", "label", "reuse_states"}
_PASSED_ON = {"key", "symbol", "end", "label", "final", "reuse_states", "ties", "max_states", "max_keys"}
_TIMING = ("time_unit", "time_format", "timezone")


class Detection(Consumer):
    def __init__(
        self,
        name: str,
        options: config.Detector,
        streams: Mapping[str, Stream],
        matchings: Mapping[str, Matching],
        parts: Parts,
        shelf: Shelf,
    ) -> None:
        self._options = options
        own = {name: streams[name] for name in options.streams if name in streams}
        self._derived = {
            name: _producer(name, streams, matchings) for name in options.streams if name not in own
        }
        self._promised: dict[str, int] = shelf.get("promised", {}).copy()
        self._text = {name for stream in own.values() for name in stream.text}
        kept = self._build(list(own.values()), parts, shelf)
        self._time: str = self.detector.options["time"]
        keys = list(column_names(self.detector.options["key"], "key"))
        self._text.update(keys)
        derived = {name: matching.as_input for name, (matching, _) in self._derived.items()}
        super().__init__(name, own, derived, keys, self._text, options.forget_after, parts, shelf)
        self._chain = Chain(options.preprocess or [], None, self._time, self._text, parts, shelf / "chain")
        self._trails = edge.Trails(shelf.get("trails"))
        self._alerted_at: dict[str, int] = dict(shelf.get("alerted_at", {}))
        self._learning_since: int | None = kept.get("learning_since")
        self._first_heard: int | None = kept.get("first_heard")
        self._learned_to: int | None = kept.get("learned_to")
        self._learning = options.mode == "learn" or (
            options.learn_for is not None and not kept.get("learned")
        )
        self._learned: bool = kept.get("learned", False)
        if kept.get("mode") not in (None, self._mode):
            self.detector.reset_tokens()
        columns = self.detector.columns(learning=True)
        needed = [name for name in (*columns.text, *columns.times, *columns.other) if name != self._time]
        needed = [
            name for name in self._chain.needs(needed) if name != STREAM_COLUMN or len(options.streams) == 1
        ]
        self._end: str | None = self.detector.options["end"]
        self._end_reader = TimeReader(*(self.detector.options[option] for option in _TIMING))
        hooked = self._chain.has_hook or isinstance(options.classifier, str)
        for stream in own.values():
            sent_time = [stream.options.time] if self._end and stream.options.time else []
            self._want(stream.name, [*needed, *sent_time], everything=hooked)
        # Steps and classifiers may give no symbol on purpose. A message that lacks the field is a fault.
        self._expects_symbols = isinstance(self.detector.options["symbol"], str) and not (
            self._chain or self.detector.options["preprocess"] or any(self._chains.values())
        )

    def _build(self, streams: list[Stream], parts: Parts, shelf: Shelf) -> Shelf:
        """Sets the detector, going on from the shelf's if it has the same origin. Gives what is kept."""
        options, saved = self._options, shelf.get("detector")
        given = self._overrides(streams, parts)
        self.displaced: bytes | None = None
        if shelf.exact:
            self._origin: str = shelf.get("origin")
            self.detector = Detector.from_saved(Saved.from_bytes(saved), **given)
            return shelf
        model = None if options.model is None else parts.read(options.model)
        defining = json.dumps(options.model_dump(include=_DEFINING), sort_keys=True).encode()
        self._origin = hashlib.sha256(defining + (model or b"")).hexdigest()
        self.detector = self._fresh(model, streams, given)
        if saved and shelf.get("origin") == self._origin:
            earlier = Saved.from_bytes(saved)
            if shelf.get("classifier") != options.classifier:  # one hook's state means nothing to another
                earlier = replace(
                    earlier, sections={k: v for k, v in earlier.sections.items() if k != "classifier"}
                )
            self.detector = Detector.from_saved(earlier, **self.detector.options)
            return shelf
        self.displaced = saved
        return Shelf()

    def _fresh(self, model: bytes | None, streams: list[Stream], given: dict[str, Any]) -> Detector:
        time = next(filter(None, (stream.options.time for stream in streams)), "time")
        if model is not None:
            try:
                if (saved := Saved.from_bytes(model)).kind != "detector":
                    raise ModelFileError("it holds no detector")
                timeless = saved.options.get("options", {}).get("time") is None
                detector = Detector.from_saved(saved, **({"time": time} | given if timeless else given))
            except ModelFileError as error:
                raise ModelFileError(f"cannot load {self._options.model}: {error}") from None
        elif "symbol" in given:
            timing = streams[0].options.model_dump(include={*_TIMING}) if streams else {}
            given = {"time": time, **timing, **given}
            detector = Detector(**given)
        else:
            raise OptionError("give a model, or a symbol or a classifier to start with an empty one")
        detector.reset_tokens()
        for lesson in self._options.teach:
            detector.teach(lesson.sequence, lesson.output)
        return detector

    def _overrides(self, streams: list[Stream], parts: Parts) -> dict[str, Any]:
        options = self._options
        given = options.model_dump(include={"time", *_PASSED_ON, *_TIMING}, exclude_unset=True)
        given["late"] = "retime"
        if options.decay is not None:
            given["decay"] = Decay(**options.decay.model_dump())
        if options.preprocess is not None:
            given["preprocess"] = None
        if isinstance(options.classifier, str):
            given["symbol"] = parts.hook(options.classifier, self._text)
        elif options.classifier is not None:
            given["symbol"] = classifiers.resolve(options.classifier)
        elif "symbol" not in given and any(stream.options.classifier for stream in streams):
            given["symbol"] = SYMBOL
        return given

    @property
    def summary(self) -> dict[str, Any]:
        until = self._learning_until
        return {
            "type": "detector",
            "mode": self._mode,
            "streams": self._options.streams,
            "learning_until": None if until is None else iso(until),
        }

    @property
    def _mode(self) -> str:
        return "learn" if self._learning else self._options.mode

    @property
    def _learning_until(self) -> int | None:
        if self._learning and self._options.learn_for is not None and self._learning_since is not None:
            return min(self._learning_since + self._options.learn_for, 2**63 - 1)
        return None

    def warnings(self) -> list[str]:
        if self._learning or len(self.detector.states()):
            return []
        return [f"detectors.{self.name}: its model is empty. Give a model, teach or learn_for"]

    def step(self, arrived: Slices, moment: Moment, outputs: Outputs) -> None:
        for name, (matching, stream) in self._derived.items():
            if (rows := matching.produced(stream)) is not None:
                arrived = arrived | {name: rows}
            if (reached := matching.slicer.watermark) is not None and reached != self._promised.get(name):
                self._promised[name] = reached
                self.slicer.promise(name, reached, moment.now)
            if matching.slicer.buffered or not matching.streams.keys().isdisjoint(moment.unheard):
                moment = moment._replace(unheard=[*moment.unheard, name])
        if arrived.keys() & self._clocked and self._learning and self._first_heard is None:
            self._first_heard = moment.now
        super().step(arrived, moment, outputs)

    def _handle(self, slices: Slices, outputs: Outputs) -> None:
        if slices and self._learning and self._learning_since is None and self._options.learn_for is not None:
            self._learning_since = min(rows[TIME][0].value for rows in slices.values())
        if slices and self._learning_until is not None:
            self._mind_jumps(np.concatenate(times_of(slices)))
        if slices and (until := self._learning_until) is not None:
            to_learn, slices = split_at(slices, until)
            super()._handle(to_learn, outputs)
            if slices:
                self._finish_learning()
        super()._handle(slices, outputs)

    def _mind_jumps(self, times: ArrayLike) -> None:
        """If live time leaps over much of `learn_for`, the first times were stale: count from arrival."""
        since, span = self._learning_since, self._options.learn_for
        if since is not None and span is not None and self._first_heard is not None:
            ordered = np.sort(np.append(times, max(since, self._learned_to or since)))
            self._learned_to = int(ordered[-1])
            if np.diff(ordered).max() > span // 2:
                self._learning_since = max(since, self._first_heard)

    def _finish_learning(self) -> None:
        if self._options.mode == "monitor":
            self.detector.merge()  # monitoring reads it so anyway, and the page then shows one graph
        self.detector.reset_tokens()
        self._learning, self._learned = False, True
        event_log.info("detector %s has finished learning, and goes on to %s", self.name, self._options.mode)

    def _process(self, slices: Slices, undo: ExitStack) -> Any:
        named = {name: self._timed(name, rows) for name, rows in slices.items() if len(rows)}
        if not named:
            return None
        if len(self._options.streams) == 1 and not self._chain.preprocessor.function:
            named = {"": named.popitem()[1]}
        table = self._chain.preprocessor(named)
        undo.callback(self._chain.preprocessor.undo)
        if not len(table):
            return None
        if self._learning:
            return self.detector.learn(table)
        if self._options.mode == "detect":
            return self.detector.detect(table, threshold=self._options.threshold)
        return self.detector.monitor(table, rare_below=self._options.rare_below)

    def _timed(self, stream: str, rows: pa.Table) -> pa.Table:
        if self._end and self._end in rows.schema.names and stream in self.streams:
            ends = self.streams[stream].read_ends(rows, self._end, self._end_reader)
            rows = with_column(rows, self._end, ends)
        return with_column(rows, self._time, rows[TIME]).drop_columns(TIME)

    def _report(self, result: Any, outputs: Outputs) -> None:
        if result is None:
            return
        events = result.events
        keys, symbols = (plain(events[name]).cast(pa.string()).combine_chunks() for name in ("key", "symbol"))
        if not self._keys:
            keys = keys.fill_null("")
        times = events["time"].combine_chunks().view(pa.int64())
        numbers = self._trails.extend(pa.record_batch([keys, symbols, times], [""] * 3))[0]
        if result.skipped:
            self._report_skipped(result.table, keys, symbols, times, outputs)
        if self._learning:
            return
        if self._options.mode == "monitor":
            self._report_findings(result.anomalies, numbers, outputs)
        elif len(alerts := result.alerts):
            found = zip(plain_rows(alerts), nanos(alerts["time"]), nanos(alerts["started"]), strict=True)
            for alert, time, started in found:
                key, output = alert["key"] if self._keys else None, alert["output"]
                if self._is_due([key, output], time, outputs):
                    path = self._path(numbers[alert["row"]].as_py(), since=started)
                    data = {"symbol": alert["symbol"], "started": alert["started"], "path": path}
                    message = (
                        f"{output}, after {' → '.join(stop['symbol'] for stop in path) or alert['symbol']}"
                    )
                    outputs.alert(
                        self.name,
                        "sequence",
                        key,
                        time,
                        output,
                        message if key is None else f"{key}: {message}",
                        data,
                    )

    def _report_skipped(
        self, table: pa.Table, keys: pa.Array, symbols: pa.Array, times: pa.Array, outputs: Outputs
    ) -> None:
        skipped = pc.or_(pc.or_(keys.is_null(), symbols.is_null()), times.is_null()).true_count
        faults = {"no_key": (keys.is_null(), f"it has no key: {', '.join(self._keys)} is missing or null")}
        if self._expects_symbols:
            lacking = pc.and_not(symbols.is_null(), keys.is_null())
            faults["no_symbol"] = (
                lacking,
                f"it has no symbol: {self.detector.options['symbol']} is missing or null",
            )
        for reason, (faulty, detail) in faults.items() if PAYLOAD in table.schema.names else ():
            rows = table.filter(pc.and_(faulty, table[PAYLOAD].is_valid()))
            for stream in self._options.streams:
                own = (
                    rows
                    if len(self._options.streams) == 1
                    else rows.filter(pc.equal(rows[STREAM_COLUMN], stream))
                )
                outputs.reject_rows(stream, own, reason, detail, self.name)
                skipped -= len(own)
        outputs.counts["skipped_events", self.name] += skipped

    def _report_findings(self, findings: pa.Table, numbers: pa.Array | None, outputs: Outputs) -> None:
        for data, time in (
            zip(plain_rows(findings), nanos(findings["time"]), strict=True) if len(findings) else ()
        ):
            key, kind, message, row, _ = (
                data.pop(name) for name in ("key", "kind", "message", "row", "time")
            )
            if self._is_due([key], time, outputs):
                last = (
                    self._trails.latest(key or "") if row is None or numbers is None else numbers[row].as_py()
                )
                data["path"] = self._path(last, until=time)
                outputs.alert(self.name, "anomaly", key if self._keys else None, time, kind, message, data)

    def _path(self, last: int | None, **span: int) -> list[dict[str, Any]]:
        stops = [] if last is None else self._trails.path(last, **span)
        return [{"symbol": symbol, "time": iso(time), "count": count} for symbol, time, count in stops]

    def _is_due(self, subject: list[str | None], time: int, outputs: Outputs) -> bool:
        """Whether the cool-down since the last alert on this subject is over."""
        if not self._options.cooldown:
            return True
        name = json.dumps(subject)
        if name in self._alerted_at and time - self._alerted_at[name] < self._options.cooldown:
            outputs.counts["alerts_suppressed", self.name] += 1
            return False
        self._alerted_at.pop(name, None)
        self._alerted_at[name] = time
        while time - self._alerted_at[oldest := next(iter(self._alerted_at))] >= self._options.cooldown:
            del self._alerted_at[oldest]
        return True

    def _advance(self, watermark: int, outputs: Outputs) -> None:
        if self._learning:
            self._mind_jumps([watermark])
        if (until := self._learning_until) is not None and watermark >= until:
            self._finish_learning()
        result = self.detector.advance(pa.scalar(watermark, TIMESTAMP))
        if self._options.mode == "monitor":
            self._report_findings(result.anomalies, None, outputs)

    def _forget(self, before: int) -> int:
        return max(
            self.detector.forget(before=pa.scalar(before, TIMESTAMP)), self._chain.preprocessor.forget(before)
        )

    def gauges(self) -> dict[Figure, float]:
        return super().gauges() | {("live_keys", self.name): self.detector.live_keys}

    def count_tokens(self) -> int:
        return int(pc.sum(self.detector.states()["tokens"], min_count=0).as_py())

    def save(self, shelf: Shelf) -> None:
        super().save(shelf)
        self._chain.save(shelf / "chain")
        shelf.put(detector=self.detector.to_bytes(), origin=self._origin, classifier=self._options.classifier)
        shelf.put(trails=self._trails.snapshot(), alerted_at=self._alerted_at, promised=self._promised)
        shelf.put(mode=self._mode, learning_since=self._learning_since, learned=self._learned)
        shelf.put(first_heard=self._first_heard, learned_to=self._learned_to)

    def accept(self, alert: Mapping[str, Any]) -> None:
        self.detector.accept({**alert["data"], "kind": alert["output"]})

    def model(self) -> bytes:
        """A model file of what it knows now, with no tokens."""
        model = self.detector.copy(late="raise")
        model.reset_tokens()
        return model.to_bytes()

    def look_up(self, key: str) -> dict[str, Any]:
        tokens = self.detector.tokens(key if self._keys else None)
        return {"key": key, "tokens": plain_rows(tokens), "path": self._path(self._trails.latest(key))}


def _producer(name: str, streams: Collection[str], matchings: Mapping[str, Matching]) -> tuple[Matching, str]:
    """The rules that produce a stream, named as "rules.Stream" or, if no others have one, as "Stream"."""
    produced = {
        f"{rules.name}.{stream}": (rules, stream)
        for rules in matchings.values()
        for stream in rules.streams_produced
    }
    found = [full for full, (_, stream) in produced.items() if name in (full, stream)]
    if len(found) > 1:
        raise OptionError(f"several rules produce {name!r}: write {' or '.join(found)}")
    if not found:
        raise OptionError(f"there is no stream {name!r}. The streams are {', '.join([*streams, *produced])}")
    return produced[found[0]]
