"""Decides who may ask."""

import base64
import hmac
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from ettflow.daemon.settings.sections import is_loopback

_OPEN_PATHS = ("/healthz", "/readyz")
_OF_A_PROXY = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto")
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class RefusalError(Exception):
    def __init__(self, status: int, why: str, **headers: str) -> None:
        self.response = web.json_response({"error": why}, status=status)
        self.response.headers.update({name.replace("_", "-"): value for name, value in headers.items()})


def admit(request: web.Request, token: str | None) -> None:
    """Raises unless the request is from a program or from our own page, with the token if there is one."""
    if _from_another_origin(request):
        raise RefusalError(403, "a page from another origin may not use this daemon")
    if token is None:
        # Otherwise a site could point its own name at 127.0.0.1, and be the same origin.
        if "Host" in request.headers and not (_is_local(request.headers["Host"]) or _is_proxied(request)):
            raise RefusalError(
                403,
                "with no token, the daemon answers only to loopback names. Set http.token_file",
            )
    elif request.path not in _OPEN_PATHS and not hmac.compare_digest(_offered(request), token.encode()):
        why = "give the token, as 'Authorization: Bearer TOKEN' or as the password of any user"
        raise RefusalError(401, why, WWW_Authenticate='Basic realm="ettflow", charset="UTF-8"')


def _from_another_origin(request: web.Request) -> bool:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):  # the browser's own word, which holds behind any proxy
        is_link = (request.method, request.path, headers.get("Sec-Fetch-Dest")) == ("GET", "/", "document")
        return site not in ("none", "same-origin") and not is_link
    hosts = {headers.get(name, "?").partition(",")[0].lower() for name in ("Host", "X-Forwarded-Host")}
    return "Origin" in headers and headers["Origin"].partition("://")[2].lower() not in hosts


def _is_proxied(request: web.Request) -> bool:
    """A page could set a proxy's headers too. But we speak no TLS, so it would be a page without.

    Browsers send Sec-Fetch-Site only over TLS or to localhost, and Origin with every POST.
    """
    headers = request.headers
    is_plain_page = request.method != "POST" or not headers.get("Origin", "https:").startswith("https:")
    return any(name in headers for name in _OF_A_PROXY) and ("Sec-Fetch-Site" in headers or not is_plain_page)


def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _offered(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""
