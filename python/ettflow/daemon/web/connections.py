"""Bounds the open connections, so that silent ones cannot take every file descriptor."""

import asyncio
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

_MOST = 1024


class Connections:
    """A new one past the bound takes the place of the one that has been idle longest."""

    def __init__(self, server: web.Server) -> None:
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST if allowed == resource.RLIM_INFINITY else min(allowed // 4, _MOST)
        # asyncio takes this many at a time, a few times over before the first is closed.
        self.backlog = max(min(self._most // 2, 128), 1)
        self._server = server
        # Whether each is in a request, least recently used first.
        self._open: dict[web.RequestHandler, bool] = {}

    def new(self) -> asyncio.Protocol:
        if len(self._open) >= self._most:
            self._make_room()
        self._open[handler := self._server()] = False
        return handler

    def _make_room(self) -> None:
        handlers = list(self._open)
        # The newest may have no transport yet.
        for handler in handlers[: -self.backlog]:
            if not handler.transport:
                del self._open[handler]
        if len(self._open) >= self._most:
            handlers = [handler for handler in self._open if handler.transport]
            if oldest := min(handlers, key=self._open.__getitem__, default=None):
                del self._open[oldest]
                oldest.transport.abort()  # type: ignore[union-attr]

    @contextmanager
    def using(self, request: web.Request) -> Iterator[None]:
        self._mark(request.protocol, True)
        try:
            yield
        finally:
            self._mark(request.protocol, False)

    def _mark(self, handler: web.RequestHandler, is_busy: bool) -> None:
        if self._open.pop(handler, None) is not None:
            self._open[handler] = is_busy
