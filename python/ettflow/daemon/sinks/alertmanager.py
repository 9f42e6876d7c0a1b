"""Prometheus's Alertmanager, by its API v2. It takes an alarm for over unless it keeps hearing of it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.values import SECOND, Duration, require
from ettflow.daemon.sinks.base import Board, Display, Scene
from ettflow.daemon.sinks.http import Client, Endpoint
from ettflow.daemon.sinks.messages.markup import inert
from ettflow.daemon.sinks.messages.wording import sentence
from ettflow.daemon.sinks.template import JSON
from ettflow.daemon.state.alarms import Alarm
from ettflow.daemon.system.clock import iso

_ALERTS = "/api/v2/alerts"
_AT_ONCE = 500
# It holds an alarm for so many resendings, and long enough for the daemon to start again.
_RESENDINGS_HELD, _SHORTEST_HOLD = 4, 300 * SECOND
_TEST_LASTS = 120 * SECOND


@dataclass(kw_only=True)
class AlertmanagerSink(Board, Endpoint):
    resend_every: Duration = 30 * SECOND

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.resend_every >= SECOND // 10, "resend_every must be at least 100ms")
        self.target = self.target.rstrip("/").removesuffix(_ALERTS)

    @asynccontextmanager
    async def open(self, name: str, broker: Broker | None) -> AsyncIterator[Display]:
        async with self.client() as client:
            yield _Alertmanager(client, self.resend_every)

    async def test(self, name: str, broker: Broker | None, sample: str) -> str:
        test = json.loads(sample)
        labels = {
            "alertname": test["output"],
            "source": test["source"],
            "key": test["key"],
            "severity": test["severity"],
        }
        async with self.client() as client:
            ends = iso(await _its_time(client) + _TEST_LASTS)
            return await _post(
                client, [{"labels": labels, "annotations": {"summary": test["message"]}, "endsAt": ends}]
            )


class _Alertmanager:
    def __init__(self, client: Client, resend_every: int) -> None:
        self._client, self._resend_every = client, resend_every
        self._resend_at = 0.0

    async def show(self, scene: Scene) -> None:
        now, is_stale = await _its_time(self._client), time.monotonic() >= self._resend_at
        held_until = now + max(_RESENDINGS_HELD * self._resend_every, _SHORTEST_HOLD)
        changed = {_labels(notice.alarm): _alert(notice.alarm, now, now) for notice in scene.notices}
        shown = (alarm for alarm in scene.shown if is_stale or _labels(alarm) in changed)
        alerts = list(
            (changed | {_labels(alarm): _alert(alarm, now, held_until) for alarm in shown}).values()
        )
        for at in range(0, len(alerts), _AT_ONCE):
            await _post(self._client, alerts[at : at + _AT_ONCE])
        if is_stale:
            self._resend_at = time.monotonic() + self._resend_every / SECOND

    async def until_stale(self) -> None:
        await asyncio.sleep(self._resend_at - time.monotonic())


def _labels(alarm: Alarm) -> tuple[tuple[str, str], ...]:
    labels = {"alertname": alarm.output, "source": alarm.source, "key": alarm.key, "severity": alarm.severity}
    # Its own templates put labels into chats as they are.
    return tuple((name, inert(value)) for name, value in labels.items() if value)


def _alert(alarm: Alarm, now: int, ends: int) -> dict[str, Any]:
    # It refuses one that ends before it starts, and a device's clock may be ahead.
    times = {"startsAt": iso(min(alarm.since, now)), "endsAt": iso(ends)}
    return {"labels": dict(_labels(alarm)), "annotations": {"summary": sentence(alarm)}, **times}


async def _its_time(client: Client) -> int:
    """By the clock of a gateway that is behind, every alarm would have ended before it came."""
    answer = await client.request("GET", "/api/v2/receivers", None, {})
    answer.accepted()
    return answer.time or time.time_ns()


async def _post(client: Client, alerts: list[dict[str, Any]]) -> str:
    return (await client.request("POST", _ALERTS, json.dumps(alerts), {"Content-Type": JSON})).accepted()
