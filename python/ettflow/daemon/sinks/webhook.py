"""A POST for each alert."""

import json
import re
import time
import urllib.request
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from urllib.parse import quote, unquote, urljoin

import aiohttp
from yarl import URL

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.sections import Tokened
from ettflow.daemon.settings.values import SECOND, Duration, File, Text, read_secret, require, split_url
from ettflow.daemon.sinks.base import Send, Sink, UnavailableError
from ettflow.support.wording import printable

# The answers that may fault this one alert. Any other, such as 401 or 404, would meet every alert alike.
_REFUSALS = (400, 413, 422)
# These keep the method and the body.
_REDIRECTS, _MOST_REDIRECTS = (307, 308), 5
_LONGEST_RETRY_AFTER = 3600
_READ_OF_ANSWER, _SHOWN_OF_ANSWER = 4096, 200


@dataclass(kw_only=True)
class WebhookSink(Sink, Tokened):
    url: Text | None = None
    url_file: File | None = None
    url_env: Text | None = None
    timeout: Duration = 10 * SECOND
    _target: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.timeout, "timeout must be above 0")
        secret = read_secret("url", self.url_file, self.url_env)
        if bool(secret) == bool(self.url):
            raise ValueError("give one of url, url_file and url_env")
        self._target = secret or self.url or ""
        if split_url(self._target, "http", "https").username and self.token:
            raise ValueError("give a token or a user in the url, not both")

    @asynccontextmanager
    async def connect(self, name: str, broker: Broker | None) -> AsyncIterator[Send]:
        async def send(alerts: Sequence[str]) -> list[str | None]:
            try:
                return [await self._post(session, alerts[0])]
            except aiohttp.ClientConnectorError as error:
                whom = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
                raise UnavailableError(f"no connection{whom}: {error.os_error}") from None
            except aiohttp.ClientHttpProxyError as error:
                raise UnavailableError(f"the proxy answered {error.status}") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                # Its text may quote the URL, which may be secret.
                raise UnavailableError(f"no answer: {type(error).__name__}") from None

        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self.timeout / SECOND)
        ) as session:
            yield send

    async def _post(self, session: aiohttp.ClientSession, alert: str) -> str | None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": json.loads(alert)["id"]}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        url = _as_written(self._target)
        for _ in range(_MOST_REDIRECTS):
            request = session.post(
                url, data=alert, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            )
            async with request as answer:
                if answer.status in _REDIRECTS and "Location" in answer.headers:
                    url = _redirected(url, answer.status, answer.headers["Location"])
                    continue
                if 200 <= answer.status < 300:
                    return None
                said = f"it answered {answer.status}{await self._quoted(answer)}"
                if answer.status in _REFUSALS and "Retry-After" not in answer.headers:
                    return said
                raise UnavailableError(said, _seconds(answer.headers.get("Retry-After", "")))
        raise UnavailableError("it redirects too many times")

    async def _quoted(self, answer: aiohttp.ClientResponse) -> str:
        """The start of its body, without any secret of ours that it repeats."""
        text = ""
        with suppress(aiohttp.ClientError, TimeoutError):
            text = (await answer.content.read(_READ_OF_ANSWER)).decode(errors="replace")
        parts = [self.token or "", *re.split("[/?&=:@]", self._target)]
        for secret in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
            text = text.replace(secret, "…") if len(secret) > 5 or (secret and secret == self.token) else text
        text = printable(" ".join(text.split()))[:_SHOWN_OF_ANSWER]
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


def _seconds(retry_after: str) -> float:
    """It is a number of seconds, or a date."""
    with suppress(ValueError):
        is_number = retry_after.strip().isdecimal()
        wait = (
            float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
        return min(max(wait, 0), _LONGEST_RETRY_AFTER)
    return 0
