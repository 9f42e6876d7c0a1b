"""What every sink offers. It says how many alerts it took, or raises to say whether trying again can help."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.reading import Section
from ettflow.daemon.settings.values import Text, Texts

# Takes alerts as JSON, delivers the first one or more, and gives their number.
Send = Callable[[Sequence[str]], Awaitable[int]]


class UnavailableError(Exception):
    """Worth trying again."""


class RefusedError(Exception):
    """The first alert will never be taken."""


@dataclass(kw_only=True)
class Sink(Section):
    """Its fields are the keys of its section."""

    type: Text
    sources: Texts | None = None

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        raise NotImplementedError
