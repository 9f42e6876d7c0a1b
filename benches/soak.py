"""Kills the daemon at random moments, among other troubles, and compares its alerts with a calm run's.

python benches/soak.py [--kills 1000] [--seed 1] [--rabbitmq]

It needs Linux, with libfaketime and leave to mount in a user namespace.
"""

import argparse
import http.client
import json
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests" / "rigs"))
from broker_rig import RabbitMq
from daemon_rig import Broker, Daemon, Webhook, wait_for
from machine_rig import SmallDisk, SteppedClock

Event = dict[str, Any]

EVENTS, BATCH, DEVICES = 100, 10, 20
FIRST = 1_700_000_000_000
HOUR, DAY = 3600, 86_400
STEPS = (HOUR, -HOUR, 3 * DAY, 40 * DAY, 400 * DAY, -400 * DAY, 0, 0)
# Two streams have times of their own. The third has times of arrival, and payloads that repeat.
STREAMS = ("mqtt", "http", "live")
RECORDED = 'time = "ts"\ntime_unit = "ms"\nclock = "recorded"\nlateness = "20ms"\nidle_after = "1h"'
CONFIGURATION = f"""
[streams.mqtt]
topics = ["plant/+"]
{RECORDED}
[streams.http]
id = ["device"]
{RECORDED}
[streams.live]
topics = ["live/{{device}}"]
fields = {{ state = "value" }}
[sinks.file]
type = "file"
path = "out"
"""
SOURCES = """
[detectors.{0}]
streams = ["{0}"]
key = "device"
symbol = "state"
decay = {{ time = "30m", key_events = 0 }}
teach = [{{ sequence = ["a", "b", "c"], output = "abc" }}, {{ sequence = ["d", "d", "d"], output = "ddd" }}]
[rules.{0}-rules]
file = "{0}.siddhi"
"""
SILENCE = """
define stream {0} (device string);
partition with (device of {0}) begin
  from every a={0} -> not {0} for {1} select a.device insert into Silent;
end;
"""


def traffic(rounds: int, seed: int) -> Iterator[dict[str, list[Event]]]:
    """Each round's events. Every device of `live` talks in each, so none is ever silent."""
    chance = random.Random(seed)
    for first in range(FIRST, FIRST + rounds * EVENTS, EVENTS):
        yield {
            stream: [
                {
                    "device": f"m{ts % DEVICES if stream == 'live' else chance.randrange(DEVICES)}",
                    "state": chance.choice("abcd"),
                    "ts": ts,
                }
                for ts in sorted(range(first, first + EVENTS), key=lambda ts: ts + chance.randrange(15))
            ]
            for stream in STREAMS
        }
    yield {stream: [{"device": "m0", "state": "z", "ts": 2 * FIRST}] for stream in STREAMS}


class Plant(ExitStack):
    def __init__(self, folder: Path, kind: type[Broker]) -> None:
        super().__init__()
        folder.mkdir()
        self.broker = self.enter_context(closing(kind(folder / "broker"))).start()
        self.webhook, self.daemon = self.enter_context(closing(Webhook())), Daemon(folder / "daemon")
        self.disk, self.clock = SmallDisk(self.daemon, 96), SteppedClock(folder)
        self.callback(self.disk.kill)
        self.callback(self.daemon.kill)
        for stream in STREAMS:
            gap = "20 sec" if stream == "live" else "100 milliseconds"
            self.daemon.write(f"{stream}.siddhi", SILENCE.format(stream, gap))
        self.unposted: list[list[Event]] = []
        self.start("5", "/readyz")

    def start(self, protocol: str, until: str | None) -> None:
        hook = f'[sinks.hook]\ntype = "webhook"\nurl = "{self.webhook.url}"\n'
        sections = CONFIGURATION + hook + "".join(map(SOURCES.format, STREAMS))
        text = f'{self.broker.section}protocol = "{protocol}"\n{sections}'
        self.daemon.start(text, until=until, env=self.clock.env)

    def publish(self, sent: dict[str, list[Event]], seconds: float = 0) -> None:
        timed = [(f"plant/{event['device']}", event) for event in sent["mqtt"]]
        bare = [(f"live/{event['device']}", event["state"]) for event in sent["live"]]
        client = self.broker.client()
        for start in range(0, len(timed), BATCH):
            self.broker.publish(*timed[start : start + BATCH], *bare[start : start + BATCH], client=client)
            time.sleep(seconds * BATCH / EVENTS)
        self.broker.dismiss(client)

    def post(self, events: list[Event], seconds: float = 0) -> bool:
        """Whether all are taken. As a sender should, it keeps the rest for its next try."""
        self.unposted += [events[start : start + BATCH] for start in range(0, len(events), BATCH)]
        with suppress(OSError, http.client.HTTPException):
            while self.unposted and self.daemon.offer("http", self.unposted[0]).status == 202:
                self.unposted.pop(0)
                time.sleep(seconds * BATCH / EVENTS * (len(self.unposted) < EVENTS / BATCH))
        return not self.unposted

    def outcome(self, events: int) -> tuple[dict[str, list[dict[str, Any]]], Counter[str]]:
        """Each sink's alerts, and each stream's count of events."""
        wait_for(lambda: self.daemon.answers("/readyz") and self.post([]), 300)
        with suppress(AssertionError):
            wait_for(lambda: self.daemon.metric("events_total") >= len(STREAMS) * events, 15)
        self.daemon.stop()  # before any device of `live` is really silent
        self.daemon.write("live.siddhi", SILENCE.format("live", "1 day"))
        self.start("5", "/readyz")
        wait_for(lambda: self.daemon.metric("outbox_depth") == 0, 300)
        counts = Counter(
            {stream: int(self.daemon.metric("events_total", stream=stream)) for stream in STREAMS}
        )
        lines = (self.daemon.folder / "out").read_text().splitlines()
        return {"file": list(map(json.loads, lines)), "webhook": self.webhook.received}, counts


def disturb(plant: Plant, rounds: list[dict[str, list[Event]]], chance: random.Random) -> Counter[str]:
    troubles, is_full, is_down = Counter[str](), False, False
    with ThreadPoolExecutor(2) as senders:
        for sent in rounds:
            sending = senders.submit(plant.publish, sent, 0.3), senders.submit(plant.post, sent["http"], 0.3)
            time.sleep(chance.uniform(0, 0.2))
            if chance.random() < 0.1:
                plant.clock.set(chance.choice(STEPS))
                troubles["settings of the clock"] += 1
            if chance.random() < (0.4 if is_full else 0.03):
                (plant.disk.free if is_full else plant.disk.fill)()
                troubles["full disks"] += (is_full := not is_full)
            if chance.random() < (0.2 if is_down else 0.03):
                troubles["sink outages"] += (is_down := not is_down)
                status = chance.choice([400, 429, 503]) if is_down else 200
                plant.webhook.answer = lambda alert, status=status: status
            time.sleep(chance.uniform(0, 0.2))
            assert plant.daemon.process.poll() is None, plant.daemon.log[-2000:]
            plant.daemon.kill()
            troubles["kills"] += 1
            for each in sending:
                each.result()
            # One in five of the next kills comes while it starts or recovers.
            plant.start(chance.choice(["5", "5", "3.1.1"]), None if chance.random() < 0.2 else "/healthz")
            if chance.random() < 0.03:
                plant.broker.stop()
                plant.broker.start()
                troubles["broker restarts"] += 1
    if is_full:
        plant.disk.free()
    plant.webhook.answer = lambda alert: 200
    return troubles


def identities(alerts: list[dict[str, Any]]) -> Counter[tuple[str, ...]]:
    """Of alerts that differ in id, or under one id in anything else. Times of arrival differ between runs."""
    distinct = {json.dumps(alert): alert for alert in alerts}.values()
    return Counter(
        (alert["source"], alert["key"], alert["output"], "" if "live" in alert["source"] else alert["time"])
        for alert in distinct
    )


def main(kills: int, seed: int, kind: type[Broker]) -> bool:
    rounds, events = list(traffic(kills, seed)), kills * EVENTS + 1
    with tempfile.TemporaryDirectory() as folder:
        with Plant(Path(folder, "calm"), kind) as plant:
            for sent in rounds:
                plant.publish(sent)
                wait_for(lambda: plant.post([]))
                plant.post(sent["http"])
            expected = identities(plant.outcome(events)[0]["file"])
        with Plant(Path(folder, "disturbed"), kind) as plant:
            troubles = disturb(plant, rounds[:-1], random.Random(seed))
            plant.publish(rounds[-1])
            plant.post(rounds[-1]["http"])
            delivered, counts = plant.outcome(events)
            missed = int(plant.daemon.metric("sink_missed_total"))
            ambiguous = plant.daemon.log.count("may have come before")
    print(", ".join(f"{count:,} {trouble}" for trouble, count in troubles.most_common()))
    print(
        f"{events:,} events sent on each stream, and taken: {dict(counts)}. Ambiguous openings: {ambiguous}"
    )
    print(f"{missed} alerts were reported as missed or set aside")
    faults = sum(count != events for count in counts.values())
    for sink, alerts in delivered.items():
        found = identities(alerts)
        lost, extra = (expected - found).total(), found - expected
        doubled = sum(count for alert, count in extra.items() if alert in expected)
        faults += lost + extra.total()
        print(
            f"{sink}: of {expected.total():,} alerts, {lost} lost, {doubled} doubled, "
            f"{extra.total() - doubled} false, and {len(alerts) - found.total():,} repeated under the same id"
        )
    return not faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rabbitmq", action="store_true", help="in place of Mosquitto")
    arguments = parser.parse_args()
    sys.exit(not main(arguments.kills, arguments.seed, RabbitMq if arguments.rabbitmq else Broker))
