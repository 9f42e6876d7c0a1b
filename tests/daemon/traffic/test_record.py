"""`record` and a listening `init`, as processes, against Mosquitto."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib

import pytest
from broker_rig import SUBSCRIBE, framed
from daemon_rig import PATIENCE, Process, free_port, wait_for
from traffic import command, replayed, sparkplug, ticks

from ettflow.daemon.traffic import recording


class Listening(Process):
    def __init__(self, folder):
        self._log = folder / "said"

    def start(self, *arguments, env=None, until="listening to"):
        self._log.write_text("")
        line = [sys.executable, "-W", "error", "-m", "ettflow", *map(str, arguments)]
        self.launch(line, self._log, env=os.environ | (env or {}))
        wait_for(lambda: until in self.said or self.process.poll() is not None)
        assert until in self.said
        return self

    @property
    def said(self):
        return self._log.read_text()

    def end(self):
        return self.process.wait(PATIENCE)


@pytest.fixture
def listening(tmp_path):
    yield (process := Listening(tmp_path))
    process.kill()
    assert not process.process or "Traceback" not in process.said


@pytest.fixture
def day(tmp_path):
    return tmp_path / "day.jsonl"


def url(broker):
    return f"mqtt://127.0.0.1:{broker.port}"


def lines(path, at_least=0):
    wait_for(lambda: path.read_bytes().count(b"\n") >= at_least)
    return list(map(json.loads, path.read_bytes().splitlines()))


@pytest.mark.parametrize(("protocol", "stop"), [("5", signal.SIGINT), ("3.1.1", signal.SIGTERM)])
def test_it_keeps_every_payload_and_leaves_no_session(broker, listening, day, protocol, stop):
    broker.start("allow_anonymous true\nlog_type all").publish(("kept", "old"), retain=True)
    listening.start("record", url(broker), "--protocol", protocol, "-o", day)
    payloads = [b'{"a": 1.10}', b"", 'é\n"'.encode(), b"\x08\x96\xff\0", b"\x08\x01", b"x" * 2_000_000]
    broker.publish(*(("a/b c", payload) for payload in payloads))
    found = lines(day, 7)
    assert listening.stop(stop) == 0
    assert "recorded 7 messages" in listening.said

    assert [(line["topic"], line["qos"], line["retain"]) for line in found[:2]] == [
        ("kept", 1, 1),
        ("a/b c", 1, 0),
    ]
    assert [line.get("encoding") for line in found[1:]] == [None, None, None, "base64", "base64", None]
    assert base64.b64decode(found[4]["payload"]) == payloads[3]
    assert [message.payload for message in recording.read([str(day)])] == [b"old", *payloads]
    broker.publish(("a/b c", "for a session, if there were one"))
    broker.stop()
    assert b"ettflow-" in (broker.folder / "log").read_bytes()
    assert b"ettflow-" not in (broker.folder / "mosquitto.db").read_bytes()


def test_ctrl_c_in_a_flood_leaves_whole_lines(broker, listening, day):
    listening.start("record", url(broker.start()), "-o", day)
    client = broker.client()
    for number in range(20_000):
        client.publish("n", f"{number:0500}")
        if number == 10_000:
            wait_for(day.read_bytes)
            listening.process.send_signal(signal.SIGINT)
    assert listening.end() == 0
    numbers = [int(line["payload"]) for line in lines(day)]
    assert numbers == list(range(len(numbers)))
    assert f"recorded {len(numbers):,} messages" in listening.said


def test_filters_that_overlap_give_a_message_once(broker, listening, day):
    listening.start("record", url(broker.start()), "-t", "a/+", "--topic", "+/b", "--for", "6s", "-o", day)
    broker.publish(("a/b", "1"), ("a/b", "1"), ("x/y", "2"), ("x/b", "3"))
    assert listening.end() == 0
    assert [line["payload"] for line in lines(day)] == ["1", "1", "3"]
    assert "3 messages in " in listening.said


def test_it_outlasts_the_broker_and_marks_the_outage(broker, listening, day):
    listening.start("record", url(broker.start()), "-o", day)
    broker.publish(("a", "1"))
    lines(day, 1)
    broker.stop()
    broker.start()
    wait_for(lambda: listening.said.count("listening to") == 2)
    broker.publish(("a", "2"), ("a", "3"))
    assert [line.get("after_outage") for line in lines(day, 3)] == [None, True, None]


def test_a_full_disk_ends_it(broker, listening):
    listening.start("record", url(broker.start()), "-o", "/dev/full")
    broker.publish(("a", "1"))
    assert listening.end() == 2
    assert "No space left" in listening.said


def test_what_keeps_it_from_beginning_leaves_no_file(day, listening, scripted):
    nobody = f"mqtt://127.0.0.1:{free_port()}"
    assert "no connection to the broker" in command("record", nobody, "-o", day, status=2).stderr
    listening.start("record", scripted.section.split('"')[1], "-o", day, until="")
    session = scripted.next()
    session.grants = False
    session.write(framed(0x90, session.accept(resumed=False).next(SUBSCRIBE).id + b"\0\x87"))
    assert listening.end() == 2
    assert "refuses '#'. Give --topic" in listening.said
    assert not day.exists()

    day.write_text("yesterday")
    assert "exists" in command("record", nobody, "-o", day, status=2).stderr
    assert day.read_text() == "yesterday"


@pytest.mark.parametrize("name", ["record", "init"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["mqtt://edge:hunter2@127.0.0.1:1"],
        ["edge:hunter2@127.0.0.1:1"],
        ["tcp://edge:hunter2@127.0.0.1:1"],
        ["mqtt://127.0.0.1:1", "-u", "edge", "--password-env", "hunter2"],
    ],
)
def test_a_password_in_the_wrong_place_is_not_repeated(name, arguments, day):
    said = command(name, *arguments, "-o", day, status=2).stderr
    assert "--password-env" in said
    assert "hunter2" not in said


def test_init_with_tls_and_a_password_writes_what_the_daemon_connects_by(
    broker, listening, daemon, installed
):
    certificate = broker.start_secured(installed(shutil.which("openssl"), "OpenSSL"))
    client = broker.client(
        prepare=lambda c: (c.tls_set(str(certificate)), c.username_pw_set("edge", "hunter2"))
    )
    broker.publish(("plant/press-1/state", "run"), client=client, retain=True)
    how = [f"mqtts://127.0.0.1:{broker.port}/?hunter2", "-u", "edge", "--ca-file", certificate, "--for", "1s"]
    path = daemon.folder / "first.toml"

    listening.start("init", *how, "--password-env", "PW", "-o", path, env={"PW": "hunter1"}, until="error")
    assert (listening.end(), "Not authorized" in listening.said, path.exists()) == (2, True, False)
    assert "hunter" not in listening.said

    daemon.write("password", "hunter2\n")
    listening.start("init", *how, "--password-file", daemon.folder / "password", "-o", path)
    assert listening.end() == 0
    assert "only retained messages" in listening.said
    assert "hunter" not in listening.said + path.read_text()
    daemon.start(without_page(path))
    broker.publish(("plant/press-2/state", "run"), client=client)
    wait_for(lambda: daemon.metric("events_total") == 1)


def without_page(path):
    """The rig chooses the port."""
    return "\n\n".join(table for table in path.read_text().split("\n\n") if "[http]" not in table)


def test_init_writes_nothing_if_it_hears_nothing(broker, tmp_path):
    said = command("init", url(broker.start()), "--for", "0.3s", "-o", tmp_path / "e.toml", status=2).stderr
    assert "nothing was heard" in said
    assert not (tmp_path / "e.toml").exists()


def test_from_init_to_a_printed_alert_that_replay_gives_too(broker, listening, daemon, day):
    cycles = [(f"plant/press-{n}/state", state) for state in ["load", "press", "open"] * 30 for n in (1, 2)]
    listening.start(
        "init", url(broker.start()), "--learn-for", "1s", "-o", path := daemon.folder / "first.toml"
    )
    broker.publish(*cycles)
    assert listening.stop(signal.SIGINT) == 0

    listening.start("record", url(broker), "-o", day)
    daemon.start(without_page(path))
    broker.publish(*cycles)
    wait_for(lambda: "has finished learning" in daemon.log)
    broker.publish(("plant/press-3/state", "load"), ("plant/press-3/state", "smoke"))
    wait_for(lambda: "press-3: smoke after load" in (daemon.folder / "stdout").read_text())
    lines(day, len(cycles) + 2)
    assert "press-3: smoke after load" in replayed(path, day)[0][-1]["message"]


def test_sparkplug_nodes_are_asked_for_births_only_with_leave(broker, listening, tmp_path):
    sent = [message[:2] for tick in ticks(20, 5, devices=1) for message in sparkplug(tick)]
    births, data = [each for each in sent if "BIRTH" in each[0]], [each for each in sent if "DATA" in each[0]]
    node, path = broker.start().client(subscribe="spBv1.0/+/NCMD/#"), tmp_path / "e.toml"
    listening.start("init", url(broker), "--for", "1s", "-o", path)
    broker.publish(*data, client=node)
    assert (listening.end(), node.received, path.exists()) == (2, [], False)
    assert "--rebirth" in listening.said

    listening.start("init", url(broker), "--for", "2s", "--rebirth", "-o", path)
    broker.publish(data[0], client=node)
    assert wait_for(lambda: node.received)[0][0] == "spBv1.0/plant/NCMD/gw"
    broker.publish(*births, *data, client=node)
    assert listening.end() == 0
    assert tomllib.loads(path.read_text())["streams"]["sparkplug"]["rebirth"] is True


@pytest.mark.parametrize("format", ["%j", "%J"])
def test_mosquitto_sub_records_too(broker, installed, day, format):
    program = installed(shutil.which("mosquitto_sub"), "mosquitto_sub")
    broker.start().publish(("kept", {"a": 1}), retain=True)
    line = [program, "-h", "127.0.0.1", "-p", str(broker.port), "-t", "#", "-F", format, "-C", "3"]
    with (
        day.open("wb") as file,
        subprocess.Popen(line, stdout=file, env=os.environ | {"TZ": "EST5"}) as process,
    ):
        wait_for(day.read_bytes)
        broker.publish(("a", {"b": "é"}), ("empty", b""))
        assert process.wait(PATIENCE) == 0
    heard = list(recording.read([str(day)]))
    assert [(each.topic, each.payload and json.loads(each.payload), each.retained) for each in heard] == [
        ("kept", {"a": 1}, True),
        ("a", {"b": "é"}, False),
        ("empty", b"", False),
    ]
    assert abs(heard[-1].arrival - day.stat().st_mtime_ns) < 60e9


def test_a_name_of_another_format_is_refused(broker, tmp_path):
    packed = tmp_path / "day.jsonl.gz"
    said = command("record", url(broker.start()), "--for", "1s", "-o", packed, status=2).stderr
    assert "ends in .jsonl" in said
    assert not packed.exists()
