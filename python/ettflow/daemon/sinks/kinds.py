"""The table of sinks, by the `type` of their section."""

from pathlib import Path

from ettflow.daemon.settings.reading import table, under
from ettflow.daemon.settings.values import one_of
from ettflow.daemon.sinks.base import Sink
from ettflow.daemon.sinks.lines import FileSink, StdoutSink
from ettflow.daemon.sinks.mqtt import MqttSink
from ettflow.daemon.sinks.webhook import WebhookSink

KINDS: dict[str, type[Sink]] = {
    "file": FileSink,
    "stdout": StdoutSink,
    "mqtt": MqttSink,
    "webhook": WebhookSink,
}


class AnySink(Sink):
    """Reads a section as the kind that it names."""

    @classmethod
    def read(cls, given: object, folder: Path) -> Sink:  # type: ignore[override]
        named = table(given).get("type")
        with under("type"):
            kind = KINDS[one_of(*KINDS)(named)]
        return kind.read(given, folder)
