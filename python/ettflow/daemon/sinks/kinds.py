"""The table of sinks, by the `type` of their section."""

from pathlib import Path

from ettflow.daemon.settings.reading import table, under
from ettflow.daemon.settings.values import one_of
from ettflow.daemon.sinks.alertmanager import AlertmanagerSink
from ettflow.daemon.sinks.base import Board, Outlet, Sink
from ettflow.daemon.sinks.courier import Courier, Surroundings
from ettflow.daemon.sinks.delivery import Delivery
from ettflow.daemon.sinks.homeassistant import HomeAssistantSink
from ettflow.daemon.sinks.lines import FileSink, StdoutSink
from ettflow.daemon.sinks.mirroring import Mirroring
from ettflow.daemon.sinks.mqtt import MqttSink
from ettflow.daemon.sinks.notify import NotifySink
from ettflow.daemon.sinks.telling import Telling
from ettflow.daemon.sinks.webhook import WebhookSink

KINDS: dict[str, type[Sink]] = {
    "file": FileSink,
    "stdout": StdoutSink,
    "mqtt": MqttSink,
    "webhook": WebhookSink,
    "notify": NotifySink,
    "alertmanager": AlertmanagerSink,
    "homeassistant": HomeAssistantSink,
}


class AnySink(Sink):
    """Reads a section as the kind that it names."""

    @classmethod
    def read(cls, given: object, folder: Path) -> Sink:  # type: ignore[override]
        named = table(given).get("type")
        with under("type"):
            kind = KINDS[one_of(*KINDS)(named)]
        return kind.read(given, folder)


def courier_for(name: str, sink: Sink, around: Surroundings) -> Courier[Sink]:
    if isinstance(sink, Board):
        return Mirroring(name, sink, around)
    assert isinstance(sink, Outlet), "there are only the two"
    return (Telling if sink.gets_alarms else Delivery)(name, sink, around)
