"""The endpoints. docs/daemon.md lists them."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import lru_cache, wraps
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ettflow._core import Decoder
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.sinks.base import Sink
from ettflow.daemon.sinks.courier import Courier
from ettflow.daemon.sources.intake import NotStoredError
from ettflow.daemon.state import journal
from ettflow.daemon.state.database import STORAGE_ERRORS
from ettflow.daemon.system.clock import iso
from ettflow.daemon.system.logs import log
from ettflow.daemon.web import asking, guard, metrics
from ettflow.daemon.web.alarms import AlarmsApi
from ettflow.daemon.web.bodies import Bodies
from ettflow.daemon.web.connections import Connections
from ettflow.daemon.web.guard import RefusalError
from ettflow.daemon.web.models import ModelsApi
from ettflow.daemon.web.served import Served
from ettflow.errors import DataError, Error, LimitError, OptionError

_PAGE = Path(__file__).with_name("page")
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_CHECKED_INLINE = MEGABYTE // 4


@asynccontextmanager
async def serving(service: Served) -> AsyncIterator[str]:
    """Listens, and gives the URL."""
    bodies = Bodies()
    api, alarms, models = _Api(service, bodies), AlarmsApi(service, bodies), ModelsApi(service, bodies)
    filters, detector = "key source output severity", "/v1/detectors/{detector}"
    # Each with its query parameters.
    endpoints: list[tuple[str, Handler, str]] = [
        ("POST /v1/streams/{stream}/events", api.post_events, ""),
        ("GET /v1/alerts", api.alerts, f"{filters} since until after before limit"),
        ("POST /v1/alerts/{id}/accept", models.rule, "for"),
        ("POST /v1/alerts/{id}/{ruling:reject|undo}", models.rule, ""),
        ("GET /v1/alarms", alarms.listed, f"{filters} all limit"),
        ("GET /v1/alarms/load", alarms.load, ""),
        ("POST /v1/alarms/ack", alarms.acknowledge_all, filters),
        ("POST /v1/alarms/{id}/ack", alarms.acknowledge, ""),
        ("POST /v1/alarms/{id}/clear", alarms.clear, ""),
        ("GET /v1/silences", alarms.silences, ""),
        ("POST /v1/silences", alarms.silence, ""),
        ("DELETE /v1/silences/{id}", alarms.end_silence, ""),
        ("GET /v1/dead-letters", api.dead_letters, "after limit"),
        ("POST /v1/dead-letters/replay", api.replay, ""),
        (r"POST /v1/dead-letters/{id:\d{1,18}}/replay", api.replay, ""),
        (f"GET {detector}/model", models.model, "version"),
        (f"GET {detector}/models", models.models, ""),
        (f"GET {detector}/diff", models.diff, "version"),
        (f"POST {detector}/relearn", models.relearn, ""),
        (f"DELETE {detector}/relearn", models.stop_relearning, ""),
        (f"POST {detector}/restore", models.restore, ""),
        (f"GET {detector}/graph", models.graph, ""),
        (f"GET {detector}/key", models.key, "key"),
        ("GET /v1/sinks/{sink}/set-aside", api.set_aside, "after limit"),
        ("POST /v1/sinks/{sink}/set-aside/resend", api.resend, ""),
        ("GET /v1/status", api.status, ""),
    ]
    app = web.Application(middlewares=[api.guarded], client_max_size=2**40)
    app.add_routes([_route(*endpoint) for endpoint in endpoints])
    # Probes and browsers add parameters of their own.
    app.add_routes([
        web.get("/healthz", api.health),
        web.get("/readyz", api.readiness),
        web.get("/metrics", api.metrics),
        web.get(rf"/{{file:({'|'.join(re.escape(file.name) for file in _PAGE.iterdir())})?}}", api.page),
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


def _route(request_line: str, handler: Handler, parameters: str) -> web.RouteDef:
    @wraps(handler)
    async def checked(request: web.Request) -> web.StreamResponse:
        asking.check_query(request, parameters.split())
        return await handler(request)

    method, path = request_line.split()
    return web.route(method, path, checked)


@lru_cache(maxsize=64)
def _decoder(stream: str) -> Decoder:
    """Kept, or each request would compile the stream's pattern again. Only the event loop may use it."""
    return Decoder(stream)


async def _counted(body: bytes, stream: str) -> tuple[int, int]:
    if len(body) < _CHECKED_INLINE:
        return _decoder(stream).count(body)
    return await asyncio.to_thread(lambda: Decoder(stream).count(body))


class _Api:
    def __init__(self, service: Served, bodies: Bodies) -> None:
        self._service, self._worker, self._ledger = service, service.worker, service.ledger
        self._bodies = bodies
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
        stream = asking.named(request, "stream", service.options.streams)
        if service.intake.overloaded:
            raise RefusalError(429, "the backlog has reached max_backlog", Retry_After="1")
        async with self._bodies.received(request, service.options.http.max_body) as body:
            try:
                count, unreadable = await _counted(body, json.dumps(service.options.streams[stream]))
                await service.intake.post(journal.pack(stream.encode(), b"", body))
            except (LimitError, DataError) as error:
                status = 413 if isinstance(error, LimitError) else 400
                raise RefusalError(status, f"the body is refused: {error}") from None
            except NotStoredError as error:
                raise RefusalError(503, str(error), Retry_After="5") from None
        return web.json_response({"accepted": count, "unreadable": unreadable}, status=202)

    async def alerts(self, request: web.Request) -> web.Response:
        filters, after, limit = asking.filters(request), self._after(request), asking.limit(request)
        filters |= {
            name: iso(asking.instant(time, name))
            for name in ("since", "until")
            if (time := request.query.get(name))
        }
        if filters or "before" in request.query:
            before = self._ledger.seq_of(request.query.get("before", ""))
            found = await asyncio.to_thread(self._ledger.search, filters, after, before, limit)
        else:
            found = [alert.json for alert in await asyncio.to_thread(self._ledger.alerts, after, limit)]
        return web.json_response(text=f"[{', '.join(found)}]")

    def _after(self, request: web.Request) -> int | None:
        """An id of another state directory precedes all of ours."""
        return self._ledger.seq_of(request.query["after"]) or 0 if "after" in request.query else None

    async def set_aside(self, request: web.Request) -> web.Response:
        sink, after = self._delivery(request).name, self._after(request) or 0
        listed = await asyncio.to_thread(self._ledger.set_aside, sink, after, asking.limit(request))
        return web.json_response([json.loads(alert.json) | {"answer": answer} for alert, answer in listed])

    async def resend(self, request: web.Request) -> web.Response:
        (delivery := self._delivery(request)).resend()
        return web.json_response({"resending": delivery.set_aside}, status=202)

    def _delivery(self, request: web.Request) -> Courier[Sink]:
        return self._service.deliveries[asking.named(request, "sink", self._service.deliveries)]

    async def dead_letters(self, request: web.Request) -> web.Response:
        after, limit = asking.number(request, "after"), asking.limit(request)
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

    async def status(self, request: web.Request) -> web.Response:
        return web.json_response(metrics.status(self._service, await self._active()))

    async def _active(self) -> metrics.Active:
        """The other figures must still be there when the disk fails."""
        with suppress(TimeoutError, *STORAGE_ERRORS):
            return await asyncio.wait_for(asyncio.to_thread(self._ledger.alarms.counts), 2)
        return None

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
            body=metrics.exposition(self._service, await self._active()),
            headers={"Content-Type": metrics.CONTENT_TYPE},
        )

    async def page(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "page.html"
        text = await asyncio.to_thread((_PAGE / name).read_text, "utf-8")
        return web.Response(text=text, content_type=_PAGE_TYPES[name.partition(".")[2]])
