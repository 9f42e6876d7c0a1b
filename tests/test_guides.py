"""The guides, followed as they are written. Only ports, hosts and waits are replaced."""

import json
import shutil

import pytest
import stories
from daemon_rig import wait_for
from manual_rig import Reader
from traffic import replayed, save


@pytest.fixture
def addresses(broker):
    url = f"mqtt://127.0.0.1:{broker.start().port}"
    publisher = f"mosquitto_pub -h 127.0.0.1 -p {broker.port}"
    return {"mqtt://127.0.0.1": url, "mqtt://127.0.0.1:1883": url, "mosquitto_pub": publisher}


def lines_of(text):
    return list(map(json.loads, text.splitlines()))


def record(reader, broker, name, messages):
    """The command records the first message, and the simulation then stands in for the days of waiting."""
    _, topic, payload = messages[0]
    broker.publish((topic, payload), retain=True)
    reader.types()
    (heard,) = lines_of((reader.folder / name).read_text())
    assert (heard["topic"], json.loads(heard["payload"])) == (topic, payload)
    save(reader.folder / name, messages)


def test_a_plant(broker, addresses, daemon, ntfy):
    replacing = addresses | {"--for 5d": "--for 1s", "ntfys://ntfy.sh/TOPIC": f"'{ntfy.url()}'"}
    reader, week = Reader("docs/plant.md", daemon, replacing), list(stories.plant())
    record(reader, broker, "week.jsonl", week)
    for _ in "init", "replay", "replay with working hours", "check":
        reader.sees(reader.types())
    assert len(ntfy.messages(1)) == 1

    reader.starts_the_daemon()
    broker.publish(*((topic, payload) for _, topic, payload in week))
    _, stopped, back = (each["message"] for each in ntfy.messages(3))
    reader.sees(stopped)
    assert back.startswith("press-7: stalled has cleared")
    assert not reader.unread


def test_a_home(broker, addresses, daemon):
    reader = Reader("docs/home.md", daemon, addresses | {"--for 14d": "--for 1s"})
    record(reader, broker, "home.jsonl", list(stories.home()))
    for _ in "init", "replay":
        reader.sees(reader.types())
    longer = reader.inline("--learn-for").split()
    (alert,), _ = replayed(reader.folder / "ettflow.toml", reader.folder / "home.jsonl", *longer)
    assert alert["message"].startswith("Hall motion: silent for over 2.9 h")

    reader.types()
    reader.adds_to("home.toml")
    reader.sees(reader.types())

    rule = reader.folder / "home.siddhi"
    rule.write_text(rule.read_text().replace("30 sec", "1 sec"))
    reader.adds_to("home.toml")
    listener = broker.client(subscribe="#")
    reader.starts_the_daemon()
    broker.publish(
        ("zigbee2mqtt/Cellar door", {"contact": False}), ("zigbee2mqtt/Cellar motion", {"occupancy": True})
    )

    def sensors():
        """What Home Assistant would show: each sensor's state and attributes."""
        latest = dict(listener.received)
        found = [json.loads(payload) for topic, payload in latest.items() if topic.endswith("/config")]
        return {
            each["name"]: (latest.get(each["state_topic"]), latest.get(each["json_attributes_topic"], b""))
            for each in found
        }

    wait_for(
        lambda: {name: state for name, (state, _) in sensors().items()} == {"dark": b"ON", "alive": b"OFF"}
    )
    wait_for(lambda: b"cellar" in sensors()["dark"][1])
    (alarm,) = json.loads(sensors()["dark"][1])["alarms"]
    reader.sees(alarm["message"])
    assert not reader.unread


def test_server_logs(daemon):
    def messages():
        return [finding["message"] for finding in lines_of((reader.folder / "findings.jsonl").read_text())]

    reader, march = Reader("docs/servers.md", daemon), "".join(stories.logins(1, days=14))
    today = stories.logins(15, days=1, odd={20: stories.PASSWORD, 90: stories.TIMEOUT})
    daemon.write("march.log", march)
    daemon.write("today.log", "".join(today))
    reader.sees(march, "log")
    for _ in "report", "learn", "monitor":
        reader.sees(reader.types())
    report = (reader.folder / "march.html").read_text()
    assert all(f">{share}<" in report and share in reader.text for share in ("79%", "21%"))
    before = messages()
    reader.sees("\n".join(before))

    reader.sees(reader.types())
    assert messages() == before[:2]
    assert not reader.unread


def test_mining_from_a_log_to_a_live_warning(addresses, daemon, installed, monkeypatch):
    installed(shutil.which("mosquitto_pub"), "mosquitto_pub")
    reader = Reader("docs/mining.md", daemon, addresses, section="From a log to a live warning")
    monkeypatch.chdir(reader.folder)
    exec(reader.block("python"), {})
    reader.sees(reader.types())
    reader.block("python")  # the same in Python, which test_manual.py runs

    rules = (reader.folder / "faults.siddhi").read_text()
    assert " ".join(reader.block("sql").split()) in " ".join(rules.split())

    steps = ["door_open", "feed_slow", "torque_high"]
    rows = [f"press-3,{code},{200 * at}" for at, code in enumerate(steps)]
    daemon.write("later.csv", "\n".join(["machine,code,ts", *rows, "press-4,torque_high,500"]))
    tried = reader.types(reader.inline("ettflow query"))
    assert ("press-3" in tried, "jam" in tried, "press-4" in tried) == (True, True, False)
    reader.block("python")

    reader.adds_to("ettflow.toml")
    reader.starts_the_daemon(reader.inline("ettflow run"))
    reader.types()
    (alert,) = lines_of(wait_for((reader.folder / "stdout").read_text))
    (alarm,) = daemon.alarms()
    assert (alert["key"], alert["output"]) == (alarm["key"], alarm["output"]) == ("press-7", "jam")
    assert not reader.unread


def test_the_readmes_commands_for_a_log(daemon):
    reader = Reader("README.md", daemon, section="From a log")
    daemon.write("march.csv", stories.presses(cycles=400))
    daemon.write("today.csv", "device,state,ts\npress-1,load,0\npress-1,clamp,60\npress-1,open,120\n")
    output = reader.types()
    assert "press-1: open after clamp; expected press" in output
    assert "shake: came before" in output
    assert "Commonest variants" in (reader.folder / "march.html").read_text()
    assert "'shake'" in (reader.folder / "faults.siddhi").read_text()
