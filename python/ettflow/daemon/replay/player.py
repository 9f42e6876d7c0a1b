"""Gives the pipeline the turns that the daemon would have, by a clock that the traffic sets."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ettflow._core import Outputs, Pipeline
from ettflow.daemon.config import Config
from ettflow.daemon.replay.summary import Summary
from ettflow.daemon.settings.sections import Mqtt
from ettflow.daemon.settings.values import MEGABYTE, SECOND
from ettflow.daemon.sources.intake import TICK
from ettflow.daemon.sources.routes import Routes
from ettflow.daemon.system.clock import Lapses, iso
from ettflow.daemon.traffic.recording import Heard

_MOST_MESSAGES, _MOST_BYTES = 4096, MEGABYTE // 2
# What arrives within this long shares a turn. That changes nothing unless events bring their own times,
# where the turns decide which are late.
_TURN, _TURN_WITH_TIMES = 60 * SECOND, SECOND // 100
_TICK = round(TICK * SECOND)
_MOST_TURNS_IN_A_GAP = 1000
# A recording's time that goes back by less than this is disorder, and not a step of its clock.
_LEAST_STEP = 10 * SECOND


class Arrival(NamedTuple):
    time: int
    messages: list[bytes]
    """As the journal has them. With none, it only shows that somebody was listening."""
    after_outage: bool = False


def routed(recording: Iterable[Heard], config: Config, summary: Summary) -> Iterator[Arrival]:
    """A recording as the daemon's source would have taken it in."""
    deliver, latest = Routes(config.streams).deliver, -1
    max_payload = (config.mqtt or Mqtt).max_payload
    for time, topic, payload, retained, _, after_outage in recording:
        messages: list[bytes] = []
        cut = len(payload) > max_payload
        summary.messages += 1
        if reason := deliver(topic, topic.encode(), b"" if cut else payload, retained, cut, messages):
            summary.ignore(reason, topic)
        latest = latest + 1 if latest - _LEAST_STEP < time <= latest else time
        yield Arrival(latest, messages, after_outage)


class Player:
    def __init__(self, pipeline: Pipeline, config: Config, take: Callable[[Outputs, int], object]) -> None:
        """`take` is given the outputs and the time of each turn."""
        self._pipeline, self._take, self._streams = pipeline, take, tuple(config.streams)
        has_times = any(stream["time"] for stream in config.streams.values())
        self._span = _TURN_WITH_TIMES if has_times else _TURN
        self._lapses = Lapses()
        self._entries: list[tuple[int, bytes]] = []
        self.first: int | None = None
        self.now = 0
        self.steps: list[str] = []
        """The first few times to which the clock was set back."""

    def play(self, arrivals: Iterable[Arrival], until: int | None = None) -> None:
        """Time stops at the last arrival, or runs on `until` a later one."""
        began = size = 0
        for time, messages, after_outage in arrivals:
            if self.first is None:
                self.first = self.now = began = time
            is_full = len(self._entries) >= _MOST_MESSAGES or size > _MOST_BYTES
            if (is_full and time > self.now) or not self.now <= time <= began + self._span or after_outage:
                self._turn()
                self._pass(time, after_outage)
                began, size = time, 0
            elif is_full:  # of a log's rows with one time
                self._turn(self.now - 1)
                size = 0
            self.now = time
            for message in messages:
                self._entries.append((time, message))
                size += len(message)
        if self.first is None:
            return
        self._turn()
        if until is not None and until > self.now:
            self._pass(until, False)
            self.now = until
        self._take(self._pipeline.finish(self.now, self._lapses), self.now)

    def _pass(self, time: int, was_cut_off: bool) -> None:
        """Lets the time before an arrival go by."""
        stepped, away, cut_off = self._lapses
        if (gap := time - self.now) < 0:
            self._lapses = Lapses(stepped + gap, away, cut_off)
            self.steps = [*self.steps, iso(time)][:5]
        elif was_cut_off:
            self._lapses = Lapses(stepped, away, cut_off + max(gap - 1, 0))
            self._turn(max(time - 1, self.now), self._streams)
        elif gap > _TICK:
            stride = max(_TURN, gap // _MOST_TURNS_IN_A_GAP)
            for now in (*range(self.now + stride, time - 1, stride), time - 1):
                self._turn(now)

    def _turn(self, now: int | None = None, unheard: tuple[str, ...] = ()) -> None:
        entries, self._entries, now = self._entries, [], self.now if now is None else now
        self._take(self._pipeline.turn(entries, now, unheard, False, self._lapses), now)
