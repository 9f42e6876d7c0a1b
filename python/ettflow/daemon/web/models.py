"""The endpoints that show and change detectors' models."""

import asyncio
import json
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from ettflow._core import Pipeline, differences_json
from ettflow.daemon.state.shelf import Kept
from ettflow.daemon.system.clock import iso
from ettflow.daemon.system.logs import log
from ettflow.daemon.web import asking
from ettflow.daemon.web.bodies import Bodies
from ettflow.daemon.web.graphs import Graphs
from ettflow.daemon.web.guard import RefusalError
from ettflow.daemon.web.served import Served
from ettflow.errors import OptionError

T = TypeVar("T")

# The version that is being learned.
_NEXT = "next"


class ModelsApi:
    def __init__(self, service: Served, bodies: Bodies) -> None:
        self._service, self._bodies = service, bodies
        self._worker, self._ledger = service.worker, service.ledger
        self._graphs = Graphs(service.worker)

    def _detector(self, request: web.Request) -> str:
        return asking.named(request, "detector", self._service.options.detectors)

    async def _ask(self, question: Callable[[Pipeline], T]) -> T:
        async with asyncio.timeout(asking.ENGINE_SECONDS):
            return await self._worker.call(lambda: question(self._worker.pipeline))

    async def rule(self, request: web.Request) -> web.Response:
        id, ruling = request.match_info["id"], request.match_info.get("ruling", "accept")
        is_for_key = asking.choice(request, "for", ("key", "all")) == "key"
        # Or one that names a key there would be taken for all.
        if request.body_exists and (await request.content.read(64)).strip() not in (b"", b"{}"):
            raise RefusalError(400, "it takes no body. To accept for one key, add ?for=key")
        if (alert := await asyncio.to_thread(self._ledger.alert, id)) is None:
            raise RefusalError(404, "there is no such alert")
        if alert["kind"] != "anomaly" or (name := alert["source"]) not in self._service.options.detectors:
            raise OptionError("only a finding of one of the configured detectors can be accepted or rejected")
        if ruling == "undo":
            await self._worker.revise(lambda pipeline: pipeline.undo(name, id))
            log.info("undone, in %s: what was said of %s", name, alert["message"])
            return web.json_response({"undone": id})
        await self._worker.revise(
            lambda pipeline: pipeline.rule(name, json.dumps(alert), ruling == "accept", is_for_key)
        )
        log.info("%sed as normal%s, in %s: %s", ruling, " for its key" * is_for_key, name, alert["message"])
        return web.json_response({f"{ruling}ed": id})

    async def _kept(self, name: str, version: object) -> Kept:
        """By default the latest."""
        kept = await asyncio.to_thread(self._ledger.shelf.listed, name)
        if found := [each for each in kept if version is None or str(each.version) == str(version)]:
            return found[-1]
        versions = ", ".join(str(each.version) for each in kept) or "none"
        raise RefusalError(404, f"{name} has no such earlier model. Its versions are {versions}")

    async def _file(self, name: str, version: str | None) -> bytes:
        """By default of the model that keeps watch."""
        if version in (None, _NEXT):
            return await self._ask(
                lambda pipeline: pipeline.next_model(name) if version else pipeline.model(name)
            )
        return await asyncio.to_thread((await self._kept(name, version)).path.read_bytes)

    async def model(self, request: web.Request) -> web.Response:
        model = await self._file(name := self._detector(request), request.query.get("version"))
        headers = {"Content-Disposition": f'attachment; filename="{name}.ett"'}
        return web.Response(body=model, headers=headers, content_type="application/octet-stream")

    async def models(self, request: web.Request) -> web.Response:
        kept = await asyncio.to_thread(self._ledger.shelf.listed, self._detector(request))
        return web.json_response(
            [
                {"version": it.version, "replaced": it.replaced and iso(it.replaced), "why": it.why}
                for it in kept
            ]
        )

    async def diff(self, request: web.Request) -> web.Response:
        name, version = self._detector(request), request.query.get("version")
        if version is None:
            is_relearning = json.loads(self._worker.summaries)[name]["relearning"]
            version = _NEXT if is_relearning else str((await self._kept(name, None)).version)
        files = [
            await self._file(name, each) for each in ((None, _NEXT) if version == _NEXT else (version, None))
        ]
        return web.json_response(text=await asyncio.to_thread(differences_json, *files))

    async def relearn(self, request: web.Request) -> web.Response:
        name, given = self._detector(request), await asking.order(request, self._bodies, ("for",))
        span = asking.duration(given["for"], "for") if given else None
        await self._worker.revise(lambda pipeline: pipeline.relearn(name, span))
        log.info("detector %s learns again, while its model keeps watch", name)
        return web.json_response({"relearning": name}, status=202)

    async def stop_relearning(self, request: web.Request) -> web.Response:
        name = self._detector(request)
        await self._worker.revise(lambda pipeline: pipeline.stop_relearning(name))
        log.info("detector %s has stopped learning again, and keeps its model", name)
        return web.json_response({"stopped": name})

    async def restore(self, request: web.Request) -> web.Response:
        name, given = self._detector(request), await asking.order(request, self._bodies, ("version",))
        kept = await self._kept(name, given.get("version"))
        file = await asyncio.to_thread(kept.path.read_bytes)
        await self._worker.revise(lambda pipeline: pipeline.restore(name, file))
        return web.json_response({"restored": kept.version})

    async def graph(self, request: web.Request) -> web.Response:
        async with asyncio.timeout(asking.ENGINE_SECONDS):
            svg = await self._graphs.svg(self._detector(request), len(self._service.options.detectors))
        return web.Response(body=svg, content_type="image/svg+xml")

    async def key(self, request: web.Request) -> web.Response:
        name, key = self._detector(request), request.query.get("key", "").encode(errors="replace").decode()
        return web.json_response(text=await self._ask(lambda pipeline: pipeline.look_up(name, key)))
