"""The daemon's figures, for Prometheus and for the page. Any thread may read them."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ettflow.daemon.engine.checkup import missing_fields
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.state.alarms import SEVERITIES
from ettflow.daemon.system.clock import iso
from ettflow.daemon.web.served import Served

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# A figure's name, then its labels.
Figure = tuple[str, ...]
# How many alarms each source has of a severity, if that is known.
Active = list[tuple[str, str, int]] | None

# Each figure's labels, and its meaning. A source is a detector or a set of rules.
COUNTERS = {
    "events": ("stream", "Events taken in"),
    "duplicates": ("stream", "Events dropped for an id that was seen before"),
    "bad_clock": (
        "stream reason",
        "Events given their time of arrival, as theirs was missing, unset or future",
    ),
    "late_events": ("stream source", "Events that came behind the watermark"),
    "skipped_events": ("source", "Rows that steps or a classifier left with no key or symbol"),
    "dead_letters": ("stream reason", "Dead letters"),
    "dead_letters_expired": ("", "Dead letters that passed their retention"),
    "alerts": ("source kind", "Alerts"),
    "alerts_suppressed": ("source", "Alerts held back by a cool-down"),
    "alarms": ("source", "Alarms raised"),
    "keys_forgotten": ("source", "Keys freed after forget_after"),
    "partial_matches_dropped": ("source", "Partial matches dropped at max_partial_matches"),
    "mqtt_ignored": (
        "reason",
        "Messages that were redelivered, a copy for another filter, retained, or for no stream",
    ),
    "mqtt_ambiguous": ("", "Messages that were kept, though they may have come before"),
    "mqtt_qos0": ("", "Messages at QoS 0, which a crash or an outage may lose"),
    "sink_delivered": ("sink", "Alerts, messages or notices of alarms delivered"),
    "sink_missed": ("sink", "Alerts that were set aside, or were gone before the sink took them"),
}
GAUGES = {
    "ready": ("", "Whether /readyz finds no fault"),
    "hook_hung": ("", "Whether a hook has run for longer than hook_timeout"),
    "mqtt_connected": ("", "Whether the broker is connected, with every subscription granted"),
    "backlog_bytes": ("", "Journal that the engine has yet to handle"),
    "engine_lag_seconds": ("", "How far the engine is behind the gateway's clock"),
    "stream_lag_seconds": ("stream", "How old the latest event was when it arrived"),
    "last_event_seconds": ("stream", "When the latest event arrived, as a Unix time"),
    "watermark_seconds": ("source", "The time up to which events are handled, as a Unix time"),
    "buffered_events": ("source", "Events that wait for the watermark"),
    "live_keys": ("source", "Keys that have a token"),
    "tokens": ("source", "Live tokens"),
    "partial_matches": ("source", "Partial matches"),
    "active_alarms": ("source severity", "Alarms that are active, and not silenced"),
    "missing_fields": ("", "Fields that the configuration names, and no event has carried"),
    "outbox_depth": ("sink", "Alerts or notices of alarms that a sink has yet to take"),
    "sink_up": ("sink", "Whether the latest attempt on a sink worked"),
    "sink_failing": ("sink answer", "1 for a sink that is not up, with its answer"),
    "sink_set_aside": ("sink", "Alerts that a sink refused, and that can be sent again"),
}


def _figures(service: Served, active: Active) -> dict[Figure, float]:
    worker, router = service.worker, service.source.router
    figures: dict[Figure, float] = dict.fromkeys(map(tuple, worker.counters), 0)
    figures |= {tuple(figure): value for figure, value in worker.figures}
    figures |= {("mqtt_ignored", reason): count for reason, count in router.ignored.items()}
    figures["mqtt_ambiguous",], figures["mqtt_qos0",] = router.ambiguous, router.at_qos_0
    figures["ready",] = not service.faults()
    figures["hook_hung",] = bool(service.hung())
    figures["backlog_bytes",] = worker.backlog
    figures["engine_lag_seconds",] = worker.lag / SECOND
    figures["dead_letters_expired",] = service.expired_dead_letters
    figures["missing_fields",] = len(json.loads(worker.missing_fields))
    if active is not None:
        sources = [*service.options.detectors, *service.options.rules]
        figures |= {("active_alarms", source, severity): 0 for source in sources for severity in SEVERITIES}
        figures |= {("active_alarms", source, severity): count for source, severity, count in active}
    if service.options.mqtt:
        figures["mqtt_connected",] = not service.source.fault
    for name, delivery in service.deliveries.items():
        figures["sink_delivered", name], figures["sink_missed", name] = delivery.delivered, delivery.missed
        figures["outbox_depth", name], figures["sink_up", name] = delivery.depth, not delivery.fault
        figures["sink_set_aside", name] = delivery.set_aside
        if fault := delivery.fault:
            figures["sink_failing", name, fault] = 1
    return figures


@dataclass(eq=False)
class _Collector(Collector):
    figures: dict[Figure, float]

    def collect(self) -> Iterator[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, (labels, meaning) in (COUNTERS | GAUGES).items():
            kind = CounterMetricFamily if name in COUNTERS else GaugeMetricFamily
            families[name] = kind(f"ettflow_{name}", meaning, labels=labels.split())
        for (name, *values), value in sorted(self.figures.items()):
            families[name].add_metric(values, value)
        yield from families.values()


def exposition(service: Served, active: Active) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(_figures(service, active)))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def status(service: Served, active: Active) -> dict[str, Any]:
    """The same figures by stream, source and sink, with what only words can say."""
    groups: dict[str, dict[str, dict[str, Any]]] = {
        "stream": {name: {} for name in service.options.streams},
        "source": json.loads(service.worker.summaries),
        "sink": {name: {"type": d.options.type, "fault": d.fault} for name, d in service.deliveries.items()},
    }
    for (name, *values), value in _figures(service, active).items():
        label = (COUNTERS | GAUGES)[name][0].partition(" ")[0]
        if label in groups and (entry := groups[label].get(values[0])) is not None:
            entry[name] = entry.get(name, 0) + (int(value) if value == int(value) else value)
    missing = missing_fields(service.worker.missing_fields)
    troubles = {"faults": service.faults(), "warnings": service.warnings(), "missing_fields": missing}
    return {"time": iso(time.time_ns()), **troubles} | {f"{k}s": v for k, v in groups.items()}
