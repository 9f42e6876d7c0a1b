"""`init` on recordings. What it writes is put to `check`, and to a day of the same traffic."""

import json
import random
import re
import socket
import tomllib
from contextlib import suppress

import pytest
import traffic
from engine_rig import T
from hypothesis import given, settings
from hypothesis import strategies as st
from traffic import DAY, command, recorded, replayed, save

from ettflow.daemon.survey import sample

FEEDS = {
    # The topics that are watched, the keys that the fault is told of, and what is said of the fields.
    "zigbee": (
        "zigbee2mqtt/{device#}",
        "Cellar/Lamp",
        "linkquality (signal strength)",
        "update.state (version)",
    ),
    "tasmota": (
        "stat/{device}/POWER",
        "tasmota_A3F011",
        "Time, local, at UTC+01:00",
        "UptimeSec, Heap (counter)",
    ),
    "topic_per_tag": ("plant/line1/{device}/state", "press-2", "counter: parts", "measurement: celsius"),
    "stamped_tags": ("acme/berlin/{device}/Step", "capper", "ts, in ms", "measurement: OilTemp"),
    "device_last": ("plant/state/{device}", "press-2", "measurement: temperature"),
    "array_of_tags": ("gateway/kepware", "Line1.Press2.State", "t, in ms", "GoodCount (counter)"),
    "sparkplug": ("spBv1.0/#", "gw/press-2", "gw/press-1, gw/press-2, solo", "measurements Oil/Temperature"),
    "one_topic": ("factory/events", "press-2", "by machine", "msg_id (id); seq (counter); fw (version)"),
    "unknown_names": ("werk/meldungen", "Mitte", "by anlage", "zeitpunkt, in s"),
    "shelly": ("{device}/status/switch:0", "shellyplus1pm-a8032ab12341", "measurements apower"),
    "esphome": ("{level1}/binary_sensor/{device}/state", "garage|gate", "kitchen/debug logs"),
    "frigate": ("frigate/{device}/motion", "porch", "snapshot binary"),
    "lorawan": ("v3/farm@ttn/devices/{device}/up", "eui-70b3d57ed001", "received_at", "f_cnt (counter)"),
    "influx": ("telegraf/edge", "press-2", "format influx", "measurements oil"),
}


class Written:
    def __init__(self, recording, *options):
        self.path = recording.with_name("ettflow.toml")
        result = command("init", recording, "-o", self.path, "--url", "mqtt://127.0.0.1:1", *options)
        self.said, self.warned, self.text = (
            " ".join(result.stdout.split()),
            result.stderr,
            self.path.read_text(),
        )
        assert not command("check", self.path).stderr
        self.streams, self.detectors = map(tomllib.loads(self.text).get, ("streams", "detectors"))

    @property
    def topics(self):
        return [topic for stream in self.streams.values() for topic in stream["topics"]]

    def alerts(self, recording):
        alerts, summary = replayed(self.path, recording)
        assert " 0 rejects" in summary
        assert "warning" not in summary.replace("warning: no event came to these streams: 'availability'", "")
        return alerts


@pytest.fixture
def init(tmp_path):
    return lambda messages, *options: Written(save(tmp_path / "heard.jsonl", messages), *options)


@pytest.mark.parametrize("name", FEEDS)
def test_a_minute_gives_what_learns_for_a_day_and_finds_the_fault(name, tmp_path):
    feeds, (topic, key, *said) = [getattr(traffic, name)], FEEDS[name]
    written = Written(recorded(tmp_path / "minute.jsonl", feeds, 60))
    assert topic in written.topics
    assert [words for words in said if words not in written.said] == []
    assert written.text.partition("[streams.")[2].count("\n") < 50  # [http] comes only if 8080 is taken
    assert "hunter2" not in written.text + written.said
    alerts = written.alerts(recorded(tmp_path / "day.jsonl", feeds, DAY + 7200, every=120))
    assert {(alert["key"], alert["output"], alert["time"][:15]) for alert in alerts} == {
        (key, "unexpected", "2027-01-16T09:0")
    }


def test_unrelated_families_on_one_broker(tmp_path):
    names = ["zigbee", "topic_per_tag", "array_of_tags", "sparkplug", "one_topic", "esphome", "lorawan"]
    feeds = [getattr(traffic, name) for name in names]
    written = Written(recorded(tmp_path / "minute.jsonl", feeds, 60))
    alerts = written.alerts(recorded(tmp_path / "day.jsonl", feeds, DAY + 7200, every=600))
    assert sorted(alert["key"] for alert in alerts) == sorted(FEEDS[name][1] for name in names)
    written.path.unlink()
    assert Written(tmp_path / "minute.jsonl", "-t", "plant/#").topics == ["plant/line1/{device}/state"]


def cycling(topic, payload, until=600, since=0, every=5):
    return [(at, topic, payload("abc"[at // every % 3])) for at in range(since, until, every)]


@pytest.mark.parametrize(
    ("heard", "later", "payload", "key"),
    [
        ("plant/press-7/state", "plant/oven/state", str, "oven"),
        ("oven/state", "oven/state", str, "oven/state"),
        ("machine", "machine", lambda state: {"mode": state, "temp": 20.5}, "machine"),
        ("hall/line1/up", "hall/line1/up", lambda state: {"machine": "saw", "step": state}, "saw"),
        ("tags", "tags", lambda state: {"device": "saw", "tag": "Status", "value": state}, "saw"),
        ("senml", "senml", lambda state: [{"bn": "saw:", "n": "state", "vs": state}], "saw:state"),
    ],
)
def test_one_message_of_one_device_is_enough(init, tmp_path, heard, later, payload, key):
    written = init([(0, heard, payload("a"))], "--learn-for", "5m")
    day = save(tmp_path / "day.jsonl", [*cycling(later, payload), (600, later, payload("jam"))])
    assert [(alert["key"], alert["output"]) for alert in written.alerts(day)] == [(key, "unexpected")]


@pytest.mark.parametrize(
    "payload", [lambda _: {"celsius": 20.5}, lambda _: {"state": "run"}, lambda _: "20.5"]
)
def test_a_device_that_never_changes_is_watched_for_silence(init, tmp_path, payload):
    def traffic(until, hall_until):
        return sorted(
            cycling("home/attic/air", payload, until) + cycling("home/hall/air", payload, hall_until),
            key=lambda message: message[0],
        )

    written = init(traffic(60, 60), "--learn-for", "5m")
    assert ("no field behaved like a state" in written.warned) == ("state" not in payload(0))
    alerts = written.alerts(save(tmp_path / "day.jsonl", traffic(900, 600)))
    assert [(alert["key"], alert["output"]) for alert in alerts] == [("hall", "silent")]


def test_a_will_is_reported_at_once(init, tmp_path):
    written = init([(0, "tele/plug/LWT", "Online", True), (0, "tele/fan/LWT", "Offline", True)])
    assert "only notices devices that fall silent or go offline" in written.warned
    day = save(tmp_path / "day.jsonl", [(0, "tele/fan/LWT", "Offline", True), (9, "tele/new/LWT", "Offline")])
    assert [(alert["key"], alert["output"]) for alert in written.alerts(day)] == [("tele/new/LWT", "offline")]


def test_zigbee_devices_that_sleep_are_known_from_the_bridge(init):
    def binary(name, **more):
        return {"type": "binary", "property": name, "value_off": False, **more}

    devices = [
        {"friendly_name": "Coordinator", "definition": None},
        {
            "friendly_name": "Door",
            "definition": {"exposes": [binary("contact"), binary("lock", category="config")]},
        },
        {
            "friendly_name": "Lamp",
            "definition": {"exposes": [{"type": "light", "features": [binary("state")]}]},
        },
    ]
    written = init([(0, "home/z/bridge/devices", devices, True)])
    assert written.topics == ["home/z/{device#}"]
    assert {detector["symbol"] for detector in written.detectors.values()} == {"contact", "state"}


@pytest.mark.parametrize(
    ("time", "options", "said"),
    [
        (lambda at, device: (T + at) * 10**6, {"time": "at", "time_unit": "us"}, "in us"),
        (lambda at, device: T + at - 8 * device, {"time": "at", "time_unit": "s", "lateness": "12s"}, "in s"),
        (lambda at, device: f"2027-01-15T09:00:{at:02}+01:00", {"time": "at"}, "as text"),
        (lambda at, device: f"2027-01-15 03:00:{at:02}", {}, "at UTC-05:00"),
        (lambda at, device: f"{1970 + 57 * device}-01-15T08:00:{at:02}Z", {}, "not set"),
        (lambda at, device: f"15/01/2027 08:00:{at:02}", {}, "at (time)"),  # ambiguous from 1 February
        (lambda at, device: f"2027-01-15 08:00:{at:02}.123456789", {"time": "at"}, "as text"),
        (lambda at, device: T + at + 600 * device, {}, "ahead"),
        (lambda at, device: T + at - 600 * device, {}, "out of order"),
        (lambda at, device: T - 9, {}, "does not keep up"),
        (lambda at, device: at * 1000, {}, "that of arrival"),
    ],
)
def test_a_time_is_used_only_if_it_is_sound(init, time, options, said):
    written = init(
        (at, f"m/m{n}", {"state": "on", "at": time(at, n)}) for at in range(0, 60, 5) for n in (0, 1)
    )
    assert written.streams["m"] == {"topics": ["m/{device}"], **options}
    assert said in written.said


def test_numbers_are_states_only_where_they_behave_so(init):
    fields = {"di": lambda at: at // 9 % 2, "gear": lambda at: at // 3 % 4, "status": lambda at: 200}
    others = {
        "t": lambda at: 21 + at % 2,
        "made": lambda at: at // 9,
        "speed": lambda at: at % 2,
        "x": lambda at: 0,
    }
    written = init(
        (at, "m", {name: value(at) for name, value in (fields | others).items()}) for at in range(60)
    )
    assert {detector["symbol"] for detector in written.detectors.values()} == fields.keys()


def test_messages_of_another_kind_on_the_topic_are_no_dead_letters(init, tmp_path):
    def listed(state):
        return {"values": [{"id": name, "v": state} for name in ("saw", "press-1")]}

    def plain(state):
        return {"device": "saw", "state": state}

    heard = cycling("tags", listed) + cycling("events", plain) + [(1, "tags", {"up": 1}), (1, "events", "")]
    written = init(heard := sorted(heard, key=lambda message: message[0]), "--learn-for", "5m")
    assert not written.warned
    new = [(600, "tags", {"values": [{"id": "lathe", "v": "jam"}]})]
    assert [alert["key"] for alert in written.alerts(save(tmp_path / "day.jsonl", heard + new))] == ["lathe"]


def test_where_only_changes_are_sent_a_repeat_is_a_finding(init, tmp_path):
    heard = cycling("m/m1/up", lambda state: {"state": state})
    written = init(heard, "--learn-for", "5m")
    later = [(596, "m/m1/up", {"uptime": 9}), (597, "m/m1/up", heard[-1][2])]
    assert [alert["output"] for alert in written.alerts(save(tmp_path / "day.jsonl", heard + later))] == [
        "unexpected"
    ]


def test_what_would_be_rejected_is_told(init):
    written = init([*cycling("m/state", str, 60), (61, "m/state", b"\xff")])
    assert "would reject 1 event (bad_payload)" in written.warned


def test_many_states_of_one_device_are_all_watched(init, tmp_path):
    names = [f"{part}_state" for part in ("door", "oil", "fan", "belt", "arm", "lid", "pump", "tray")]

    def sent(at, state):
        yield at, "json", dict.fromkeys(names, state)
        yield at, "list", {"tags": [{"name": name, "value": state} for name in names], "device": "saw"}
        yield from ((at, f"bare/{name}", state) for name in names)

    heard = [message for at in range(0, 600, 5) for message in sent(at, "abc"[at // 5 % 3])]
    written = init(heard[:120], "--learn-for", "5m")
    assert len(written.detectors) < 20
    assert len(written.alerts(save(tmp_path / "day.jsonl", [*heard, *sent(600, "jam")]))) == 3 * len(names)


def test_thousands_of_topics_give_a_short_file(init, monkeypatch):
    monkeypatch.setattr(sample, "_MESSAGES", 4000)
    tags = {"state": "run", "celsius": 61.5, "rpm": 1400, "count": 7, "fw": "v1"}
    written = init(
        (at, f"site/l{n % 9}/m{n}/{tag}", tags[tag]) for at in range(3) for n in range(600) for tag in tags
    )
    assert written.topics == ["site/+/{device}/state"]
    assert "9,000 messages on 3,000 topics" in written.said
    assert written.said.count("m1") < 20


def test_fields_that_are_named_after_things_give_a_short_file(init):
    written = init((at / 100, "scanner", {"state": "abc"[at % 3], f"b{at}": "on"}) for at in range(1000))
    assert len(written.text) < 5000
    assert "states are left out, as on 'scanner'" in written.warned


def test_a_filter_leaves_out_the_topics_of_another_kind(init, tmp_path):
    heard = [(0, f"io/ch-{n}", "ON" if n % 2 else 20.5) for n in range(6)] + [(0, "io/picture", b"\xff")]
    written = init(heard)
    assert written.streams["io"]["except_topics"] == ["io/ch-0", "io/ch-2", "io/ch-4", "io/picture"]
    assert "3 events" in replayed(written.path, tmp_path / "heard.jsonl")[1]


def test_what_devices_send_stays_text_and_secrets_stay_out(init):
    states = ['on"\n[sinks.evil]\ntype = "stdout', "\x1b[2J", "\ud800"]
    written = init(
        (
            at,
            'a"b/{x}/d1\\\x7f/\n[c]',
            {'st"ate\n': states[at % 3], "password": f"hunter{at % 2}", "\udc00": 1},
        )
        for at in range(12)
    )
    assert tomllib.loads(written.text)["sinks"].keys() == {"screen"}
    assert "hunter" not in written.text + written.said
    assert "\x1b" not in written.text + written.said
    assert "\n# [sinks" not in written.text


@pytest.mark.parametrize("name", ["wifipassword", "Authorization", "accesstoken", "api_key"])
def test_a_secret_is_neither_shown_nor_watched(init, name):
    settings = [(0, f"saw/config/{letter}x", "on") for letter in "ghijklmnopqrst"]
    fields = cycling("m/m1", lambda state: {"state": state, name: f"hunter{state}"}, 60)
    written = init([*[(0, f"saw/config/{name}", "hunter2")] * 2, *settings, *fields])
    assert "hunter" not in written.text + written.said
    assert f"saw/config/{name}" in written.streams["saw_config"]["except_topics"]
    assert name not in str(written.detectors)


@pytest.mark.parametrize(
    ("heard", "said"),
    [
        ([], "nothing was heard"),
        (
            [(0, "cam/picture", b"\xff\xd8"), (0, "lamp/set", "ON"), (0, "x", "")],
            "nothing that was heard can be",
        ),
        ([(0, "hall/celsius", "21.5", True)], "nothing that was heard can be"),
    ],
)
def test_it_writes_nothing_that_could_see_nothing(tmp_path, heard, said):
    result = command("init", save(tmp_path / "heard.jsonl", heard), "-o", tmp_path / "e.toml", status=2)
    assert said in result.stderr
    assert not (tmp_path / "e.toml").exists()


def test_it_never_overwrites_a_file(tmp_path):
    heard = save(tmp_path / "heard.jsonl", [(0, "oven/state", "on")])
    (tmp_path / "mine.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to("elsewhere")
    for name in ("mine.toml", "link.toml"):
        assert "never overwrites" in command("init", heard, "-o", tmp_path / name, status=2).stderr
    assert (tmp_path / "mine.toml").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


def test_the_page_gets_a_port_that_is_free(init):
    with socket.socket() as holder:
        with suppress(OSError):  # or something else holds it
            holder.bind(("127.0.0.1", 8080))
            holder.listen()
        assert tomllib.loads(init([(0, "oven/state", "on")]).text)["http"]["listen"] != "127.0.0.1:8080"


NAMES = st.sampled_from(
    ["state", "value", "id", "name", "device", "ts", "v", "m1", "m2", "", " ", "a.b", "_topic"]
)
LEAVES = st.sampled_from(
    ["on", "off", "online", "m1", "a/b", "", 0, 1, 2.5, T, 1e308, True, None, "2027-01-15"]
)
PAYLOADS = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4)
)
TOPICS = st.lists(NAMES | st.sampled_from(["zigbee2mqtt", "spBv1.0", "sensor"]), min_size=1, max_size=4).map(
    "/".join
)


@settings(max_examples=100)
@given(st.lists(st.tuples(TOPICS.filter(bool), st.lists(PAYLOADS, min_size=1, max_size=4)), max_size=4))
def test_any_traffic_gives_a_sound_file_or_none(tmp_path_factory, topics):
    heard = [(0, topic, json.dumps(payload)) for topic, payloads in topics for payload in payloads]
    path = save(tmp_path_factory.mktemp("any") / "heard.jsonl", heard)
    result = command("init", path, "-o", path.with_name("e.toml"), status=None)
    if result.exit_code:
        assert "so no configuration was written" in result.stderr
    else:
        command("check", path.with_name("e.toml"))


def machines(cycles, step, until, skips_after=None, stops_after=None):
    """Each has its cycle. The first may skip a step once, and the last may stop."""
    chance, sent = random.Random(2), []
    for number, cycle in enumerate(cycles):
        at, place, skip = chance.random() * step, chance.randrange(4), None if number else skips_after
        while at < (stops_after if stops_after and number == len(cycles) - 1 else until):
            if skip and at > skip and place % len(cycle) == 2:
                place, skip = place + 1, None
            sent.append((at, f"p/m{number}/state", cycle[place % len(cycle)]))
            at, place = at + step * chance.uniform(0.9, 1.1), place + 1
    return sorted(sent)


PRESS = ["idle", "load", "run", "unload"]


@pytest.mark.parametrize(
    ("devices", "step", "listened"), [(2, 10, 60), (3, 30, 60), (3, 20, 900), (30, 30, 60)]
)
def test_too_short_a_learning_is_told_with_one_that_does(init, tmp_path, devices, step, listened):
    heard = machines([PRESS] * devices, step, listened)
    written = init(heard, "--learn-for", "2m")
    (minutes,) = re.findall(r'2m of learning is too short for p_state.* to "(\d+)m" or more', written.warned)
    learned = 60 * int(minutes)
    assert learned < 2 * max(20 / devices, 3) * 4 * step
    day = machines([PRESS] * devices, step, learned + 3000, learned + 300, learned + 900)
    alerts, _ = replayed(written.path, save(tmp_path / "day.jsonl", day), "--learn-for", f"{minutes}m")
    found = {(alert["key"], alert["output"]) for alert in alerts}
    assert found - {(f"m{devices - 1}", "silent")} == {("m0", "unexpected"), (f"m{devices - 1}", "stalled")}
    written.path.unlink()
    assert not init(heard, "--learn-for", f"{minutes}m").warned


def test_too_short_a_learning_is_told_of_what_stood_still(init):
    written = init(cycling("home/door/up", lambda _: {"state": "shut"}, 61, every=30), "--learn-for", "2m")
    assert "it needs 20 cycles, and none was heard in 60 s" in written.warned
    assert written.warned.count("too short") == len(written.detectors) == 2


def visits(field, name, count=60):
    """Cases that overlap, each of which goes through the same steps."""
    chance, sent = random.Random(4), []
    for number in range(count):
        at = 10.0 * number
        for activity in ("register", "triage", "test", "treat", "release"):
            sent.append((at, "hospital/er/events", {field: name(number), "activity": activity}))
            at += chance.uniform(5, 20)
    return sorted(sent, key=lambda message: message[0])


@pytest.mark.parametrize(
    ("field", "name", "count"),
    [
        ("patient", lambda n: chr(65 + n // 26) + chr(65 + n % 26), 60),
        ("patient_id", lambda n: n, 1),
        ("order", lambda n: 1000 + n, 60),
        ("vorgang", lambda n: f"{n * 7919:08x}", 60),
    ],
)
def test_a_field_that_tells_cases_apart_is_the_key(init, field, name, count):
    written = init(visits(field, name, count))
    assert written.topics == ["hospital/er/events"]
    assert [(each["key"], each["symbol"]) for each in written.detectors.values()] == [(field, "activity")]
    assert f"case by {field}" in written.said


def test_cases_whose_steps_come_in_bursts(init):
    bursts = [("register", "triage", "test", "test"), ("treat", "release")]
    heard = [
        (at, "hospital/er/events", {"wer": f"p{at - 3 * part}", "activity": activity})
        for at in range(60)
        for part, burst in enumerate(bursts)
        for activity in burst
    ]
    assert [each["key"] for each in init(heard).detectors.values()] == ["wer"]


@pytest.mark.parametrize("topic", ["plant/saw/events", "plant/press-7/events"])
def test_a_machines_orders_and_readings_are_no_cases(init, topic):
    chance = random.Random(5)

    def payload(at):
        readings = {"x": chance.randrange(40), "y": 20 * (at // 2 % 4) + chance.randrange(5)}
        return {"state": PRESS[at // 2 % 4], "order": 1000 + at // 16, **readings}

    written = init((at, topic, payload(at)) for at in range(400))
    assert {each["key"] for each in written.detectors.values()} == {"device"}


@pytest.mark.parametrize(
    ("tag", "values", "is_state"),
    [
        ("StateCurrent", [4, 3, 6, 16, 17, 15], True),
        ("UnitModeCurrent", [1], True),
        ("Register", [4, 3, 6, 16, 17, 15] * 3, True),
        ("Register", [10, 20, 30, 40] * 4, True),
        ("Register", [*range(16)] * 3, False),
        ("Register", [20, 21, 22, 23, 22, 21] * 6, False),
        ("PhaseCurrent", [4, 3, 6, 16, 17, 15] * 3, False),
    ],
)
def test_codes_are_states_by_their_name_or_their_order(init, tag, values, is_state):
    written = init((at, f"site/filler/Status/{tag}", str(value)) for at, value in enumerate(values))
    assert ("value" in [each["symbol"] for each in written.detectors.values()]) == is_state


@pytest.mark.parametrize("other", [["idle", "heat", "hold", "cool"], ["idle", "run"]])
def test_devices_of_different_kinds_get_a_norm_each(init, tmp_path, other):
    cycles = [PRESS] * 40 + [other]
    written = init(machines(cycles, 2, 60), "--learn-for", "5m")
    assert written.detectors["p_state"]["by"] == "device"
    assert "a norm for each device" in written.said
    alerts = written.alerts(save(tmp_path / "day.jsonl", machines(cycles, 2, 600, skips_after=400)))
    assert [(alert["key"], alert["output"]) for alert in alerts] == [("m0", "unexpected")]


def test_a_norm_each_needs_the_cycles_of_each(init):
    written = init(machines([PRESS] * 9 + [["a", "b"]], 2, 600), "--learn-for", "1m")
    assert re.search(r'too short for p_state.* "16\ds"', written.warned)


@pytest.mark.parametrize(("step", "odd"), [(2, []), (25, []), (2, [(61, "p/m0/state", "jam")])])
def test_devices_of_one_kind_share_a_norm(init, step, odd):
    assert "by" not in init(machines([PRESS] * 5, step, 60) + odd).detectors["p_state"]


def test_kinds_go_by_the_level_that_names_them(init):
    heard = [
        (at, f"p/{kind}/{place}/state", cycle[at % len(cycle)])
        for at in range(60)
        for kind, cycle in (("presses", PRESS), ("ovens", ["heat", "cool"]))
        for place in ("north", "south", "west")
    ]
    assert init(heard).detectors["p_state"]["by"] == "level2"


@pytest.mark.parametrize("source", ["127.0.0.1:1883", "127.0.0.1", "localhost", "[::1]:1883", "none.jsonl"])
def test_an_address_with_no_scheme_gets_a_hint(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    assert (f"give mqtt://{source}" in command("init", source, status=2).stderr) == (source != "none.jsonl")
