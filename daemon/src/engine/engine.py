"""Takes journal entries through the streams to the rules and the detectors."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import pydantic

from ettflow._core import edge
from ettflow.daemon import journal
from ettflow.daemon.config import SECOND, Plan
from ettflow.daemon.engine.consumer import Consumer, Slices
from ettflow.daemon.engine.detection import Detection
from ettflow.daemon.engine.matching import Matching
from ettflow.daemon.engine.outputs import TIME, DeadLetter, Figure, Moment, Outputs
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.daemon.engine.streams import Stream
from ettflow.errors import Error, ModelFileError, OptionError


class Engine:
    def __init__(self, plan: Plan, parts: Parts, shelf: Shelf | None = None) -> None:
        """Builds what a plan describes, with whatever state on the shelf still fits it."""
        shelf = shelf or Shelf()
        self.plan = plan
        self.counts: Counter[Figure] = Counter({tuple(key): count for *key, count in shelf.get("counts", ())})
        self._streams = {name: Stream(name, options) for name, options in plan.streams.items()}
        self._matchings: dict[str, Matching] = {}
        self.detections: dict[str, Detection] = {}
        for name, rules in plan.rules.items():
            with _within(f"rules.{name}"):
                self._matchings[name] = Matching(name, rules, self._streams, parts, shelf / "rules" / name)
        for name, detector in plan.detectors.items():
            with _within(f"detectors.{name}"):
                own = shelf / "detectors" / name
                self.detections[name] = Detection(name, detector, self._streams, self._matchings, parts, own)
        self.consumers: dict[str, Consumer] = {**self._matchings, **self.detections}
        for name, stream in self._streams.items():
            stream.restore(shelf / "streams" / name)
        self.gauges: dict[Figure, float] = {}
        self._measure()
        self.warnings = self._warnings()

    @classmethod
    def resume(cls, shelf: Shelf, parts: Parts) -> Self:
        """The engine that a checkpoint was taken of. Only its hooks are read from their files."""
        try:
            plan = Plan.model_validate(shelf.get("plan"))
        except pydantic.ValidationError as error:
            raise ModelFileError("it is corrupted: its plan does not decode") from error
        return cls(plan, parts, Shelf(shelf.values, exact=True))

    def shelved(self) -> Shelf:
        shelf = Shelf()
        shelf.put(plan=self.plan.model_dump(mode="json", exclude_unset=True))
        shelf.put(counts=[[*key, count] for key, count in self.counts.items()])
        for group, members in (
            ("streams", self._streams),
            ("rules", self._matchings),
            ("detectors", self.detections),
        ):
            for name, member in members.items():
                member.save(shelf / group / name)
        return shelf

    def _warnings(self) -> list[str]:
        read = {name for consumer in self.consumers.values() for name in consumer.streams}
        unread = [
            f"streams.{name}: no detector or rule reads it" for name in self._streams if name not in read
        ]
        return unread + [warning for consumer in self.consumers.values() for warning in consumer.warnings()]

    def step(
        self, entries: list[tuple[int, bytes]], now: int, unheard: Collection[str], catching_up: bool
    ) -> Outputs:
        outputs = Outputs(self.counts)
        arrived = self._decode(entries, now, outputs) if entries else {}
        for name, rows in arrived.items():
            self.gauges["last_event_seconds", name] = now / SECOND
            self.gauges["stream_lag_seconds", name] = (now - rows[TIME][-1].value) / SECOND
        self._feed(arrived, Moment(now, unheard, catching_up), outputs)
        return outputs

    def replay(self, letters: Mapping[int, DeadLetter], now: int) -> Outputs:
        """Handles dead letters as if they had just come, each only where it failed."""
        outputs = Outputs(self.counts)
        messages: dict[str | None, list[bytes]] = {}
        for seq, (stream, topic, payload, reason, _, source) in letters.items():
            taken = source is None or (source in self.consumers and stream in self.consumers[source].streams)
            if taken and stream in self._streams and reason != "too_large":
                messages.setdefault(source, []).append(journal.pack(stream.encode(), topic.encode(), payload))
                outputs.replayed.append(seq)
        for source, packed in messages.items():
            arrived = self._decode([(now, message) for message in packed], now, outputs, source)
            self._feed(arrived, Moment(now, self._streams, False), outputs, source)
        return outputs

    def _decode(
        self, entries: list[tuple[int, bytes]], now: int, outputs: Outputs, only: str | None = None
    ) -> Slices:
        decoded, rejects = edge.decode(
            entries, {name: stream.wanted for name, stream in self._streams.items()}
        )
        for reject in rejects:
            outputs.reject(DeadLetter(*reject, source=only))
        arrived = {}
        for name, rows in decoded.items():
            try:
                if len(rows) and len(admitted := self._streams[name].admit(rows, now, outputs, only)):
                    arrived[name] = admitted
            except Exception as error:  # our own fault, which would otherwise come again at each start
                outputs.reject_rows(name, rows, "bad_value", f"it could not be taken in: {error!r}", only)
        return arrived

    def _feed(self, arrived: Slices, moment: Moment, outputs: Outputs, only: str | None = None) -> None:
        # Rules come first, as detectors may read what they produce.
        for name, consumer in self.consumers.items():
            consumer.step(arrived if only in (None, name) else {}, moment, outputs)
        self._measure()

    def count_tokens(self) -> None:
        """Apart from the other gauges, as it visits every key."""
        self.gauges.update({("tokens", name): each.count_tokens() for name, each in self.detections.items()})

    def _measure(self) -> None:
        for consumer in self.consumers.values():
            self.gauges.update(consumer.gauges())


@contextmanager
def _within(section: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise OptionError(f"{section}: {error}") from error
