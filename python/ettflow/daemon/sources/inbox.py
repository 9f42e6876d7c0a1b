"""Takes one connection's messages to the intake, each once, and acknowledges them when they are on disk."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import product, starmap
from typing import Any, Self

from ettflow._core import Topic
from ettflow.daemon.mqtt import topics
from ettflow.daemon.mqtt.connection import Connection
from ettflow.daemon.mqtt.packets import Message, subscription_ids
from ettflow.daemon.mqtt.receipts import Opening, receipt
from ettflow.daemon.mqtt.subscriptions import Copies, Subscriptions
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.sources.intake import Intake
from ettflow.daemon.sources.routes import Routes
from ettflow.daemon.system.logs import log

# What may be the start of a redelivery is held until a pause of so many seconds, or at most so long.
_PAUSE, _LONGEST_HELD = 1.0, 5.0
_MOST_HELD = 8 * MEGABYTE
_BACKLOGS_NOTED = 3


@dataclass
class Note:
    """What the journal keeps for the source, beside the receipts."""

    copies: Copies = field(default_factory=Copies)
    queued: list[str] = field(default_factory=list)
    """The receipt of the first message of each of the latest backlogs, in hexadecimal."""

    @classmethod
    def read(cls, stored: bytes) -> Self:
        fields = json.loads(stored) if stored else asdict(cls())
        return cls(Copies(**fields["copies"]), fields["queued"])


class Router:
    """Gives each message to the streams whose topics it matches. It outlives connections."""

    def __init__(self, intake: Intake, subscriptions: Subscriptions, note: bytes) -> None:
        self.subscriptions = subscriptions
        # Messages that were no event, by reason, and those for which the promise does not hold.
        self.ignored = Counter(dict.fromkeys(("redelivered", "copy", "retained", "no_stream"), 0))
        self.ambiguous = self.at_qos_0 = 0
        self._intake, self.note, self._has_news = intake, Note.read(note), False
        self.route({})

    def route(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        heard = [(name, Topic(topic)) for name, stream in streams.items() for topic in stream["topics"]]
        self.streams = {name: [topic.filter for of, topic in heard if of == name] for name, _ in heard}
        self.filters = topics.needed(topic.filter for _, topic in heard)
        self._routes = Routes(streams)
        self._overlapping = [Topic(filter).matches for filter in topics.overlapping(self.filters)]

    def streams_without(self, subscribed: list[str]) -> list[str]:
        """Those to which none of these filters can bring a message."""
        pairs = {name: product(filters, subscribed) for name, filters in self.streams.items()}
        return [name for name in pairs if not any(starmap(topics.overlap, pairs[name]))]

    def take(self, messages: list[Message]) -> None:
        batch, deliver = self._intake.batch, self._routes.deliver
        before = len(batch.messages)
        may_copy = bool(self._overlapping) or self.subscriptions.first_new > 1
        for topic, payload, packet_id, _, retained, cut, properties in messages:
            name = topic.decode(errors="replace")
            if packet_id:
                batch.receipts.append(receipt(packet_id, topic, payload))
            elif not retained:
                self._count_qos_0(name)
            if may_copy and self._is_copy(name, topic, payload, properties):
                self.ignored["copy"] += 1
                continue
            if reason := deliver(name, topic, payload, retained, cut, batch.messages):
                self.ignored[reason] += 1
        batch.size += sum(map(len, batch.messages[before:]))
        if messages and (self._overlapping or self._has_news):
            batch.note, self._has_news = json.dumps(asdict(self.note)).encode(), False

    def note_queue(self, first: Message) -> None:
        """A broker can have saved only what waited in it."""
        self.note.queued, self._has_news = (
            [*self.note.queued[-_BACKLOGS_NOTED:], _receipt_of(first).hex()],
            True,
        )

    def _is_copy(self, name: str, topic: bytes, payload: bytes, properties: bytes) -> bool:
        matches = sum(matches(name) for matches in self._overlapping) or 1
        verdict = self.note.copies.judge(
            topic, payload, subscription_ids(properties), matches, self.subscriptions
        )
        self.ambiguous += verdict is None
        return bool(verdict)

    def _count_qos_0(self, topic: str) -> None:
        if not self.at_qos_0:
            log.warning(
                "messages come at QoS 0, as on %s. A crash or an outage may lose those: publish at QoS 1",
                topic,
            )
        self.at_qos_0 += 1


class Inbox:
    def __init__(
        self,
        connection: Connection,
        intake: Intake,
        router: Router,
        opening: Opening | None,
        on_acknowledged: Callable[[], None],
    ) -> None:
        """With an `opening`, the first messages may have come before."""
        self.unacknowledged = 0
        self._connection, self._intake, self._router = connection, intake, router
        self._on_acknowledged = on_acknowledged
        self._opening, self._is_judged = opening, False
        self._held: list[Message] = []
        self._held_bytes, self._held_until = 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    def receive(self, messages: list[Message]) -> None:
        self.unacknowledged += sum(1 for message in messages if message[2])
        if not self._opening:
            self._pass_on(messages, messages)
        elif self._is_judged:
            self._follow(self._opening, messages)
        else:
            self._hold(self._opening, messages)

    def _hold(self, opening: Opening, messages: list[Message]) -> None:
        numbered = [message for message in messages if message[2]]
        if not (numbered or self._held):
            self._pass_on(messages, messages)
            return
        # A retained message comes at each subscribing, and is new each time.
        is_new = [retained and not flag for _, _, _, flag, retained, *_ in numbered]
        numbered = numbered[: is_new.index(True)] if True in is_new else numbered
        opening.add([_receipt_of(message) for message in numbered], [message[3] for message in numbered])
        now = asyncio.get_running_loop().time()
        self._held += messages
        self._held_bytes += sum(len(message[1]) + len(message[0]) for message in messages)
        self._held_until = self._held_until or now + _LONGEST_HELD
        if True not in is_new and self._held_bytes < _MOST_HELD and opening.may_go_on:
            self._after(min(_PAUSE, self._held_until - now), partial(self._judge, opening))
        else:
            self._judge(opening)

    def _judge(self, opening: Opening) -> None:
        held, self._held, self._is_judged = self._held, [], True
        dropped, ambiguous = opening.verdict()
        if ambiguous:
            self._router.ambiguous += ambiguous
            log.warning("%d messages may have come before, and are kept", ambiguous, extra={"subject": ()})
        repeats = {id(message) for message in [message for message in held if message[2]][:dropped]}
        self._pass_on(held, [message for message in held if id(message) not in repeats])
        self._follow(opening, [])

    def _follow(self, opening: Opening, messages: list[Message]) -> None:
        """A redelivery that is longer than the broker's window comes a part at a time."""
        self._pass_on(
            messages, [each for each in messages if not (each[2] and opening.follows(_receipt_of(each)))]
        )
        if opening.is_over:
            self._end_opening()
        else:
            self._after(_PAUSE, self._end_opening)

    def _end_opening(self) -> None:
        if self._opening and not self._opening.is_over and self.unacknowledged:
            self._after(_PAUSE, self._end_opening)  # the pause is ours
        else:
            self._opening = None
            self._stop_timer()

    def _pass_on(self, messages: list[Message], new: list[Message]) -> None:
        self._router.ignored["redelivered"] += len(messages) - len(new)
        self._router.take(new)
        if packet_ids := [message[2] for message in messages if message[2]]:
            self._intake.batch.when_stored.append(partial(self._acknowledge, packet_ids))
        if len(new) < len(messages):
            self._intake.hurry()
        self._intake.wake()

    def _acknowledge(self, packet_ids: list[bytes]) -> None:
        self._connection.acknowledge(packet_ids)
        self.unacknowledged -= len(packet_ids)
        self._on_acknowledged()

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._stop_timer()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._connection.guarded, action)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def close(self) -> None:
        """What is held at QoS 1 was not acknowledged, and comes again."""
        self._stop_timer()
        self._router.take([message for message in self._held if not message[2]])


def _receipt_of(message: Message) -> bytes:
    return receipt(message[2], message[0], message[1])
