"""The promise: through kills, a broker restart and a webhook outage, the alerts are exactly the library's."""

import http.client
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from daemon_rig import wait_for

import ettflow
from ettflow import Rules

EVENTS, KILLS, BATCH = 50_000, 20, 100
FIRST = 1_700_000_000_000
RULES = """
define stream {0} (device string, state string);
from every a={0}[state == 'a'] -> not {0}[device == a.device] for 250 milliseconds
select a.device as device insert into Silent;
"""
# Only HTTP has ids, for its sender's retries. Over MQTT a duplicate would give an alert too many, or too few.
SECTIONS = """
[streams.{0}]
time = "ts"
time_unit = "ms"
clock = "recorded"
lateness = "20ms"
idle_after = "1h"
{1}
[detectors.{0}]
streams = ["{0}"]
model = "model.ett"
[rules.{0}-rules]
file = "{0}.siddhi"
"""


def walk(seed):
    """Events a millisecond apart, slightly out of order, and one that takes the watermark past them."""
    chance = random.Random(seed)
    events = [
        {"device": f"m{chance.randrange(40)}", "state": chance.choice("abcd"), "ts": FIRST + number}
        for number in range(EVENTS)
    ]
    events.sort(key=lambda event: event["ts"] + chance.randrange(15))
    return [*events, {"device": "last", "state": "z", "ts": FIRST + 2 * EVENTS}]


def by_the_library(model, stream, events):
    alerts = model.copy().detect(events).alerts.to_pylist()
    silent = Rules(RULES.format(stream), time_unit="ms").process({stream: events}, time="ts")["Silent"]
    found = [(stream, alert["key"], alert["output"], alert["time"]) for alert in alerts]
    return found + [(f"{stream}-rules", row["device"], "Silent", row["_time"]) for row in silent.to_pylist()]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("kind", ["broker", "rabbitmq"], ids=["Mosquitto", "RabbitMQ"])
def test_no_alert_is_lost_added_or_changed(request, kind, daemon, webhook):
    broker = request.getfixturevalue(kind)
    model = ettflow.Detector(key="device", symbol="state", time="ts", time_unit="ms")
    model.teach(list("abca"), "first")
    model.teach(list("dddd"), "second")
    model.save(daemon.folder / "model.ett")
    sent = {"mqtt": walk(1), "http": walk(2)}
    expected = Counter(
        found for stream, events in sent.items() for found in by_the_library(model, stream, events)
    )
    assert len({(source, output) for source, _, output, _ in expected}) == 6
    for stream in sent:
        daemon.write(f"{stream}.siddhi", RULES.format(stream))
    streams = SECTIONS.format("mqtt", 'topics = ["plant/+"]') + SECTIONS.format("http", 'id = ["device"]')
    sinks = (
        f'[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"\n[sinks.file]\ntype = "file"\npath = "out"\n'
    )
    broker.start()

    def configuration(protocol):
        return f'{broker.section}protocol = "{protocol}"\n{streams}{sinks}'

    def publish(events):
        broker.publish(*((f"plant/{event['device']}", event) for event in events))

    def post(events):
        for start in range(0, len(events), BATCH):
            wait_for(lambda batch=events[start : start + BATCH]: ended.is_set() or accepted(batch))
            time.sleep(0.01)

    def accepted(batch):
        try:
            return daemon.offer("http", batch).status == 202
        except (OSError, http.client.HTTPException):
            return False

    chance, share, ended = random.Random(3), EVENTS // KILLS + 1, threading.Event()
    daemon.start(configuration("5"))
    with ThreadPoolExecutor(2) as senders:
        try:
            for kill in range(KILLS):
                shares = {
                    stream: events[kill * share : (kill + 1) * share] for stream, events in sent.items()
                }
                publishing, posting = (
                    senders.submit(publish, shares["mqtt"]),
                    senders.submit(post, shares["http"]),
                )
                webhook.answer = (lambda alert: 503) if 5 <= kill < 9 else (lambda alert: 200)
                time.sleep(chance.uniform(0, 0.4))
                daemon.kill()
                publishing.result()
                if kill % 7 == 3:  # and again, in the midst of recovering
                    daemon.start(until="/healthz").kill()
                daemon.start(configuration("3.1.1" if kill % 4 == 3 else "5"))
                if kill == 12:
                    broker.stop()
                    broker.start()
                posting.result()
        finally:
            ended.set()

    wait_for(lambda: daemon.metric("events_total") >= 2 * (EVENTS + 1))
    daemon.alerts(expected.total())
    wait_for(lambda: daemon.metric("outbox_depth") == 0)
    assert [daemon.metric("events_total", stream=stream) for stream in sent] == [EVENTS + 1] * 2
    assert daemon.metric("dead_letters_total") == daemon.metric("late_events_total") == 0
    alerts = daemon.alerts()
    assert expected == Counter(
        (a["source"], a["key"] or a["data"]["device"], a["output"], datetime.fromisoformat(a["time"]))
        for a in alerts
    )
    archived = [json.loads(line) for line in (daemon.folder / "out").read_text().splitlines()]
    for delivered in (webhook.received, archived):
        assert list(dict.fromkeys(map(json.dumps, delivered))) == list(map(json.dumps, alerts))
