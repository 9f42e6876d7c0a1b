"""Receives the bodies of posts, within their limits."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.web.guard import RefusalError

# Bodies that are being received or stored may take this many times max_body between them.
_AT_ONCE = 4
_SECONDS = 60


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def received(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        chunks, size = [], 0

        def hold(more: int) -> None:
            nonlocal size
            size, self._held = size + more, self._held + more
            _check(size, limit)
            if self._held > _AT_ONCE * max(limit, MEGABYTE):
                raise RefusalError(429, "too much is being posted at once", Retry_After="1")

        _check(request.content_length or 0, limit)
        try:
            try:
                async with asyncio.timeout(_SECONDS):
                    async for chunk in request.content.iter_any():
                        chunks.append(chunk)
                        hold(len(chunk))
            except (TimeoutError, ConnectionError, web.RequestPayloadError):
                raise RefusalError(400, "the body did not arrive whole") from None
            body = b"".join(chunks)
            chunks.clear()
            if (encoding := request.headers.get("Content-Encoding", "").lower()) not in ("", "identity"):
                body = await asyncio.to_thread(_inflated, body, encoding, limit + 1)
                hold(len(body) - size)
            if not body or body.isspace():
                raise RefusalError(400, "the body is empty")
            yield body
        finally:
            self._held -= size


def _check(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, f"the body is larger than max_body, which is {limit:d} bytes")


def _inflated(body: bytes, encoding: str, most: int) -> bytes:
    """aiohttp would inflate all of it, on the loop, even for a request that is refused."""
    try:
        if encoding in ("gzip", "x-gzip"):
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
        if encoding == "deflate":
            inflated = (inflater := zlib.decompressobj()).decompress(body, most)
            if inflater.eof or len(inflated) == most:
                return inflated
            raise EOFError
    except (OSError, EOFError, zlib.error):
        raise RefusalError(400, f"the body is not whole {encoding}") from None
    raise RefusalError(415, "Content-Encoding must be gzip or deflate")
