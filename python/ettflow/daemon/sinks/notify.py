"""Messages through Apprise, which knows Slack, Teams, Telegram, ntfy, e-mail and a hundred more."""

import json
import logging
import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.values import require
from ettflow.daemon.sinks.addressed import Addressed
from ettflow.daemon.sinks.base import Outlet, Send, UnavailableError
from ettflow.daemon.system.threads import own_thread

_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}


@dataclass(kw_only=True)
class NotifySink(Outlet, Addressed):
    @property
    def gets_alarms(self) -> bool:
        return True

    def __post_init__(self) -> None:
        Outlet.__post_init__(self)
        Addressed.__post_init__(self)
        require(self.send != "alerts", "it is for people, and takes only alarms")
        if not self.is_unread:
            count = len(self._services())
            require(count, "url is not one that Apprise knows, such as ntfys://ntfy.sh/TOPIC")
            require(count == 1, "give each URL a sink of its own, or one that fails would flood the others")

    def _services(self) -> Any:
        import apprise  # it takes 25 MB

        # Its mail plugin imports a module that Python 3.11 warns of, and its log quotes URLs.
        warnings.filterwarnings("ignore", "'imghdr' is deprecated")
        logging.getLogger("apprise").propagate = False
        services = apprise.Apprise(
            asset=apprise.AppriseAsset(app_id="ettflow", app_desc="ettflow", async_mode=False)
        )
        services.add(self.target)
        return services

    @asynccontextmanager
    async def connect(self, name: str, broker: Broker | None) -> AsyncIterator[Send]:
        def notify(message: dict[str, Any]) -> None:
            kind = "success" if message["state"] == "cleared" else _TYPES[message["severity"]]
            with services.notify(message["message"], message["title"], kind, body_format="text") as result:
                if not result:
                    said = " ".join(entry.message for entry in result.logs())
                    raise UnavailableError(self.without_secrets(said) or "Apprise could not send it")

        async def send(messages: Sequence[str]) -> list[None]:
            return [await run(lambda: notify(json.loads(messages[0])))]

        with own_thread("sink") as run:
            services = await run(self._services)
            yield send
