"""What every sink offers. It says of each thing whether it took it, or raises if it can take none now."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Protocol

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.reading import Section
from ettflow.daemon.settings.values import Duration, Limit, Text, Texts, Zone, one_of, require
from ettflow.daemon.state.alarms import SEVERITIES, Alarm, Notice

# Takes alerts or messages as JSON, and tries the first one or more. For each it gives None, or a refusal.
Send = Callable[[Sequence[str]], Awaitable[Sequence[str | None]]]


class UnavailableError(Exception):
    """The fault is not the alert's, so it is worth trying again."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


@dataclass(kw_only=True)
class Sink(Section):
    """Its fields are the keys of its section."""

    type: Text
    sources: Texts | None = None
    outputs: Texts | None = None
    severity: Annotated[str, one_of(*SEVERITIES)] = SEVERITIES[0]

    @property
    def gets_alarms(self) -> bool:
        return True

    @property
    def published(self) -> list[str]:
        """Filters that cover what it publishes to the broker, if it uses that."""
        return []

    def wants(self, source: str, severity: str, outputs: Callable[[], Sequence[str]]) -> bool:
        return (
            source in (self.sources or [source])
            and SEVERITIES.index(severity) >= SEVERITIES.index(self.severity)
            and (not self.outputs or any(output in self.outputs for output in outputs()))
        )

    def wants_alarm(self, alarm: Alarm) -> bool:
        return self.wants(alarm.source, alarm.severity, lambda: alarm.outputs)

    async def test(self, name: str, broker: Broker | None, sample: str) -> str:
        """Sends it one alert or message, and says what it answered. It raises unless that was yes."""
        raise NotImplementedError


@dataclass(kw_only=True)
class Outlet(Sink):
    """It is sent one thing after another: each alert, or messages about alarms."""

    send: Annotated[str, one_of("alerts", "alarms")] | None = None
    group_wait: Duration | None = None
    max_per_hour: Limit | None = None
    timezone: Zone | None = None

    @property
    def gets_alarms(self) -> bool:
        return self.send == "alarms"

    def __post_init__(self) -> None:
        for key in ("group_wait", "max_per_hour", "timezone"):
            require(
                self.gets_alarms or getattr(self, key) is None, f'{key} is for a sink with send = "alarms"'
            )

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        raise NotImplementedError

    async def test(self, name: str, broker: Broker | None, sample: str) -> str:
        async with self.connect(name, broker) as send:
            if refusal := (await send([sample]))[0]:
                raise UnavailableError(refusal)
        return "it was taken"


class Scene(NamedTuple):
    sources: Sequence[str]
    shown: Sequence[Alarm]
    notices: Sequence[Notice]  # since it was last shown one


class Display(Protocol):
    async def show(self, scene: Scene) -> None: ...

    async def until_stale(self) -> None:
        """Returns when it must be shown all again, though nothing has changed."""


@dataclass(kw_only=True)
class Board(Sink):
    """It shows which alarms are active now, and tells people by itself."""

    def open(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Display]:
        raise NotImplementedError
