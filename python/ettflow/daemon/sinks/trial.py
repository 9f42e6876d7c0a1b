"""`check --send-test`."""

import asyncio
import secrets
import time
from collections.abc import Mapping

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.sections import Mqtt
from ettflow.daemon.sinks.addressed import Addressed
from ettflow.daemon.sinks.base import Sink, UnavailableError
from ettflow.daemon.sinks.messages.wording import sample

_PATIENCE = 60


async def try_out(sinks: Mapping[str, Sink], mqtt: Mqtt | None) -> dict[str, tuple[bool, str]]:
    """For each sink, whether it took a test, and what it answered. Its filters do not apply."""

    async def answer(name: str, sink: Sink) -> tuple[bool, str]:
        if isinstance(sink, Addressed) and sink.is_unread:
            return False, "it was not tried, as only the running service can read its URL"
        try:
            broker = Broker(mqtt, instance) if mqtt and sink.published else None
            async with asyncio.timeout(_PATIENCE):
                # Under another client id, or it would push the running daemon's sink off the broker.
                return True, await sink.test(
                    f"{name}-test", broker, sample(f"{instance}-test", time.time_ns(), sink.gets_alarms)
                )
        except UnavailableError as error:
            return False, str(error)
        except TimeoutError:
            return False, f"no answer in {_PATIENCE} s"

    instance = secrets.token_hex(6)
    return dict(zip(sinks, await asyncio.gather(*(answer(*each) for each in sinks.items())), strict=True))
