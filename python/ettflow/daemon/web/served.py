"""What the endpoints need of the service."""

from typing import Protocol

from ettflow.daemon.config import Config
from ettflow.daemon.engine.worker import Worker
from ettflow.daemon.sinks.base import Sink
from ettflow.daemon.sinks.courier import Courier
from ettflow.daemon.sources.intake import Intake
from ettflow.daemon.sources.mqtt import MqttSource
from ettflow.daemon.state.ledger import Ledger


class Served(Protocol):
    options: Config
    ledger: Ledger
    worker: Worker
    intake: Intake
    source: MqttSource
    deliveries: dict[str, Courier[Sink]]
    expired_dead_letters: int

    def hung(self) -> str | None: ...

    def faults(self) -> list[str]: ...

    def warnings(self) -> list[str]: ...

    async def follow_silences(self) -> None: ...
