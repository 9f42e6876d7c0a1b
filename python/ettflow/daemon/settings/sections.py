"""The sections `[http]`, `[mqtt]` and `[limits]`."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from ettflow.daemon.settings.reading import Section
from ettflow.daemon.settings.values import (
    DAY,
    MEGABYTE,
    SECOND,
    Duration,
    File,
    Limit,
    Size,
    Text,
    one_of,
    read_secret,
    require,
    split_url,
)

_LARGEST_MESSAGE = 256 * MEGABYTE


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(kw_only=True)
class Tokened(Section):
    token_file: File | None = None
    token_env: Text | None = None
    token: str | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.token = read_secret("token", self.token_file, self.token_env)


@dataclass(kw_only=True)
class Http(Tokened):
    listen: Text = "127.0.0.1:8080"
    max_body: Size = 8 * MEGABYTE

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError(
                f"listen must be a host and a port, such as '127.0.0.1:8080', not {self.listen!r}"
            )
        return host.strip("[]"), int(port)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.max_body <= _LARGEST_MESSAGE, "max_body must be at most 256MiB")
        if not is_loopback(self.address[0]) and not self.token:
            raise ValueError(f"to listen on {self.listen}, beyond loopback, give token_file or token_env")


@dataclass(kw_only=True)
class Mqtt(Section):
    url: Text
    protocol: Annotated[str, one_of("5", "3.1.1")] | None = None
    client_id: Text | None = None
    username: Text | None = None
    password_file: File | None = None
    password_env: Text | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    keepalive: Duration = 30 * SECOND
    max_payload: Size = MEGABYTE
    password: str | None = field(init=False, repr=False)

    @property
    def address(self) -> tuple[str, int]:
        url = split_url(self.url, "mqtt", "mqtts")
        return url.hostname or "", url.port or (8883 if self.tls else 1883)

    @property
    def tls_files(self) -> list[Path]:
        return [path for path in (self.ca_file, self.cert_file, self.key_file) if path]

    @property
    def tls(self) -> bool:
        return self.url.lower().startswith("mqtts:")

    def __post_init__(self) -> None:
        require(SECOND <= self.keepalive <= 3600 * SECOND, "keepalive must be from a second to an hour")
        require(self.max_payload <= _LARGEST_MESSAGE, "max_payload must be at most 256MiB")
        if "@" in self.url or not self.address:
            raise ValueError(
                "url must hold no user or password: give username, and password_file or password_env"
            )
        if not self.tls and self.tls_files:
            raise ValueError("certificates need a url that starts with mqtts://")
        self.password = read_secret("password", self.password_file, self.password_env)
        if self.password and not self.username:
            raise ValueError("a password needs a username")


@dataclass(kw_only=True)
class Limits(Section):
    max_backlog: Size = 64 * MEGABYTE
    keep_alerts: Duration = 30 * DAY
    max_alerts: Limit = 1_000_000
    max_alarms: Limit = 100_000
    keep_models: Limit = 10
    keep_dead_letters: Duration = 30 * DAY
    max_dead_letters: Limit = 100_000
    hook_timeout: Duration = 10 * SECOND

    def __post_init__(self) -> None:
        require(self.hook_timeout, "hook_timeout must be above 0")
