"""A POST for each alert."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.sections import Tokened
from ettflow.daemon.settings.values import SECOND, Duration, File, Text, read_secret, require, split_url
from ettflow.daemon.sinks.base import RefusedError, Send, Sink, UnavailableError
from ettflow.daemon.system.backoff import Backoff

# The answers that fault this one alert. Any other, such as 401 or 404, would meet every alert alike.
_REFUSALS = (400, 413, 422)
# Proxies give those answers in passing too. This many tries take three to six seconds.
_TRIES_WHEN_REFUSED = 7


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
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        timeout = aiohttp.ClientTimeout(total=self.timeout / SECOND)

        async def post(alert: str) -> int:
            own = {"Idempotency-Key": json.loads(alert)["id"]}
            try:
                async with session.post(
                    self._target, data=alert, headers=own, allow_redirects=False
                ) as answer:
                    return answer.status
            except aiohttp.ClientConnectorError as error:
                raise UnavailableError(f"no connection: {error.os_error}") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                # Its text may quote the URL, which may be secret.
                raise UnavailableError(f"no answer: {type(error).__name__}") from None

        async def send(alerts: Sequence[str]) -> int:
            backoff, tries = Backoff(longest=5), 1
            while (status := await post(alerts[0])) in _REFUSALS:
                if tries == _TRIES_WHEN_REFUSED:
                    raise RefusedError(f"it answered {status}, the last of {tries} refusals")
                tries += 1
                await backoff.wait()
            if not 200 <= status < 300:
                raise UnavailableError(f"it answered {status}")
            return 1

        async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
            yield send
