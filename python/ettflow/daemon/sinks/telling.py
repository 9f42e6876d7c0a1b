"""Tells one sink of alarms as they are raised and cleared, in as few messages as will do."""

import asyncio
import json
import time
from contextlib import suppress

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.sinks.base import Outlet, Send, UnavailableError
from ettflow.daemon.sinks.courier import Courier, Surroundings
from ettflow.daemon.sinks.messages.gathering import FLOOD, Batch, Gathering, kind_of
from ettflow.daemon.sinks.messages.pacing import Pace
from ettflow.daemon.sinks.messages.wording import Message, Wording
from ettflow.daemon.state.alarms import Notice
from ettflow.daemon.state.database import STORAGE_ERRORS
from ettflow.daemon.system.logs import log

PER_HOUR = 20
# While anything waits, it looks this often at how far the events have come.
_LOOK_EVERY = 0.25
# Between tries it rests for this share of the time that it has been failing, and so many seconds at most.
_REST_SHARE, _LONGEST_REST = 0.5, 300


class Telling(Courier[Outlet]):
    def __init__(self, name: str, options: Outlet, around: Surroundings) -> None:
        super().__init__(name, options, around)
        memory = self._ledger.places.memory(self._place)
        self._pace = Pace(options.max_per_hour or PER_HOUR, memory.get("sent", []))
        self._told: list[tuple[list[str], int, int]] = memory.get("told", [])
        """Past `done`: the kind, and the first and last notice, of each message that has gone."""
        self._gathering = Gathering(None if options.group_wait is None else options.group_wait / SECOND)
        self._wording = Wording(self._ledger.instance, options.timezone)
        self._is_held = False
        self._read, self._refusals, self._failing_since = self.done, 0, 0.0

    @property
    def depth(self) -> int:
        return (
            self._ledger.alarms.last_notice
            - self._read
            + sum(batch.count for batch in self._gathering.batches)
        )

    async def _serve(self) -> None:
        gathering = self._gathering
        async with self.options.connect(self.name, self.broker) as send:
            self.fault = self.fault if self.depth else None
            while True:
                self._wake.clear()
                await self._gather()
                sources = {batch.kind[1] for batch in gathering.batches}
                due = gathering.due(
                    time.monotonic(), {source: self._around.reached(source) for source in sources}
                )
                is_urgent = any((it.kind[0], it.last.alarm.severity) == ("raised", "critical") for it in due)
                room = self._pace.room(time.time(), is_urgent=is_urgent)
                if due and not room and not self._is_held:
                    log.warning("sink %s holds messages back, to keep to max_per_hour", self.name)
                self._is_held = bool(due) and not room
                if not (due and room):
                    await self._rest(_LOOK_EVERY if gathering.batches else None)
                elif gathering.is_summed or sum(batch.messages for batch in due) > room:
                    await self._sum_up(send)
                else:
                    await self._tell(send, due[0])

    async def _gather(self) -> None:
        while self._read < self._ledger.alarms.last_notice:
            notices, self._read = await self._notices(self._read)
            for notice in filter(self._is_news, notices):
                self._gathering.add(notice, time.monotonic())
        await self._move_on()

    def _is_news(self, notice: Notice) -> bool:
        kind = list(kind_of(notice))
        is_told = any(its == kind and first <= notice.seq <= last for its, first, last in self._told)
        return notice.event != "hidden" and not is_told

    async def _tell(self, send: Send, batch: Batch) -> None:
        is_flood, first = batch.count >= FLOOD, batch.first[0]
        await self._send(send, self._wording.flood(batch) if is_flood else self._wording.single(first))
        self._told.append((list(batch.kind), first.seq, (batch.last if is_flood else first).seq))
        batch.first, batch.count = batch.first[1:], 0 if is_flood else batch.count - 1
        if not batch.count:
            self._gathering.batches.remove(batch)
        await self._remember()

    async def _sum_up(self, send: Send) -> None:
        self._gathering.sum_up()
        active = sum(map(self.options.wants_alarm, await asyncio.to_thread(self._ledger.alarms.shown)))
        await self._send(
            send, self._wording.summary(self._gathering.batches, active, is_bare=self._refusals > 1)
        )
        self._gathering.batches, self._gathering.is_summed = [], False
        await self._remember()

    async def _send(self, send: Send, message: Message) -> None:
        now = time.time()
        if wait := Pace(self._pace.per_hour, [*self._pace.sent, now]).wait(now):
            until = self._wording.clock(round((now + wait) * SECOND))
            message["message"] += (
                f"\nTo keep to {self._pace.per_hour} an hour, the next message waits until {until}."
            )
        try:
            [refusal] = await send([json.dumps(message)])
        except UnavailableError as error:
            # One of its recipients may be at fault, while the others get each try.
            self._failing_since = self._failing_since or time.monotonic()
            rest = min((time.monotonic() - self._failing_since) * _REST_SHARE, _LONGEST_REST)
            raise UnavailableError(str(error), max(error.retry_after, rest)) from None
        if refusal:
            # The fault may be in its text, so it is tried as a summary, and then as mere counts.
            self._refusals += 1
            self._gathering.sum_up()
            raise UnavailableError(f"it refuses a message: {refusal}")
        self._pace.sent.append(now)
        self._refusals, self._failing_since = 0, 0.0
        self._count_delivered(1)

    async def _remember(self) -> None:
        with suppress(*STORAGE_ERRORS):
            await asyncio.to_thread(
                self._ledger.places.remember, self._place, {"sent": self._pace.sent, "told": self._told}
            )
        await self._move_on()

    async def _move_on(self) -> None:
        self.done = min((batch.first[0].seq - 1 for batch in self._gathering.batches), default=self._read)
        self._told = [told for told in self._told if told[2] > self.done]
        await self._save()
