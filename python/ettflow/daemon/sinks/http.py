"""Requests to a sink's URL."""

import re
import time
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import quote, urljoin

import aiohttp
from yarl import URL

from ettflow.daemon.settings.sections import Tokened
from ettflow.daemon.settings.values import SECOND, Duration, require, split_url
from ettflow.daemon.sinks.addressed import Addressed
from ettflow.daemon.sinks.base import UnavailableError

# The answers that may fault this one request. Any other, such as 401 or 404, would meet all alike.
_REFUSALS = (400, 413, 422)
# These keep the method and the body.
_REDIRECTS, _MOST_REDIRECTS = (307, 308), 5
_LONGEST_RETRY_AFTER = 3600
_READ_OF_ANSWER = 4096


class Answer(NamedTuple):
    is_refusal: bool
    said: str
    time: int | None  # by the peer's clock

    def accepted(self) -> str:
        if self.is_refusal:
            raise UnavailableError(self.said)
        return self.said


@dataclass(kw_only=True)
class Endpoint(Addressed, Tokened):
    timeout: Duration = 10 * SECOND

    def __post_init__(self) -> None:
        Tokened.__post_init__(self)
        Addressed.__post_init__(self)
        require(self.timeout, "timeout must be above 0")
        if split_url(self.target, "http", "https").username and self.token:
            raise ValueError("give a token or a user in the url, not both")

    @asynccontextmanager
    async def client(self, *secrets: str) -> AsyncIterator["Client"]:
        """No answer will repeat these secrets, nor its own."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        timeout = aiohttp.ClientTimeout(total=self.timeout / SECOND)
        async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
            yield Client(session, self.target, lambda text: self.without_secrets(text, self.token, *secrets))


class Client:
    def __init__(self, session: aiohttp.ClientSession, target: str, quoted: Callable[[str], str]) -> None:
        self._session, self._target, self._quoted = session, target, quoted

    async def request(self, method: str, path: str, body: str | None, headers: Mapping[str, str]) -> Answer:
        """`path` is added to the URL. It raises unless the answer is yes, or refuses this one request."""
        try:
            return await self._request(method, _as_written(self._target + path), body, headers)
        except aiohttp.ClientConnectorError as error:
            whom = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            raise UnavailableError(f"no connection{whom}: {error.os_error}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise UnavailableError(f"the proxy answered {error.status}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # Its text may quote the URL, which may be secret.
            raise UnavailableError(f"no answer: {type(error).__name__}") from None

    async def _request(self, method: str, url: URL, body: str | None, headers: Mapping[str, str]) -> Answer:
        for _ in range(_MOST_REDIRECTS):
            request = self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            )
            async with request as answer:
                if answer.status in _REDIRECTS and "Location" in answer.headers:
                    url = _redirected(url, answer.status, answer.headers["Location"])
                    continue
                said, date = f"it answered {answer.status}", _date(answer.headers.get("Date", ""))
                if 200 <= answer.status < 300:
                    return Answer(False, said, date and date * SECOND)
                said += await self._start_of(answer)
                if answer.status in _REFUSALS and "Retry-After" not in answer.headers:
                    return Answer(True, said, None)
                raise UnavailableError(said, _seconds(answer.headers.get("Retry-After", "")))
        raise UnavailableError("it redirects too many times")

    async def _start_of(self, answer: aiohttp.ClientResponse) -> str:
        text = ""
        with suppress(aiohttp.ClientError, TimeoutError):
            text = self._quoted((await answer.content.read(_READ_OF_ANSWER)).decode(errors="replace"))
        return text and f": {text}"


def _as_written(text: str) -> URL:
    """yarl would decode an escape such as %2F, and so break a signed URL.

    >>> str(_as_written("https://bücher.example/a%2Fb c?sig=x%2Fy%3D"))
    'https://xn--bcher-kva.example/a%2Fb%20c?sig=x%2Fy%3D'
    """
    origin, rest = re.findall(r"(?s)^([^/]*//[^/?#]*)([^#]*)", text)[0]
    return URL(str(URL(origin)).rstrip("/") + quote(rest, safe="%/?:@!$&'()*+,;=[]"), encoded=True)


def _redirected(url: URL, status: int, location: str) -> URL:
    """The token and the alert go to no other host, and never from TLS to none."""
    with suppress(ValueError, IndexError):
        target = _as_written(urljoin(str(url), location))
        if target.host == url.host and target.scheme in (url.scheme, "https"):
            return target if target.user else target.with_user(url.user).with_password(url.password)
    raise UnavailableError(f"it answered {status}, for another host or without TLS, which is not followed")


def _proxy_for(url: URL) -> str | None:
    """aiohttp's own way would also send the passwords in ~/.netrc."""
    proxies = urllib.request.getproxies()
    if not (proxy := proxies.get(url.scheme, proxies.get("all"))):
        return None
    if urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _date(text: str) -> int | None:
    with suppress(ValueError):
        return round(parsedate_to_datetime(text).timestamp())
    return None


def _seconds(retry_after: str) -> float:
    """It is a number of seconds, or a date."""
    is_number = retry_after.strip().isdecimal()
    wait = float(retry_after) if is_number else (_date(retry_after) or 0) - time.time()
    return min(max(wait, 0), _LONGEST_RETRY_AFTER)
