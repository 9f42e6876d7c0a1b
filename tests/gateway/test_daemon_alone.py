"""The wheel with only the packages of daemon/requirements.txt, as `make test-wheel` installs it."""

import json
import re
import tomllib
from importlib.util import find_spec

import pytest
from daemon_rig import PAIRS, command, events, wait_for
from project import ROOT

BASE = f"[streams.s]\n{PAIRS}"
HOOKED = f'[streams.s]\nclassifier = "hooks.py:classify"\n{PAIRS}'
LOOKING_UP = f'[streams.s]\npreprocess = [{{ type = "lookup", column = "device", table = "t.csv" }}]\n{PAIRS}'
NOTIFYING = f'{BASE}[sinks.phone]\ntype = "notify"\nurl = "json://127.0.0.1:1"\n'


def test_the_large_packages_are_absent():
    assert not any(map(find_spec, ["apprise", "fastexcel", "numpy", "pyarrow", "pygraphviz"]))


def test_the_requirements_are_among_the_projects():
    lines = (ROOT / "daemon" / "requirements.txt").read_text().splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {line for line in lines if not line.startswith("#")} <= set(project["dependencies"])


def test_a_message_from_a_broker_gives_an_alert(daemon, broker):
    client = broker.start().client("alerts")
    sink = '[sinks.broker]\ntype = "mqtt"\ntopic = "alerts"\n'
    daemon.configure(f'{broker.section}[streams.s]\ntopics = ["plant"]\n{PAIRS}{sink}')
    assert command("check", daemon.path).returncode == 0
    daemon.start()
    broker.publish(("plant", events("m1", "ab")))
    assert json.loads(wait_for(lambda: client.received)[0][1])["key"] == "m1"


def test_traffic_is_recorded_surveyed_and_replayed(broker, tmp_path):
    url, day, written = f"mqtt://127.0.0.1:{broker.start().port}", tmp_path / "day.jsonl", tmp_path / "e.toml"
    broker.publish(("plant/m1", {"state": "run", "ts": "2027-01-15T08:00:00Z"}), retain=True)
    assert "recorded 1 message" in command("record", url, "--for", "1s", "-o", day).stderr
    assert "ts, as text" in command("init", day, "-o", written).stdout
    assert "1 message from" in command("replay", written, day).stderr


def test_the_page_lacks_only_its_graph(daemon):
    daemon.start(BASE)
    assert {daemon.get(path).status for path in ("/", "/metrics", "/v1/detectors/pairs/model")} == {200}
    assert "needs the package pygraphviz" in daemon.get("/v1/detectors/pairs/graph").json()["error"]


@pytest.mark.parametrize(
    ("configuration", "package"),
    [(HOOKED, "pyarrow"), (LOOKING_UP, "pyarrow"), (NOTIFYING, "apprise")],
    ids=["hook", "lookup", "notify"],
)
def test_a_configuration_that_needs_more_is_refused(daemon, configuration, package):
    daemon.write("hooks.py", "def classify(table):\n    return table['state']\n")
    daemon.write("t.csv", "device,room\nm1,hall\n")
    daemon.configure(configuration)
    for verb in ("check", "run"):
        refused = command(verb, daemon.path)
        assert refused.returncode == 2
        assert refused.stderr.endswith(f": this needs the package {package}, which is not installed\n")

    assert not daemon.start(BASE).reload(configuration)
    assert re.search(f"reload failed.*{package}", daemon.log)
    daemon.post("s", events("m1", "ab"))
    assert daemon.alerts(1)[0]["key"] == "m1"


def test_the_help_and_the_other_commands_name_what_is_missing():
    assert "Not available" in command("--help").stdout
    assert "Type=notify" in command("unit").stdout
    refused = command("learn", "log.csv", "--key", "device")
    assert (refused.returncode, refused.stderr.startswith("error: this needs the package")) == (2, True)
