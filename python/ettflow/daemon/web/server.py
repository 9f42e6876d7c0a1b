"""The endpoints. docs/daemon.md lists them."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ettflow._core import count_events
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.sinks.delivery import Delivery
from ettflow.daemon.sources.intake import NotStoredError
from ettflow.daemon.state import journal
from ettflow.daemon.system.logs import log
from ettflow.daemon.web import guard, metrics
from ettflow.daemon.web.bodies import Bodies
from ettflow.daemon.web.connections import Connections
from ettflow.daemon.web.graphs import Graphs
from ettflow.daemon.web.guard import RefusalError
from ettflow.daemon.web.served import Served
from ettflow.errors import DataError, Error, LimitError, OptionError

_PAGE = Path(__file__).with_name("page")
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_MAX_LIST = 10_000
_CHECKED_INLINE = MEGABYTE // 4
_ENGINE_SECONDS = 20


@asynccontextmanager
async def serving(service: Served) -> AsyncIterator[str]:
    """Listens, and gives the URL."""
    api = _Api(service)
    app = web.Application(middlewares=[api.guarded], client_max_size=2**40)
    app.add_routes([
        web.post("/v1/streams/{stream}/events", api.post_events),
        web.get("/v1/alerts", api.alerts),
        web.post("/v1/alerts/{id}/{ruling:accept|reject}", api.rule),
        web.get("/v1/dead-letters", api.dead_letters),
        web.post("/v1/dead-letters/replay", api.replay),
        web.post(r"/v1/dead-letters/{id:\d{1,18}}/replay", api.replay),
        web.get("/v1/detectors/{detector}/model", api.model),
        web.get("/v1/detectors/{detector}/graph", api.graph),
        web.get("/v1/detectors/{detector}/key", api.key),
        web.get("/v1/sinks/{sink}/set-aside", api.set_aside),
        web.post("/v1/sinks/{sink}/set-aside/resend", api.resend),
        web.get("/v1/status", api.status),
        web.get("/healthz", api.health),
        web.get("/readyz", api.readiness),
        web.get("/metrics", api.metrics),
        web.get(r"/{file:(page\.css|page\.js)?}", api.page),
    ])  # fmt: skip
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, auto_decompress=False)
    await runner.setup()
    assert runner.server, "it is set up"
    api.connections = connections = Connections(runner.server)
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(
                connections.new, *service.options.http.address, backlog=connections.backlog
            )
        except OSError as error:
            raise OptionError(f"cannot listen on {service.options.http.listen}: {error.strerror}") from None
        with closing(listener):
            host, port = listener.sockets[0].getsockname()[:2]
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    finally:
        await runner.cleanup()


class _Api:
    def __init__(self, service: Served) -> None:
        self._service, self._worker, self._ledger = service, service.worker, service.ledger
        self._graphs = Graphs(service.worker)
        self._bodies = Bodies()
        self.connections: Connections

    @web.middleware
    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.admit(request, self._service.options.http.token)
            with self.connections.using(request):
                response = await handler(request)
        except RefusalError as refusal:
            response = refusal.response
        except web.HTTPError as error:
            response = RefusalError(error.status, error.reason.lower()).response
        except TimeoutError:
            response = RefusalError(503, "the engine is busy: see /readyz", Retry_After="5").response
        except Error as error:
            response = RefusalError(409, str(error)).response
        except Exception:
            log.exception("%s failed", request.match_info.handler.__name__)
            response = RefusalError(500, "an internal fault, which the daemon's log describes").response
        response.headers.update(guard.HEADERS)
        return response

    async def post_events(self, request: web.Request) -> web.Response:
        service = self._service
        stream = _named(request, "stream", service.options.streams)
        if service.intake.overloaded:
            raise RefusalError(429, "the backlog has reached max_backlog", Retry_After="1")
        async with self._bodies.received(request, service.options.http.max_body) as body:
            try:
                inline = len(body) < _CHECKED_INLINE
                count, unreadable = (
                    count_events(body) if inline else await asyncio.to_thread(count_events, body)
                )
                await service.intake.post(journal.pack(stream.encode(), b"", body))
            except (LimitError, DataError) as error:
                status = 413 if isinstance(error, LimitError) else 400
                raise RefusalError(status, f"the body is refused: {error}") from None
            except NotStoredError as error:
                raise RefusalError(503, str(error), Retry_After="5") from None
        return web.json_response({"accepted": count, "unreadable": unreadable}, status=202)

    async def alerts(self, request: web.Request) -> web.Response:
        alerts = await asyncio.to_thread(self._ledger.alerts, self._after(request), _limit(request))
        return web.json_response(text=f"[{', '.join(alert.json for alert in alerts)}]")

    def _after(self, request: web.Request) -> int | None:
        """An id of another state directory precedes all of ours."""
        return self._ledger.alert_seq(request.query["after"]) or 0 if "after" in request.query else None

    async def set_aside(self, request: web.Request) -> web.Response:
        sink, after = self._delivery(request).name, self._after(request) or 0
        listed = await asyncio.to_thread(self._ledger.set_aside, sink, after, _limit(request))
        return web.json_response([json.loads(alert.json) | {"answer": answer} for alert, answer in listed])

    async def resend(self, request: web.Request) -> web.Response:
        (delivery := self._delivery(request)).resend()
        return web.json_response({"resending": delivery.set_aside}, status=202)

    def _delivery(self, request: web.Request) -> Delivery:
        return self._service.deliveries[_named(request, "sink", self._service.deliveries)]

    async def rule(self, request: web.Request) -> web.Response:
        alert = await asyncio.to_thread(self._ledger.alert, request.match_info["id"])
        if alert is None:
            raise RefusalError(404, "there is no such alert")
        ruling = request.match_info["ruling"]
        await self._worker.call(lambda: self._worker.rule(alert, is_normal=ruling == "accept"))
        log.info("%sed as normal, in %s: %s", ruling, alert["source"], alert["message"])
        return web.json_response({f"{ruling}ed": alert["id"]})

    async def dead_letters(self, request: web.Request) -> web.Response:
        after, limit = _number(request, "after"), _limit(request)
        return web.json_response(await asyncio.to_thread(self._ledger.dead_letters, after, limit))

    async def replay(self, request: web.Request) -> web.Response:
        one = int(request.match_info.get("id", -1))
        after, last = (
            (one - 1, one) if one >= 0 else (0, await asyncio.to_thread(self._ledger.last_dead_letter))
        )
        outcome = await self._worker.call(lambda: self._worker.replay(after, last))
        if one >= 0 and not outcome["replayed"]:
            raise RefusalError(
                404, "there is no such dead letter, or it cannot be replayed as it was cut short"
            )
        return web.json_response(outcome)

    async def model(self, request: web.Request) -> web.Response:
        name = self._detector(request)
        async with asyncio.timeout(_ENGINE_SECONDS):
            model = await self._worker.call(lambda: self._worker.pipeline.model(name))
        headers = {"Content-Disposition": f'attachment; filename="{name}.ett"'}
        return web.Response(body=model, headers=headers, content_type="application/octet-stream")

    async def graph(self, request: web.Request) -> web.Response:
        async with asyncio.timeout(_ENGINE_SECONDS):
            svg = await self._graphs.svg(self._detector(request), len(self._service.options.detectors))
        return web.Response(body=svg, content_type="image/svg+xml")

    async def key(self, request: web.Request) -> web.Response:
        name, key = self._detector(request), request.query.get("key", "").encode(errors="replace").decode()
        async with asyncio.timeout(_ENGINE_SECONDS):
            return web.json_response(
                text=await self._worker.call(lambda: self._worker.pipeline.look_up(name, key))
            )

    def _detector(self, request: web.Request) -> str:
        return _named(request, "detector", self._service.options.detectors)

    async def status(self, request: web.Request) -> web.Response:
        return web.json_response(metrics.status(self._service))

    async def health(self, request: web.Request) -> web.Response:
        hung = self._service.hung()
        return web.Response(text=f"{hung or 'ok'}\n", status=503 if hung else 200)

    async def readiness(self, request: web.Request) -> web.Response:
        faults = self._service.faults()
        return web.Response(text="\n".join([*(faults or ["ok"]), ""]), status=503 if faults else 200)

    async def metrics(self, request: web.Request) -> web.Response:
        if not self._service.hung():
            with suppress(TimeoutError):  # a busy engine leaves the last count standing
                async with asyncio.timeout(0.5):
                    await self._worker.call(self._worker.count_tokens)
        return web.Response(
            body=metrics.exposition(self._service), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def page(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "page.html"
        text = await asyncio.to_thread((_PAGE / name).read_text, "utf-8")
        return web.Response(text=text, content_type=_PAGE_TYPES[name.partition(".")[2]])


def _named(request: web.Request, kind: str, known: Collection[str]) -> str:
    if (name := request.match_info[kind]) not in known:
        raise RefusalError(404, f"there is no such {kind}. The {kind}s are {', '.join(known) or 'none'}")
    return name


def _limit(request: web.Request) -> int:
    return _number(request, "limit", _MAX_LIST) or 1000


def _number(request: web.Request, name: str, most: int = 2**62) -> int | None:
    text = request.query.get(name)
    if text is not None and not (text.isdecimal() and len(text) < 100):
        raise RefusalError(400, f"{name} must be a whole number")
    return None if text is None else min(int(text), most)
