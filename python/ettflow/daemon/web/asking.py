"""Reads what a request asks for. Whatever is wrong in it is a refusal that names the cause."""

import json
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from aiohttp import web

from ettflow._core import duration_nanos, plain_name
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.state.alarms import SEVERITIES
from ettflow.daemon.web.bodies import Bodies
from ettflow.daemon.web.guard import RefusalError
from ettflow.errors import Error

ENGINE_SECONDS = 20
_MAX_LIST = 10_000
_MAX_ORDER = 2**14


def require_known(given: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise RefusalError(400, f"unknown {what} {unknown[0][:80]!r}. It takes {', '.join(known) or 'none'}")


def check_query(request: web.Request, known: Collection[str]) -> None:
    require_known(request.query, known, "query parameter")
    if twice := [name for name in known if len(request.query.getall(name, ())) > 1]:
        raise RefusalError(400, f"{twice[0]} is given twice")


def named(request: web.Request, kind: str, known: Collection[str]) -> str:
    if (name := request.match_info[kind]) not in known:
        raise RefusalError(404, f"there is no such {kind}. The {kind}s are {', '.join(known) or 'none'}")
    return name


def limit(request: web.Request) -> int:
    return number(request, "limit", _MAX_LIST) or 1000


def number(request: web.Request, name: str, most: int = 2**62) -> int | None:
    text = request.query.get(name)
    if text is not None and not (text.isdecimal() and len(text) < 100):
        raise RefusalError(400, f"{name} must be a whole number")
    return None if text is None else min(int(text), most)


def choice(request: web.Request, name: str, words: Collection[str]) -> str | None:
    if (word := request.query.get(name)) and word not in words:
        raise RefusalError(400, f"{name} must be one of {', '.join(words)}")
    return word or None


def filters(request: web.Request) -> dict[str, str]:
    """An empty one, as a form sends, is none."""
    names = {name: spelled(request.query.get(name), name) for name in ("key", "source", "output")}
    return {
        name: value
        for name, value in (names | {"severity": choice(request, "severity", SEVERITIES) or ""}).items()
        if value
    }


def spelled(given: object, name: str) -> str:
    """As an event would spell it, or else empty."""
    try:
        return plain_name(json.dumps(given), name) or ""
    except Error as error:
        raise RefusalError(400, f"{name}: {error}") from None


def duration(given: object, name: str) -> int:
    try:
        if nanos := duration_nanos(json.dumps(given), name):
            return nanos
    except Error as error:
        raise RefusalError(400, str(error)) from None
    raise RefusalError(400, f"{name} must be longer than no time")


def instant(given: object, name: str) -> int:
    """In ISO 8601, where no zone means UTC, or in seconds since 1970."""
    text, epoch = str(given).strip(), datetime.fromtimestamp(0, UTC)
    try:
        if re.fullmatch(r"\d{9,}(\.\d*)?", text):
            time = epoch + timedelta(seconds=float(text))
        else:
            # In a query, an offset's + comes as a blank.
            time = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (?=\d\d:?\d\d$)", r"\1+", text))
        nanos = (time.replace(tzinfo=time.tzinfo or UTC) - epoch) // timedelta(microseconds=1) * 1000
    except (ValueError, OverflowError):
        raise RefusalError(
            400, f"{name} must be a time such as 2027-01-15T08:00:00Z, or seconds since 1970"
        ) from None
    return max(-(2**32) * SECOND, min(nanos, 2**32 * SECOND))


async def order(request: web.Request, bodies: Bodies, known: Collection[str]) -> dict[str, Any]:
    """A small JSON object, which may be left out."""
    if not request.body_exists:
        return {}
    async with bodies.received(request, _MAX_ORDER) as body:
        try:
            given = json.loads(body)
        except (ValueError, RecursionError):
            given = None
    if not isinstance(given, dict):
        raise RefusalError(400, f"the body must be a JSON object, with any of {', '.join(known)}")
    require_known(given, known, "field")
    return given
