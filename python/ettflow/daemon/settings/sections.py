"""The sections `[http]`, `[mqtt]` and `[limits]`."""

import ipaddress
from typing import Annotated, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, model_validator

from ettflow.daemon.settings.values import (
    DAY,
    MEGABYTE,
    SECOND,
    Duration,
    File,
    Limit,
    Section,
    Size,
    Tokened,
    read_secret,
    split_url,
)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Http(Tokened):
    listen: str = "127.0.0.1:8080"
    max_body: Annotated[Size, Field(le=256 * MEGABYTE)] = pydantic.ByteSize(8 * MEGABYTE)

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError(
                f"listen must be a host and a port, such as '127.0.0.1:8080', not {self.listen!r}"
            )
        return host.strip("[]"), int(port)

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not is_loopback(self.address[0]) and not self.token:
            raise ValueError(f"to listen on {self.listen}, beyond loopback, give token_file or token_env")
        return self


class Mqtt(Section):
    url: str
    protocol: Annotated[Literal["5", "3.1.1"] | None, BeforeValidator(str)] = None
    client_id: Annotated[str, Field(min_length=1)] | None = None
    username: str | None = None
    password_file: File | None = None
    password_env: str | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    keepalive: Annotated[Duration, Field(ge=SECOND, le=3600 * SECOND)] = 30 * SECOND
    max_payload: Annotated[Size, Field(le=256 * MEGABYTE)] = pydantic.ByteSize(MEGABYTE)
    _password: str | None = None

    @property
    def address(self) -> tuple[str, int]:
        url = split_url(self.url, "mqtt", "mqtts")
        return url.hostname or "", url.port or (8883 if self.tls else 1883)

    @property
    def tls(self) -> bool:
        return self.url.lower().startswith("mqtts:")

    @property
    def password(self) -> str | None:
        return self._password

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "@" in self.url or not self.address:
            raise ValueError(
                "url must hold no user or password: give username, and password_file or password_env"
            )
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates need a url that starts with mqtts://")
        self._password = read_secret("password", self.password_file, self.password_env)
        if self._password and not self.username:
            raise ValueError("a password needs a username")
        return self


class Limits(Section):
    max_backlog: Size = pydantic.ByteSize(64 * MEGABYTE)
    keep_alerts: Duration = 30 * DAY
    max_alerts: Limit = 1_000_000
    keep_dead_letters: Duration = 30 * DAY
    max_dead_letters: Limit = 100_000
    hook_timeout: Annotated[Duration, Field(gt=0)] = 10 * SECOND
