"""The endpoints of alarms and silences."""

import asyncio
import json
import time
from typing import Any

from aiohttp import web

from ettflow.daemon.settings.values import DAY
from ettflow.daemon.state.alarms import Alarm
from ettflow.daemon.state.silences import Silence
from ettflow.daemon.system.clock import iso
from ettflow.daemon.system.logs import log
from ettflow.daemon.web import asking
from ettflow.daemon.web.bodies import Bodies
from ettflow.daemon.web.guard import RefusalError
from ettflow.daemon.web.served import Served

_LONGEST_SILENCE = 366 * DAY
_LONGEST_REASON = 500
_ALL = 10**9


class AlarmsApi:
    def __init__(self, service: Served, bodies: Bodies) -> None:
        self._service, self._bodies = service, bodies
        self._ledger, self._alarms = service.ledger, service.ledger.alarms

    async def listed(self, request: web.Request) -> web.Response:
        filters, limit = asking.filters(request), asking.limit(request)
        with_past = asking.choice(request, "all", ("true", "false")) == "true"
        alarms = await asyncio.to_thread(self._alarms.listed, filters, limit, with_past=with_past)
        return web.json_response(list(map(self._shown, alarms)))

    def _shown(self, alarm: Alarm) -> dict[str, Any]:
        return {
            "id": self._ledger.id_of(alarm.seq, "a"),
            "source": alarm.source,
            "key": alarm.key or None,
            "output": alarm.output,
            "severity": alarm.severity,
            "active": alarm.cleared is None,
            "acknowledged": alarm.acknowledged is not None,
            "silenced": alarm.silenced,
            "count": alarm.alerts,
            "since": iso(alarm.since),
            "latest": iso(alarm.latest),
            "cleared": None if alarm.cleared is None else iso(alarm.cleared),
            "why": alarm.why,
            "message": alarm.message,
            "alert": alarm.alert and self._ledger.id_of(alarm.alert),
        }

    async def load(self, request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._alarms.load, self._service.worker.steady))

    async def _named(self, request: web.Request) -> Alarm:
        if alarm := await asyncio.to_thread(
            self._alarms.find, self._ledger.seq_of(request.match_info["id"], "a")
        ):
            return alarm
        raise RefusalError(404, "there is no such alarm")

    async def acknowledge(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._alarms.acknowledge, [(await self._named(request)).seq])
        return web.json_response(self._shown(await self._named(request)))

    async def acknowledge_all(self, request: web.Request) -> web.Response:
        alarms = await asyncio.to_thread(self._alarms.listed, asking.filters(request), _ALL)
        unseen = [alarm.seq for alarm in alarms if alarm.acknowledged is None]
        await asyncio.to_thread(self._alarms.acknowledge, unseen)
        return web.json_response({"acknowledged": len(unseen)})

    async def clear(self, request: web.Request) -> web.Response:
        alarm, worker = await self._named(request), self._service.worker
        if alarm.cleared is None:
            await worker.revise(
                lambda pipeline: pipeline.clear_alarm(alarm.source, alarm.key or None, alarm.output)
            )
            log.info("cleared by hand, in %s: %s", alarm.source, alarm.message)
        return await self.acknowledge(request)

    async def silences(self, request: web.Request) -> web.Response:
        listed = await asyncio.to_thread(self._alarms.silences.listed, time.time_ns())
        return web.json_response([self._shown_silence(*each) for each in listed.items()])

    def _shown_silence(self, seq: int, silence: Silence) -> dict[str, Any]:
        whom = {name: getattr(silence, name) or None for name in ("key", "source", "output")}
        times = {"from": iso(silence.starts), "until": iso(silence.ends)}
        return {"id": self._ledger.id_of(seq, "s"), **whom, **times, "reason": silence.reason}

    async def silence(self, request: web.Request) -> web.Response:
        silence = self._asked(
            await asking.order(request, self._bodies, ("key", "source", "output", "for", "from", "reason"))
        )
        shown = self._shown_silence(await asyncio.to_thread(self._alarms.silences.add, silence), silence)
        await self._service.follow_silences()
        log.info("silenced: %s", json.dumps(shown, ensure_ascii=False))
        return web.json_response(shown, status=201)

    def _asked(self, given: dict[str, Any]) -> Silence:
        key, source, output = (asking.spelled(given.get(name), name) for name in ("key", "source", "output"))
        if not (key or source or output):
            raise RefusalError(400, "say what to silence: a key, a source or an output")
        outputs = self._service.worker.outputs
        asking.require_known([source] if source else [], outputs, "source")
        lists = [each for name, each in outputs.items() if name == (source or name)]
        if output and None not in lists:
            asking.require_known(
                [output], dict.fromkeys(name for each in lists for name in each or ()), "output"
            )
        reason, span, now = given.get("reason"), asking.duration(given.get("for"), "for"), time.time_ns()
        if not (isinstance(reason, str) and 0 < len(reason.strip()) <= _LONGEST_REASON):
            raise RefusalError(
                400, f"give a reason, of up to {_LONGEST_REASON} letters, for those who come after you"
            )
        starts = asking.instant(given["from"], "from") if given.get("from") else now
        if not now < starts + span <= now + _LONGEST_SILENCE:
            raise RefusalError(400, f"a silence must end after now, which is {iso(now)}, and within a year")
        return Silence(
            key, source, output, starts, starts + span, reason.strip().encode(errors="replace").decode()
        )

    async def end_silence(self, request: web.Request) -> web.Response:
        id = request.match_info["id"]
        if not await asyncio.to_thread(self._alarms.silences.end, self._ledger.seq_of(id, "s")):
            raise RefusalError(404, "there is no such silence")
        await self._service.follow_silences()
        log.info("the silence %s was ended", id)
        return web.json_response({"ended": id})
