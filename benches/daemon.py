"""The daemon's throughput, latency and memory, as a process of its own beside a real Mosquitto.

python benches/daemon.py [--soak SECONDS] [throughput] [trouble] [latency] [memory] [start] [wear]
"""

import argparse
import json
import re
import signal
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import paho.mqtt.client as paho
import psutil
from harness import in_turns, report, report_ceiling

sys.path.append(str(Path(__file__).parents[1] / "tests" / "rigs"))
from daemon_rig import Broker, Daemon, wait_for

MESSAGES = 100_000
KEYS = 100_000
STEPS = 32
BATCH = 1000
# Every event leaves its key a token, and "go" then "stop" alerts.
CONFIGURATION = f"""
[streams.s]
topics = ["plant/{{device}}/state"]
time = "ts"
time_unit = "ms"
lateness = "%s"
[detectors.d]
streams = ["s"]
key = "device"
symbol = "state"
teach = [
    {{ sequence = ["go", "stop"], output = "halt" }},
    {", ".join(f'{{ sequence = ["step-{step}", "never"], output = "never" }}' for step in range(STEPS))}
]
[sinks.out]
type = "%s"
%s
"""
TO_FILE = CONFIGURATION % ("1s", "file", 'path = "alerts.jsonl"')
TO_BROKER = CONFIGURATION % ("0s", "mqtt", 'topic = "alerts"')
STREAM = '[streams.s]\ntime = "ts"\ntime_unit = "ms"\n'
BINNED = f"""{STREAM}
[detectors.d]
streams = ["s"]
key = "device"
classifier = {{ type = "bins", column = "celsius", edges = [80], names = ["cool", "hot"] }}
teach = [{{ sequence = ["cool", "hot"], output = "heating" }}]
"""
RULED = f'{STREAM}[rules.r]\nfile = "r.siddhi"\n'
TOO_HOT = (
    "define stream s (device string, celsius double); from s[celsius > 80] select device insert into Hot;"
)


def fleet(first: int, count: int) -> list[dict[str, object]]:
    """Devices that report in turn, with an alert for each thousand events."""
    now = time.time_ns() // 10**6
    return [
        {"device": "canary", "state": ("go", "stop")[n % 1000], "ts": now}
        if n % 1000 < 2
        else {"device": f"device-{n % (KEYS + 1)}", "state": f"step-{n % STEPS}", "ts": now}
        for n in range(first, first + count)
    ]


@contextmanager
def rig() -> Iterator[tuple[Broker, Daemon]]:
    # Not in the system's temporary folder, which may be in memory, where a flush is free.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        broker, daemon = Broker(Path(folder, "broker").absolute()), Daemon(Path(folder, "daemon").absolute())
        try:
            yield broker.start(), daemon
        finally:
            daemon.kill()
            broker.close()


def queue_up(broker: Broker) -> None:
    """Leaves messages waiting for an absent subscriber, so that no publisher competes with it for a core."""
    client = broker.client(prepare=lambda client: client.max_inflight_messages_set(1000))
    for first in range(0, MESSAGES, 10_000):
        batch = [(f"plant/{event.pop('device')}/state", event) for event in fleet(first, 10_000)]
        broker.publish(*batch, client=client)


def bare_subscriber(port: int, path: Path, version: str, count: int) -> float:
    """Messages a second for paho alone, storing what has arrived in one commit and then acknowledging it."""
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS m (topic, payload)"
    )
    session, connect = {"clean_session": False}, {}
    if version == "5":
        properties = paho.Properties(paho.PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = 3600, 2**14
        session, connect = {"protocol": paho.MQTTv5}, {"clean_start": False, "properties": properties}
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "bare", manual_ack=True, **session)
    arrived, subscribed, stored = [], [], 0
    client.on_message = lambda _, __, message: arrived.append(message)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", port, **connect)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("plant/+/state", 1)
    began = time.perf_counter()
    while stored < count or not subscribed:
        client.loop(1)
        before = 0
        while before < len(arrived) < BATCH:
            before = len(arrived)
            client.loop_read()
        with database:
            database.executemany("INSERT INTO m VALUES (?, ?)", [(m.topic, m.payload) for m in arrived])
        for message in arrived:
            client.ack(message.mid, 1)
        stored += len(arrived)
        arrived.clear()
    took = time.perf_counter() - began
    client.disconnect()
    database.close()
    return count / took


def handled(daemon: Daemon, count: int) -> None:
    while daemon.get("/v1/status").json()["streams"]["s"]["events"] < count:
        time.sleep(0.02)


def throughput() -> None:
    peers = []
    for version in ("3.1.1", "5"):
        with rig() as (broker, daemon):
            bare_subscriber(broker.port, broker.folder / "bare.db", version, 0)
            daemon.start(f'{broker.section}protocol = "{version}"\n{TO_FILE}').stop()
            queue_up(broker)
            peers.append(bare_subscriber(broker.port, broker.folder / "bare.db", version, MESSAGES))
            broker.process.send_signal(signal.SIGSTOP)  # until the daemon has loaded
            daemon.start(until="/v1/detectors/d/key")
            began = time.perf_counter()
            broker.process.send_signal(signal.SIGCONT)
            handled(daemon, MESSAGES)
            report(
                f"MQTT {version}, QoS 1",
                MESSAGES / (time.perf_counter() - began),
                peers[-1],
                0.7,
                "messages/s",
            )
    report(f"HTTP, {BATCH:,} events a request", posted(TO_FILE, fleet), max(peers), 15, "events/s")


def posted(configuration: str, events: Callable[[int, int], list[dict[str, object]]]) -> float:
    """Events a second, from the first request until all are handled."""
    with rig() as (_, daemon):
        (daemon.folder / "r.siddhi").write_text(TOO_HOT)
        daemon.start(configuration)
        bodies = [json.dumps(events(first, BATCH)) for first in range(0, 10 * MESSAGES, BATCH)]
        began = time.perf_counter()
        for body in bodies:
            while daemon.offer("s", body).status != 202:
                time.sleep(0.01)
        handled(daemon, 10 * MESSAGES)
        return 10 * MESSAGES / (time.perf_counter() - began)


def readings(first: int, count: int, *, odd: dict[str, object]) -> list[dict[str, object]]:
    """A thousand thermometers. One event in a hundred has the `odd` fields, with its number in them."""
    now = time.time_ns() // 10**6
    return [
        {"device": f"device-{n % 999}", "celsius": 20 + n % 50, "ts": now}
        | {name: str(value).format(n) for name, value in odd.items() if n % 100 == 99 and n > BATCH}
        for n in range(first, first + count)
    ]


def trouble() -> None:
    """The peer is the same daemon with no bad event. Each bad one is stored as a dead letter."""
    for name, configuration, odd in (
        ("1% bad values, for bins", BINNED, {"celsius": "error"}),
        ("1% bad values, for a rule", RULED, {"celsius": "error"}),
        ("1% new keys, past max_keys", f"{BINNED}max_keys = 999", {"device": "new-{}"}),
    ):
        rates = [[posted(configuration, partial(readings, odd=each)) for each in (odd, {})] for _ in range(3)]
        ours, peer = map(max, zip(*rates, strict=True))
        report(name, ours, peer, 0.7, "events/s")


def start() -> None:
    commands = (
        [Path(sys.executable).with_name("ettflow"), "--version"],
        [sys.executable, "-c", "import pyarrow.compute"],
    )
    ours, peer = in_turns(
        20, *(partial(subprocess.run, each, check=True, capture_output=True) for each in commands)
    )
    report_ceiling(f"--version, {ours * 1000:.0f} ms, against importing pyarrow", ours / peer, 0.75, "x")


def latency(seconds: int = 20) -> None:
    """At 1,000 events a second, of which 50 complete a sequence, from publishing to receiving the alert."""
    with rig() as (broker, daemon):
        daemon.start(broker.section + TO_BROKER)
        sent, delays = {}, []
        listener = broker.client(subscribe="alerts")
        listener.on_message = lambda _, __, message: delays.append(
            time.perf_counter() - sent[json.loads(message.payload)["key"]]
        )
        publisher = broker.client()
        publisher.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        began = time.perf_counter()
        for number in range(1000 * seconds):
            time.sleep(max(began + number / 1000 - time.perf_counter(), 0))
            device, state = f"device-{number // 20}", {18: "go", 19: "stop"}.get(number % 20, "step-1")
            sent[device] = time.perf_counter()
            publisher.publish(
                f"plant/{device}/state", json.dumps({"state": state, "ts": time.time_ns() // 10**6}), 1
            )
        wait_for(lambda: len(delays) == 50 * seconds)
    percentiles = statistics.quantiles(delays, n=100)
    report_ceiling("publish to alert, median", percentiles[49] * 1000, 8, "ms")
    report_ceiling("publish to alert, 99th percentile", percentiles[98] * 1000, 8, "ms")


def wear(seconds: int = 60) -> None:
    """What it hands to the disk at ten events a second, by the kernel's count, and what it does when idle."""
    for setting, rate, ceiling in (("0s", 10, 3.8), ("1s", 10, 1), ("0s", 0, 0.05)):
        with rig() as (broker, daemon):
            daemon.start(f'commit_every = "{setting}"\n{broker.section}{TO_FILE}')
            written, client = psutil.Process(daemon.process.pid).io_counters, broker.client()
            broker.publish(("plant/first/state", {"state": "go"}), client=client)
            handled(daemon, 1)
            before, began = written().write_bytes, time.perf_counter()
            for number, event in enumerate(fleet(2, rate * seconds)):
                time.sleep(max(began + number / rate - time.perf_counter(), 0))
                event["ts"] = time.time_ns() // 10**6
                client.publish(f"plant/{event.pop('device')}/state", json.dumps(event), 1)
            time.sleep(max(began + seconds - time.perf_counter(), 0))
            a_day = (written().write_bytes - before) / seconds * 86_400 / 10**9
        report_ceiling(f"{rate} events/s, commit_every {setting}", a_day, ceiling, "GB written a day")


def memory(soak: int) -> None:
    """At 10,000 events a second over 100,000 keys."""
    with rig() as (_, daemon):
        process, sizes = psutil.Process(daemon.start(TO_FILE).process.pid), []
        began = time.perf_counter()
        for number in range(10 * soak):
            time.sleep(max(began + number / 10 - time.perf_counter(), 0))
            daemon.post("s", fleet(number * BATCH, BATCH))
            sizes.append(process.memory_info().rss / 10**6)
        keys = daemon.metric("live_keys")
        # The kernel's own mark, since a checkpoint may come and go between two samples.
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    fifth = len(sizes) // 5
    report_ceiling(f"peak resident memory, {keys:,.0f} live keys", int(peak[1]) * 1024 / 10**6, 80, "MB")
    growth = statistics.median(sizes[-fifth:]) - statistics.median(sizes[2 * fifth : 3 * fifth])
    report_ceiling(f"growth from the middle to the end of {soak} s", growth, 5, "MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["throughput", "trouble", "latency", "memory", "start", "wear"]
    )
    parser.add_argument("--soak", type=int, default=600, metavar="SECONDS")
    arguments = parser.parse_args()
    parts = {part.__name__: part for part in (throughput, trouble, latency, start, wear)}
    for name in arguments.parts:
        (parts | {"memory": partial(memory, arguments.soak)})[name]()
