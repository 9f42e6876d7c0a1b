"""Feeds one sink the ledger's alerts, in order, at its own pace.

An alert that it refuses is set aside only once it takes a later one. Until then the fault may be the sink's.
"""

import asyncio
import json
import math
import time
from collections.abc import Sequence

from ettflow.daemon.sinks.base import Outlet, Send
from ettflow.daemon.sinks.courier import PAGE, Courier, Surroundings
from ettflow.daemon.state.ledger import Alert
from ettflow.daemon.system.logs import log

# Saving a sink's place costs a flush. A crash repeats at most this many seconds of deliveries.
_SAVE_EVERY = 0.2
# Proxies refuse in passing too, so order is kept for this many tries, which take three to six seconds.
_TRIES_IN_ORDER = 7
# Unless one was set aside within so many seconds, or a sink that refuses many would fall ever further behind.
_LATELY = 60
# After each further try, so many later alerts are offered.
_PROBES = 32


class Delivery(Courier[Outlet]):
    def __init__(self, name: str, options: Outlet, around: Surroundings) -> None:
        super().__init__(name, options, around)
        # Alerts past `done` that it has taken, and the last that it has been offered out of turn.
        self._taken: set[int] = set()
        self._probed = self._refusals = 0
        self._resent: int | None = None
        self._set_aside_at = -math.inf

    def resend(self) -> None:
        self._resent = 0
        self.wake()

    async def _serve(self) -> None:
        async with self.options.connect(self.name, self.broker) as send:
            if not self.depth and self._resent is None:
                self.fault = None
            while True:
                await self._until_due()
                if self._resent is not None:
                    await self._resend(send, self._resent)
                if self.depth:
                    await self._deliver(send, await self._next(PAGE))

    async def _pass_over_expired(self) -> None:
        await self._next(1)

    async def _until_due(self) -> None:
        while not self.depth and self._resent is None:
            self._wake.clear()
            if not await self._rest(None if self._saved == (self.done, self.missed) else _SAVE_EVERY):
                await self._save()

    async def _deliver(self, send: Send, alerts: list[Alert]) -> None:
        """Takes `done` through them, or as far as the first that must wait."""
        for at, alert in enumerate(alerts):
            if self._is_due(alert):
                is_vouched_for = max(self._taken, default=0) > alert.seq
                following = [] if self._refusals or self._taken else alerts[at + 1 :]
                if refusal := await self._offer(send, [alert, *filter(self._is_due, following)]):
                    if not is_vouched_for:
                        await self._after_refusal(send, alert, refusal)
                        return
                    await self._put_aside(alert, refusal)
            self._taken.discard(alert.seq)
            self.done, self._refusals = alert.seq, 0
            if not self._taken and time.monotonic() - self._saved_at > _SAVE_EVERY:
                await self._save()

    def _is_due(self, alert: Alert) -> bool:
        is_wanted = self.options.wants(
            alert.source, alert.severity, lambda: [json.loads(alert.json)["output"]]
        )
        return is_wanted and alert.seq not in self._taken

    async def _offer(self, send: Send, alerts: Sequence[Alert]) -> str | None:
        """Gives any refusal of the first."""
        answers = await send([alert.json for alert in alerts])
        if taken := [alert.seq for alert, answer in zip(alerts, answers, strict=False) if not answer]:
            self._taken.update(taken)
            self._count_delivered(len(taken))
        return answers[0]

    async def _after_refusal(self, send: Send, refused: Alert, answer: str) -> None:
        """Waits, and in time looks for a later alert that the sink takes."""
        if self._taken:
            return
        self._fail(f"it refuses alert {self._ledger.id_of(refused.seq)}: {answer}")
        await self._save()
        self._refusals += 1
        if self._refusals >= _TRIES_IN_ORDER or time.monotonic() - self._set_aside_at < _LATELY:
            later = await asyncio.to_thread(self._ledger.alerts, max(self._probed, refused.seq), PAGE)
            probes = list(filter(self._is_due, later))
            self._probed = probes[_PROBES - 1].seq if len(probes) > _PROBES else later[-1].seq if later else 0
            for alert in probes[:_PROBES]:
                if not await self._offer(send, [alert]):
                    self._probed = 0
                    return
        await self._backoff.wait()

    async def _put_aside(self, alert: Alert, answer: str) -> None:
        await asyncio.to_thread(self._ledger.places.note_answers, self.name, {alert.seq: answer})
        self.missed, self._set_aside_at = self.missed + 1, time.monotonic()
        log.error(
            "sink %s takes later alerts, so %s is set aside: %s. "
            "POST /v1/sinks/%s/set-aside/resend sends it again",
            *(self.name, self._ledger.id_of(alert.seq), answer, self.name),
        )

    async def _resend(self, send: Send, after: int) -> None:
        page = await asyncio.to_thread(self._ledger.set_aside, self.name, after, _PROBES)
        answers: dict[int, str | None] = {}
        try:
            for alert, _ in page:
                [answers[alert.seq]] = await send([alert.json])
                self.delivered += not answers[alert.seq]
        finally:
            if answers:
                await asyncio.to_thread(self._ledger.places.note_answers, self.name, answers)
        if self._resent == after:  # or it has been asked for anew
            self._resent = page[-1][0].seq if page else None

    async def _next(self, limit: int) -> list[Alert]:
        """Moves past the alerts that are gone, and gives those that follow with no gap."""
        last, alerts = self._ledger.last_alert, list(self._ledger.latest)
        if self.fault or not alerts or alerts[0].seq != self.done + 1:
            alerts = await asyncio.to_thread(self._ledger.alerts, self.done, limit)
        if (gone := alerts[0].seq - 1 if alerts else last) > self.done:
            self.missed += gone - self.done
            log.error(
                "sink %s missed %d alerts, %s to %s: the ledger no longer has them",
                *(self.name, gone - self.done, self._ledger.id_of(self.done + 1), self._ledger.id_of(gone)),
            )
            self.done, self._taken = gone, {seq for seq in self._taken if seq > gone}
            await self._save()
        return [alert for seq, alert in enumerate(alerts, self.done + 1) if alert.seq == seq]
