"""What every sink offers. It says how many alerts it took, or raises to say whether trying again can help."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.values import Names, Section

# Takes alerts as JSON, delivers the first one or more, and gives their number.
Send = Callable[[Sequence[str]], Awaitable[int]]


class UnavailableError(Exception):
    """Worth trying again."""


class RefusedError(Exception):
    """The first alert will never be taken."""


class Sink(Section):
    """Its fields are the keys of its section."""

    type: str
    sources: Names | None = None

    @abstractmethod
    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]: ...
