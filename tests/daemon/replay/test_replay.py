import json
import random
import signal
import sys
import time
from datetime import datetime

import pytest
from daemon_rig import PAIRS, Process, wait_for
from engine_rig import DEFINED, HOOKS, MONITOR, RULES, UNANSWERED, T
from traffic import command, replayed, save

import ettflow

TOPICS = '[streams.s]\ntopics = ["plant/{device}"]\n'
TIMED = f'{TOPICS}time = "ts"\n'
REPLAYED = '{"id": "replay-1", "source": "old"}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED)
    (tmp_path / "hooks.py").write_text(HOOKS)


@pytest.fixture
def replay(tmp_path):
    """Of messages, each as its time, its device, its state and perhaps its own time; or of files."""

    def replay(text, messages=None, *more):
        (tmp_path / "e.toml").write_text(text)
        if isinstance(messages, str):
            return replayed("e.toml", messages, *more)
        sent = [
            (at, f"plant/{device}", {"state": state, "ts": T + (own[0] if own else at)})
            for at, device, state, *own in messages
        ]
        return replayed("e.toml", save(tmp_path / "day.jsonl", sent), *more)

    return replay


def brief(alerts):
    return [(a["key"], a["output"], round(datetime.fromisoformat(a["time"]).timestamp() - T)) for a in alerts]


BOTH_WAYS = """
[streams.s]
topics = ["plant/{device}/state"]
time = "ts"
lateness = "0.5s"
idle_after = "1s"
id = ["device", "state"]

[streams.doors]
topics = ["home/{device#}"]
except_topics = ["home/bridge/#"]

[detectors.health]
streams = ["s"]
key = "device"
symbol = "state"
learn_for = "100s"

[detectors.slams]
streams = ["doors"]
key = "device"
symbol = "value"
teach = [{ sequence = ["open", "shut"], output = "slam" }]

[rules.r]
file = "r.siddhi"

[sinks.file]
type = "file"
path = "alerts.jsonl"
"""


def test_it_gives_the_alerts_that_a_daemon_gave(broker, daemon, tmp_path):
    daemon.write("r.siddhi", DEFINED + UNANSWERED)
    broker.start().publish(("home/cellar", "open"), retain=True)
    daemon.start(broker.section + BOTH_WAYS)
    recorder, said, day = Process(), tmp_path / "said", tmp_path / "day.jsonl"
    recorder.launch(
        [sys.executable, "-m", "ettflow", "record", f"mqtt://127.0.0.1:{broker.port}", "-o", day], said
    )
    try:
        wait_for(lambda: "listening" in said.read_text())
        client, began, chance = broker.client(), round(time.time()) - 400, random.Random(3)
        # Five minutes of the devices' time, in which one jams, one stops, and some send twice.
        for second in range(300):
            for device in ("m1", "m2", "m3")[: 2 if second > 201 else 3]:
                state = "jam" if (second, device) == (150, "m1") else "abc"[second % 3]
                message = f"plant/{device}/state", {"state": state, "ts": began + second}
                broker.publish(*[message] * chance.choice([1, 1, 2]), client=client)
            door = chance.choice(["cellar", "back/door", "bridge/state"])
            broker.publish((f"home/{door}", chance.choice(["open", "shut"])), client=client)
        broker.publish(("plant/m1/state", "{broken"), ("plant/m2/state", {"ts": began + 300}), client=client)
        # With nobody left to talk, the last stall by the gateway's clock.
        wait_for(lambda: {"m1", "m2"} <= {a["key"] for a in daemon.alerts() if a["output"] == "stalled"})
        given, rejects = daemon.alerts(), daemon.dead_letters(2)
        broker.publish(("the/end", ""), client=client)
        wait_for(lambda: "the/end" in day.read_text())
        assert daemon.stop() == 0
    finally:
        recorder.stop(signal.SIGINT)

    assert (
        "a daemon's alerts"
        in command("replay", daemon.path, day, "-o", daemon.folder / "alerts.jsonl", status=2).stderr
    )
    command("replay", daemon.path, day, "-o", "again.jsonl")
    before = {path: path.read_bytes() for path in daemon.folder.rglob("*") if path.is_file()}
    summary = command("replay", daemon.path, day, "-o", "again.jsonl").stderr
    assert before == {path: path.read_bytes() for path in daemon.folder.rglob("*") if path.is_file()}
    again = (tmp_path / "again.jsonl").read_text().splitlines()

    def told(alerts, source):
        """Two clients hear a message a moment apart, which shows where events take their time of arrival."""
        own = [alert for alert in alerts if alert["source"] == source]
        return [(a["key"], a["message"]) if source == "slams" else a | {"id": None} for a in own]

    for source in ("health", "slams", "r"):
        assert told(map(json.loads, again), source) == told(given, source) != []
    assert {"unexpected", "stalled", "slam", "Unanswered"} <= {alert["output"] for alert in given}
    written = (daemon.folder / "alerts.jsonl").read_text().splitlines()
    assert {line.split(",", 1)[1] for line in again if "Unanswered" in line} <= {
        line.split(",", 1)[1] for line in written
    }
    assert f"{len(rejects)} rejects" in summary


@pytest.mark.parametrize("stream", [TOPICS, TIMED])
def test_timers_go_by_tst_and_stop_with_it(replay, stream):
    messages = [(0, "m1", "a"), (5, "m2", "a"), (20, "m2", "b"), (100, "m3", "a")]
    assert brief(replay(stream + RULES, messages)[0]) == [("m1", "Unanswered", 30)]
    later = replay(stream + RULES, messages, "--until", T + 200)[0]
    assert brief(later) == [("m1", "Unanswered", 30), ("m3", "Unanswered", 130)]


def test_the_last_events_are_not_left_waiting(replay):
    alerts, _ = replay(f'{TIMED}lateness = "1m"\n{PAIRS}', [(0, "m1", "a"), (1, "m1", "b")])
    assert brief(alerts) == [("m1", "pair", 1)]


def test_what_came_late_to_the_daemon_is_late(replay):
    in_time, late = ([(0, "m1", "b", 0), (delay, "m1", "a", -0.5)] for delay in (0.2, 20))
    assert len(replay(TIMED + PAIRS, in_time)[0]) == 1
    alerts, summary = replay(TIMED + PAIRS, late)
    assert not alerts
    assert "came behind the watermark" in summary


def beats(since, until, *devices):
    return [(at, device, "ab"[at // 10 % 2]) for at in range(since, until, 10) for device in devices]


def test_learning_and_silence_go_by_tst(replay):
    messages = beats(0, 2000, "m1", "m2") + beats(2000, 3000, "m1")
    alerts, summary = replay(TOPICS + MONITOR, messages)
    assert {(key, output) for key, output, at in brief(alerts) if 2000 < at < 2300} >= {("m2", "stalled")}
    assert {alert["key"] for alert in alerts} == {"m2"}
    assert "has finished learning" in summary
    alerts, summary = replay(TOPICS + MONITOR, messages, "--learn-for", "1d")
    assert not alerts
    assert "d was still learning, until 2027-01-16 08:00:00" in summary


@pytest.mark.parametrize("stream", [TOPICS, TIMED])
def test_an_outage_of_the_recorder_is_no_silence(replay, tmp_path, stream):
    messages = beats(0, 2000, "m1", "m2") + beats(3000, 4000, "m1", "m2")
    assert replay(stream + MONITOR, messages)[0]
    lines = (tmp_path / "day.jsonl").read_text().splitlines(keepends=True)
    lines[400] = lines[400].replace('"payload"', '"after_outage":true,"payload"')
    (tmp_path / "marked.jsonl").write_text("".join(lines))
    assert replay(stream + MONITOR, "marked.jsonl")[0] == []


def test_a_clock_that_is_set_back_is_no_time_passing(replay):
    alerts, summary = replay(
        TOPICS + RULES, [(0, "m1", "a"), (10, "m2", "x"), (-3590, "m2", "x"), (-3500, "m2", "x")]
    )
    assert brief(alerts) == [("m1", "Unanswered", -3570)]
    assert "a step of the clock" in summary


def test_the_summary(tmp_path):
    (tmp_path / "e.toml").write_text(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:1"\nmax_payload = 99\n{TOPICS}{PAIRS}[streams.idle]'
    )
    pairs = [(0, "m1"), (60, "m1"), (3600, "m2"), (86_400, "m1")]
    sent = [(at, f"plant/{device}", {"state": state}) for at, device in pairs for state in "ab"]
    odd = [("plant/m1", "{"), ("plant/m1", {}), ("plant/m2", {}), ("plant/m1", "x" * 100), ("other", "1")]
    sent += [(86_401, *message) for message in (*odd, ("plant/m1", "1", True))]
    alerts, summary = replayed("e.toml", save(tmp_path / "day.jsonl", sent))
    assert [alert["id"] for alert in alerts] == [f"replay-{number}" for number in (1, 2, 3, 4)]
    said = [" ".join(line.split()) for line in summary.splitlines() if line]
    assert said[:10] == [
        "14 messages from 2027-01-15 08:00:00 to 2027-01-16 08:00:01 UTC",
        "10 events, 4 alerts, 3 alarms, 4 rejects",
        "for no stream: 1 message, as on 'other'",
        "retained, and so no events: 1 message, as on 'plant/m1'",
        "day source alerts alarms",
        "2027-01-15 pairs 3 2",
        "2027-01-16 pairs 1 1",
        "noisiest key source alerts",
        "m1 pairs 3",
        "m2 pairs 1",
    ]
    assert [line.split()[:3] for line in said[11:14]] == [
        ["no_symbol", "s", "2"], ["bad_payload", "s", "1"], ["too_large", "s", "1"],
    ]  # fmt: skip
    assert "no event came to these streams: 'idle'" in summary


def test_it_needs_no_secret_and_makes_no_file(replay, tmp_path):
    secrets = (
        '[mqtt]\nurl = "mqtts://127.0.0.1:1"\nusername = "u"\npassword_env = "UNSET"\nca_file = "none"\n'
        '[http]\ntoken_file = "none"\n[sinks.phone]\ntype = "notify"\nurl_env = "UNSET"\n'
        '[sinks.file]\ntype = "file"\npath = "alerts.jsonl"\n'
    )
    hooked = PAIRS.replace('symbol = "state"', 'symbol = "state"\npreprocess = ["hooks.py:same"]')
    assert len(replay(secrets + TOPICS + hooked, [(0, "m1", "a"), (1, "m1", "b")])[0]) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"e.toml", "day.jsonl", "r.siddhi", "hooks.py"}


LOGS = {
    "newest first, from a spreadsheet": (
        'time = "when"\ntimezone = "Europe/Berlin"',
        "Export\nDevice;State;When\n007;b;15.01.2027 09:00:05\n007;a;15.01.2027 09:00:00\n",
    ),
    "nested, under other names": (
        'time = "ts"\ntime_unit = "ms"\nfields = { ts = "at.ms", state = "r.0" }\nid = ["device"]',
        "".join(
            f'{{"device": "007", "r": ["{s}"], "at": {{"ms": {T + at}000}}}}\n'
            for at, s in [(0, "a"), (5, "b"), (5, "b")]
        ),
    ),
    "a list": (
        'time = "t"\nexplode = "v"\nclock = "recorded"',
        json.dumps({"device": "007", "v": [{"state": "a", "t": T}, {"state": "b", "t": T + 5}]}),
    ),
    "raw": (
        "time = 'at'\npattern = '(?P<at>\\S+) (?P<device>\\d+) (?P<state>.)'",
        "2027-01-15T08:00:00Z 007 a\n2027-01-15T08:00:05Z 007 b\n",
    ),
    "influx": ('format = "influx"', f'm,device=007 state="a" {T}\nm,device=007 state="b" {T + 5}\n'),
}


@pytest.mark.parametrize("kind", LOGS)
def test_any_log_is_read_as_its_stream_says(replay, tmp_path, kind):
    (tmp_path / "log").write_text(LOGS[kind][1])
    alerts, summary = replay(f"[streams.s]\n{LOGS[kind][0]}\n{PAIRS}", "s=log")
    assert brief(alerts) == [("007", "pair", 5)]
    assert "2 events, 1 alert, 1 alarm, 0 rejects" in summary
    assert "warning" not in summary


def test_logs_and_a_recording_are_joined_by_time(replay, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        f"{DEFINED} define stream t (ts long, watts double);"
        "from every a=s[state == 'a'] -> b=t[watts > 2] within 5 sec select b.ts, b.watts insert into Surge;"
    )
    (tmp_path / "t.csv").write_text(f"ts;watts\n{T + 3};2,5\n{T + 50};9,5\n;1,5\n{T + 101};1,5\n")
    alerts, summary = replay(
        f'{TOPICS}[streams.t]\ntime = "ts"\n{RULES}', [(0, "m1", "a"), (100, "m1", "a")], "t=t.csv"
    )
    assert [alert["data"] for alert in alerts] == [{"ts": T + 3, "watts": 2.5}]
    assert "bad_time" in summary


def test_a_plain_stream_takes_both_a_log_and_a_recording(replay, tmp_path):
    (tmp_path / "log.csv").write_text(f"ts,device,state\n{T - 5},m1,a\n")
    alerts, _ = replay(TOPICS + PAIRS, [(0, "m1", "b")], "s=log.csv", "--time", "ts")
    assert brief(alerts) == [("m1", "pair", 0)]


def test_a_log_of_a_stream_with_no_time(replay, tmp_path):
    (tmp_path / "log.csv").write_text(
        "day,clock,device,state\n2027-01-15,08:00,m1,a\n2027-01-15,08:01,m1,b\n"
    )
    alerts, summary = replay(TOPICS + PAIRS, "s=log.csv")
    assert len(alerts) == 1
    assert "all its rows arrive at once. Give --time" in summary
    alerts, _ = replay(TOPICS + RULES, "s=log.csv", "--time", "day", "--time", "clock")
    assert brief(alerts) == [("m1", "Unanswered", 30)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["x=log.csv"], "there is no stream 'x'; the streams are 's'"),
        (["log.csv"], "log.csv: it is no recording"),
        (["log.csv"], "Give a log as STREAM=FILE, where the streams are 's'"),
        (["s=log.csv"], "no column 'ts'"),
        (["s=log.csv", "empty"], "'s' cannot be read from a log and from a recording at once"),
        (["none.jsonl"], "none.jsonl: No such file"),
        (["empty"], "nothing to replay"),
        (["s=out"], "would be overwritten"),
        (["empty", "--learn-for", "soon"], "--learn-for"),
    ],
)
def test_bad_input_changes_no_file(tmp_path, arguments, said):
    for name, text in {
        "e.toml": TIMED + MONITOR,
        "log.csv": "device,state\nm1,a\n",
        "empty": "",
        "out": REPLAYED,
    }.items():
        (tmp_path / name).write_text(text)
    assert said in command("replay", "e.toml", *arguments, "-o", "out", status=2).stderr
    assert (tmp_path / "out").read_text() == REPLAYED


@pytest.mark.parametrize(
    ("held", "is_replaced"),
    [
        ("", True),
        (REPLAYED * 2, True),
        ('{"tst":"2027-01-15T08:00:03Z","topic":"plant/m1","payload":"run"}\n', False),
        ("notes", False),
        (REPLAYED + '{"id": "7", "source": "live"}\n', False),
    ],
)
def test_it_replaces_only_what_a_replay_wrote(replay, tmp_path, held, is_replaced):
    replay(TOPICS + PAIRS, [(0, "m1", "a"), (1, "m1", "b")])
    (out := tmp_path / "out.jsonl").write_text(held)
    said = command("replay", "e.toml", "day.jsonl", "-o", out, status=0 if is_replaced else 2).stderr
    if is_replaced:
        assert json.loads(out.read_text())["output"] == "pair"
    else:
        assert (out.read_text(), "would be lost" in said) == (held, True)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (f"machine,state,ts\nm1,a,{T}\n", "no column 'device'"),
        (f'{{"machine": "m1", "state": "a", "ts": {T}}}\n', "no column 'device'"),
        (f"device,step,ts\nm1,a,{T}\n", "no column 'state'"),
        (f"device,state,ts\n,a,{T}\n,b,{T}\n", "every row of the log of presses was rejected"),
    ],
)
def test_a_log_that_lacks_the_key_or_the_symbol_is_an_error(tmp_path, log, said):
    (tmp_path / "e.toml").write_text(f'[streams.presses]\ntime = "ts"\n{MONITOR}'.replace('"s"', '"presses"'))
    (tmp_path / "log").write_text(log)
    assert said in command("replay", "e.toml", "presses=log", "-o", "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_log_must_have_the_key_that_a_model_names(tmp_path):
    model = ettflow.Detector(symbol="state", key="device")
    model.learn([{"device": "m1", "state": state} for state in "abab"])
    model.save("m.ett")
    (tmp_path / "e.toml").write_text(f'{TIMED}[detectors.d]\nstreams = ["s"]\nmodel = "m.ett"\n')
    (tmp_path / "log").write_text(f"machine,state,ts\nm1,a,{T}\n")
    assert "it has no key: device" in command("replay", "e.toml", "s=log", status=2).stderr


def test_a_log_may_have_the_key_under_another_name(replay, tmp_path):
    (tmp_path / "log").write_text(f"machine,state,ts\nm1,a,{T}\nm1,b,{T + 1}\n")
    alerts, _ = replay(f'[streams.s]\ntime = "ts"\nfields = {{ device = "machine" }}\n{PAIRS}', "s=log")
    assert brief(alerts) == [("m1", "pair", 1)]


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl.gz", "x.PARQUET"])
def test_a_name_of_another_format_is_refused(replay, tmp_path, name):
    replay(TOPICS + PAIRS, [(0, "m1", "a")])
    assert "ends in .jsonl" in command("replay", "e.toml", "day.jsonl", "-o", name, status=2).stderr
    assert not (tmp_path / name).exists()


def test_a_slow_clock_is_no_stop_where_the_recording_ends(replay):
    lags = {"m1": 0, "m2": 0, "m3": 30}
    sent = [(at, key, "abcd"[at // 2 % 4], at - lag) for at in range(0, 1500, 2) for key, lag in lags.items()]
    sent = [message for message in sent if message[1] != "m2" or message[0] < 1300]
    alerts, _ = replay(f'{TIMED}lateness = "45s"\n{MONITOR}', sent)
    assert {key for key, *_ in brief(alerts)} == {"m2"}
