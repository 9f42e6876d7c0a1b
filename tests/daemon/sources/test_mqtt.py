"""The MQTT source and sink, against Mosquitto."""

import json
import random
import shutil
import signal
import socket
import time

import pytest
from daemon_rig import GATED, PAIRS, PATIENCE, events, wait_for

from ettflow.daemon.mqtt.packets import Packets

STREAM = '[streams.s]\ntopics = ["plant/{device}/state"]\nfields = { state = "value" }\n'
protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def states(device, word):
    return [(f"plant/{device}/state", state) for state in word]


@protocols
def test_a_topic_leads_to_an_alert_on_another(broker, daemon, protocol):
    listener = broker.start().client(subscribe="alerts/#")
    sink = '[sinks.out]\ntype = "mqtt"\ntopic = "alerts/{source}/{key}"\n'
    daemon.start(f'{broker.section}protocol = "{protocol}"\n{STREAM}{PAIRS}{sink}')
    broker.publish(*states("m1", "abab"))
    broker.publish(*states("m2", "ab"), qos=0)
    daemon.alerts(3)
    daemon.post("s", [{"device": "x/#", "value": state} for state in "ab"])
    wait_for(lambda: len(listener.received) == 4)
    assert [topic.split("/", 2)[2] for topic, _ in listener.received] == ["m1", "m1", "m2", "x%2F%23"]
    assert [json.loads(payload) for _, payload in listener.received] == daemon.alerts()
    assert daemon.stop() == 0


def test_an_alert_too_large_for_the_broker_holds_back_no_other(broker, daemon):
    listener = broker.start("allow_anonymous true\nmax_packet_size 1000").client(subscribe="ettflow/#")
    daemon.start(f'{broker.section}{STREAM}{PAIRS}[sinks.out]\ntype = "mqtt"')
    daemon.post("s", [{"device": key, "value": state} for key in ("m1", "x" * 500, "m2") for state in "ab"])
    wait_for(lambda: len(listener.received) == 2)
    assert [json.loads(payload)["key"] for _, payload in listener.received] == ["m1", "m2"]
    wait_for(lambda: daemon.metric("sink_missed_total") == 1)


def test_it_starts_before_the_broker_and_outlasts_it(broker, daemon):
    daemon.start(f'{broker.section}{STREAM}{PAIRS}[sinks.out]\ntype = "mqtt"', until="/healthz")
    assert daemon.get("/readyz").status == 503
    broker.start()
    wait_for(lambda: daemon.answers("/readyz"))
    broker.publish(*states("m1", "aba"))
    wait_for(lambda: daemon.metric("sink_delivered_total") == 1 and daemon.metric("events_total") == 3)
    broker.kill()
    wait_for(lambda: not daemon.answers("/readyz"))
    broker.start()
    wait_for(lambda: daemon.answers("/readyz"))
    broker.publish(*states("m1", "b"))
    wait_for(lambda: daemon.metric("sink_delivered_total") == 2)
    assert "lost our session" in daemon.log


@protocols
def test_nothing_is_acknowledged_before_it_is_on_disk(broker, daemon, protocol, full_disk):
    """The contract with aiomqtt and paho, which would acknowledge on arrival."""
    daemon.start(f'{broker.start().section}protocol = "{protocol}"\n{STREAM}{PAIRS}')
    with full_disk():
        broker.publish(*states("m1", "ab"))
        wait_for(lambda: b"journal cannot be written" in daemon.get("/readyz").body)
        daemon.kill()
    assert [alert["key"] for alert in daemon.start().alerts(1)] == ["m1"]


@protocols
def test_a_redelivery_is_dropped_and_an_equal_message_is_not(broker, daemon, protocol, full_disk):
    daemon.start(f'{broker.start().section}protocol = "{protocol}"\n{STREAM}{PAIRS}')
    with full_disk():
        broker.publish(*states("m1", "a"))
        wait_for(lambda: not daemon.answers("/readyz"))
        broker.stop()  # it keeps the message as unacknowledged, and the daemon has it too
    wait_for(lambda: daemon.metric("events_total") == 1)
    daemon.kill()
    broker.start().publish(*states("m1", "aab"))
    daemon.start().alerts(1)
    assert daemon.metric("events_total") == 4
    assert daemon.metric("mqtt_ignored_total", reason="redelivered") == 1


def test_a_bad_clock_in_the_brokers_backlog_makes_no_other_late(broker, daemon):
    stream = '[streams.s]\ntopics = ["s"]\ntime = "ts"\n'
    daemon.start(broker.start().section + stream + PAIRS).stop()
    began = time.time() - 100
    backlog = [{"device": "m1", "state": "c", "ts": began + number / 100} for number in range(3000)]
    broker.publish(("s", {"device": "unset", "state": "c", "ts": 0}), *(("s", event) for event in backlog))
    daemon.start()
    wait_for(lambda: daemon.metric("events_total") == 3001)
    assert daemon.metric("late_events_total") == 0


def test_retained_messages_are_events_only_when_asked_for(broker, daemon):
    broker.start().publish(*states("m1", "a"), retain=True)
    daemon.start(f'{broker.section}{STREAM}{PAIRS}[streams.all]\ntopics = ["plant/+/state"]\nretained = true')
    broker.publish(*states("m1", "b"), *states("m2", "ab"), retain=True)
    assert [alert["key"] for alert in daemon.alerts(1)] == ["m2"]
    assert (daemon.metric("events_total", stream="s"), daemon.metric("events_total", stream="all")) == (3, 4)


def test_overlapping_topics_give_one_event_and_dropped_topics_none(broker, daemon):
    stream = '[streams.s]\ntopics = ["a/+/c", "a/b/+", "a/b/c", "%s"]\n'
    daemon.start(broker.start().section + stream % "old/#" + PAIRS)
    assert daemon.reload(broker.section + stream % "new/#" + PAIRS)
    wait_for(lambda: "subscribed to a/+/c, a/b/+, new/#" in daemon.log)
    broker.publish(
        ("a/b/c", events("m1", "ab")), ("old/x", events("m2", "ab")), ("new/x", events("m3", "ab"))
    )
    assert [alert["key"] for alert in daemon.alerts(2)] == ["m1", "m3"]
    assert daemon.metric("mqtt_ignored_total") == daemon.metric("mqtt_ignored_total", reason="copy") == 1


def test_a_widened_topic_takes_the_place_of_the_old(broker, daemon):
    daemon.start(broker.start().section + STREAM + PAIRS)
    assert daemon.reload(broker.section + STREAM.replace("/state", "/+") + PAIRS)
    wait_for(lambda: "subscribed to plant/+/+" in daemon.log)
    broker.publish(("plant/m1/state", "a"), ("plant/m1/other", "b"))
    daemon.alerts(1)
    assert daemon.metric("events_total") == 2


def test_the_log_names_the_broker_without_the_rest_of_its_url(broker, daemon):
    daemon.start(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker.port}/?key=hunter2"\n{STREAM}{PAIRS}', until="/healthz"
    )
    wait_for(lambda: "no connection to the broker" in daemon.log)
    assert "hunter2" not in daemon.log


def test_bad_payloads_become_dead_letters_and_spoil_nothing(broker, daemon):
    daemon.start(f'{broker.start().section}max_payload = "2kB"\n{STREAM}{PAIRS}')
    bad = [b"\xff\xfe", b'{"value": ', b"[" * 100, b"x" * 3000, b"x" * 3_000_000]
    broker.publish(*states("m1", ["a", *bad, "b"]))
    daemon.alerts(1)
    letters = daemon.dead_letters(5)
    assert [letter["reason"] for letter in letters] == ["bad_payload"] * 2 + ["too_large"] * 3
    assert (letters[0]["encoding"], letters[1]["payload"]) == ("base64", '{"value": ')
    assert {letter["topic"] for letter in letters} == {"plant/m1/state"}


def test_tls_and_a_password(broker, daemon, installed):
    certificate = broker.start_secured(installed(shutil.which("openssl"), "OpenSSL"))
    mqtt = f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker.port}"\nusername = "edge"\npassword_file = "password"\n'
    daemon.write("password", "hunter1\n")
    daemon.start(mqtt + STREAM + PAIRS, until="/healthz")
    wait_for(lambda: "certificate verify failed" in daemon.log)
    daemon.reload(f'{mqtt}ca_file = "{certificate}"\n{STREAM}{PAIRS}')
    wait_for(lambda: "Not authorized" in daemon.log)
    daemon.write("password", "hunter2\n")
    daemon.reload()
    wait_for(lambda: daemon.answers("/readyz"))
    client = broker.client(
        prepare=lambda c: (c.tls_set(str(certificate)), c.username_pw_set("edge", "hunter2"))
    )
    broker.publish(
        *states("m1", "ab" * 500), ("plant/m1/state", {"value": "c", "pad": "x" * 99_999}), client=client
    )
    wait_for(lambda: daemon.metric("events_total") == 1001)
    assert "hunter" not in daemon.log


def test_a_broker_that_stops_answering_is_noticed(broker, daemon):
    daemon.start(f'{broker.start().section}keepalive = "1s"\n{STREAM}{PAIRS}')
    broker.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: not daemon.answers("/readyz"))
    broker.process.send_signal(signal.SIGCONT)
    broker.publish(*states("m1", "ab"))
    daemon.alerts(1)


@protocols
def test_under_overload_it_stops_reading_and_loses_nothing(broker, daemon, protocol):
    daemon.write("hooks.py", GATED)
    daemon.write("gate", "")
    limits, hook = (
        '[limits]\nmax_backlog = "50kB"\nhook_timeout = "100ms"\n',
        'classifier = "hooks.py:classify"',
    )
    daemon.start(f'{broker.start().section}protocol = "{protocol}"\n{limits}{STREAM}{PAIRS}{hook}')
    broker.publish(*states("m1", "c" * 5000 + "ab"), *states("m1", ["x" * 500] * 5000))
    wait_for(lambda: b"overloaded" in daemon.get("/readyz").body)
    assert daemon.metric("backlog_bytes") < 1_500_000
    (daemon.folder / "gate").unlink()
    wait_for(lambda: daemon.metric("events_total") == 10_002)
    assert len(daemon.alerts()) == 1


def test_it_falls_back_to_3_1_1_for_a_broker_that_refuses_5(daemon):
    with socket.create_server(("127.0.0.1", 0)) as old_broker:
        old_broker.settimeout(PATIENCE)
        daemon.start(f'[mqtt]\nurl = "mqtt://127.0.0.1:{old_broker.getsockname()[1]}"\n{STREAM}', until=None)
        for level in (5, 4):
            with old_broker.accept()[0] as connection:
                assert connection.recv(1000).partition(b"MQTT")[2][0] == level
                connection.sendall(b"\x20\x02\x00\x01")


def test_packets_are_the_same_however_the_bytes_are_cut():
    def publish(payload):
        length, rest = b"", len(body := b"\0\1t\0\7" + payload)
        while rest > 127:
            length, rest = length + bytes([rest % 128 | 128]), rest // 128
        return b"\x32" + length + bytes([rest]) + body

    data = publish(b"x" * 200) + b"\xd0\0" + publish(b"y" * 300_000) + publish(b"")
    expected = [
        (b"t", payload, b"\0\7", 0, 0, len(payload) > 200, b"") for payload in (b"x" * 200, b"y" * 1024, b"")
    ]
    expected.insert(1, b"\xd0\0")
    chance = random.Random(1)
    for most in (1, 7, 100_000):
        packets, found, start = Packets(max_payload=2000, has_properties=False), [], 0
        while start < len(data):
            found += packets.feed(data[start : (start := start + chance.randint(1, most))])
        assert found == expected
