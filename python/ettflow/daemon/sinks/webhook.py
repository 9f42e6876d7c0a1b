"""A POST for each alert, or for each message about alarms."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.reading import Section, under
from ettflow.daemon.settings.values import File, Text, read_secret, require
from ettflow.daemon.sinks.base import Outlet, Send
from ettflow.daemon.sinks.http import Answer, Client, Endpoint
from ettflow.daemon.sinks.template import JSON, Body, check_fields, fill
from ettflow.support.wording import printable

_OUR_HEADERS = ("content-length", "transfer-encoding", "host")


@dataclass(kw_only=True)
class Header(Section):
    """Text with fields in it, or else a table that says where a secret is."""

    file: File | None = None
    env: Text | None = None
    text: str = field(init=False, repr=False, default="")

    @classmethod
    def read(cls, given: object, folder: Any) -> "Header":
        header = cls() if isinstance(given, str) else super().read(given, folder)
        header.text = (
            given if isinstance(given, str) else read_secret("header", header.file, header.env) or ""
        )
        require(
            header.text and header.text.isprintable(),
            "it must be text on one line, or a table with file or env",
        )
        return header

    @property
    def is_secret(self) -> bool:
        return bool(self.file or self.env)


@dataclass(kw_only=True)
class WebhookSink(Outlet, Endpoint):
    body: Annotated[Any, lambda given: given] = None
    headers: dict[str, Header] = field(default_factory=dict)

    @property
    def gets_alarms(self) -> bool:
        return self.send == "alarms" or (self.send is None and self.body is not None)

    def __post_init__(self) -> None:
        Outlet.__post_init__(self)
        Endpoint.__post_init__(self)
        for name, header in self.headers.items():
            with under(f"headers.{name}"):
                require(name.lower() not in _OUR_HEADERS, "the daemon sets it by itself")
                require(name.lower() != "authorization" or not self.token, "give it or a token, not both")
                check_fields("" if header.is_secret else header.text, self.gets_alarms)
        with under("body"):
            check_fields(self.body, self.gets_alarms)
            self._body()

    def _body(self) -> Body | None:
        types = [header.text for name, header in self.headers.items() if name.lower() == "content-type"]
        return None if self.body is None else Body(self.body, next(iter(types), None))

    def _client(self) -> Any:
        return self.client(*(header.text for header in self.headers.values() if header.is_secret))

    async def _post(self, client: Client, item: str) -> Answer:
        fields, body = json.loads(item), self._body()
        headers = {"Content-Type": body.content_type if body else JSON, "Idempotency-Key": fields["id"]}
        for name, header in self.headers.items():
            headers[name.title()] = header.text if header.is_secret else fill(header.text, fields, printable)
        return await client.request("POST", "", body.filled(fields) if body else item, headers)

    @asynccontextmanager
    async def connect(self, name: str, broker: Broker | None) -> AsyncIterator[Send]:
        async def send(items: Sequence[str]) -> list[str | None]:
            answer = await self._post(client, items[0])
            return [answer.said if answer.is_refusal else None]

        async with self._client() as client:
            yield send

    async def test(self, name: str, broker: Broker | None, sample: str) -> str:
        async with self._client() as client:
            return (await self._post(client, sample)).accepted()
