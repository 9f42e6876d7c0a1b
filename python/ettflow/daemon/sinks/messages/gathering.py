"""Gathers notices of alarms, so that a flood becomes one message."""

from dataclasses import dataclass, field

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.state.alarms import Notice

# With fewer than this, each has a message of its own.
FLOOD = 4
NAMED = 10
# In seconds: how long the next of a kind is waited for, and how long in all.
_LEAST_WAIT, _WAIT_FOR_A_SECOND, _LONGEST_WAIT, _LONGEST_HOLD = 3.0, 45.0, 60.0, 600.0
# Those noticed so far only roughly tell when all of them stopped.
_LEEWAY = 1.1
# Further apart than this, two alarms are of no one flood.
_APART = 300.0
# Once events show that the wait is over, their notices take this long at most to be read.
_SETTLING = 1.0
_MOST_BATCHES, _LARGEST_BATCH = 200, 10_000

# The event, the source, and the alarm's subject.
Kind = tuple[str, str, str]


def kind_of(notice: Notice) -> Kind:
    return notice.event, notice.alarm.source, notice.alarm.subject


@dataclass(eq=False)
class Batch:
    """All the notices of one kind from its first to its last."""

    first: list[Notice]  # as many as a message names
    last: Notice
    began: float
    arrived: float
    count: int = 1
    longest_gap: float = 0
    keys: set[str] = field(default_factory=set)

    @property
    def kind(self) -> Kind:
        return kind_of(self.last)

    @property
    def messages(self) -> int:
        return 1 if self.count >= FLOOD else self.count

    def gap_to(self, notice: Notice) -> float:
        return abs(notice.time - self.last.time) / SECOND

    def add(self, notice: Notice, now: float) -> None:
        self.first += [notice][: NAMED - len(self.first)]
        self.longest_gap = max(self.longest_gap, self.gap_to(notice))
        self.last, self.arrived, self.count = notice, now, self.count + 1

    def shares_an_alarm_with(self, other: "Batch") -> bool:
        return self.kind[1:] == other.kind[1:] and not self.keys.isdisjoint(other.keys)

    @property
    def wait(self) -> float:
        """From its last notice. Machines that stop together are noticed one by one, each by its own limit."""
        alarm = self.last.alarm
        if self.count == 1:
            return min(max(_LEAST_WAIT, alarm.longest_wait or 0), _WAIT_FOR_A_SECOND)
        if not alarm.longest_wait:
            return min(max(_LEAST_WAIT, 4 * self.longest_gap), _LONGEST_WAIT)
        # When the last of them was heard, or the first came back.
        stops = [notice.time / SECOND - (notice.alarm.waited or 0) for notice in (*self.first, self.last)]
        together = max(stops) if self.kind[0] == "raised" else self.first[0].time / SECOND
        return _LEAST_WAIT + max(together + _LEEWAY * alarm.longest_wait - self.last.time / SECOND, 0)


class Gathering:
    """Times are seconds on any clock that does not step."""

    def __init__(self, wait: float | None) -> None:
        """With no `wait`, each batch has its own."""
        self.batches: list[Batch] = []
        self.is_summed = False
        """There is one batch for each kind, and they make one message."""
        self._wait = wait

    def add(self, notice: Notice, now: float) -> None:
        if batch := self._open_batch(notice):
            batch.add(notice, now)
        else:
            self.batches.append(batch := Batch([notice], notice, now, now))
        if not self.is_summed:
            batch.keys.add(notice.alarm.key)
        if len(self.batches) > _MOST_BATCHES and not self.is_summed:
            self.sum_up()

    def _open_batch(self, notice: Notice) -> Batch | None:
        kind = kind_of(notice)
        for batch in reversed(self.batches):
            if batch.kind[1:] == kind[1:] and notice.alarm.key in batch.keys:
                return None  # what is said of one alarm stays in order
            if batch.kind == kind:
                is_near = batch.gap_to(notice) <= max(_APART, self._wait or 0, notice.alarm.longest_wait or 0)
                return batch if self.is_summed or (is_near and batch.count < _LARGEST_BATCH) else None
        return None

    def due_at(self, batch: Batch, reached: int) -> float:
        """Its source has handled events up to `reached`, which in a backlog runs faster than our time."""
        wait = batch.wait if self._wait is None else self._wait
        is_over = reached >= batch.last.time + wait * SECOND
        return min(
            batch.arrived + min(wait, _SETTLING if is_over else wait), batch.began + max(_LONGEST_HOLD, wait)
        )

    def due(self, now: float, reached: dict[str, int]) -> list[Batch]:
        waiting: list[Batch] = []
        for batch in self.batches:
            is_ripe = self.is_summed or self.due_at(batch, reached[batch.kind[1]]) <= now
            if not is_ripe or any(map(batch.shares_an_alarm_with, waiting)):
                waiting.append(batch)
        return [batch for batch in self.batches if batch not in waiting]

    def sum_up(self) -> None:
        kinds: dict[Kind, Batch] = {}
        for batch in self.batches:
            if (total := kinds.setdefault(batch.kind, batch)) is not batch:
                total.first, total.last = (total.first + batch.first)[:NAMED], batch.last
                total.count += batch.count
            total.keys.clear()
        self.batches, self.is_summed = list(kinds.values()), True
