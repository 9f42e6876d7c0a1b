"""What every sink offers. It says of each alert whether it took it, or raises if it can take none now."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.reading import Section
from ettflow.daemon.settings.values import Text, Texts

# Takes alerts as JSON, and tries the first one or more. For each it gives None, or the answer of a refusal.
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

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        raise NotImplementedError
