"""What `ettflow check` says of a configuration."""

import re

import pytest
from daemon_rig import PAIRS

import ettflow
from ettflow import Error
from ettflow._core import Topic
from ettflow.daemon import config, service
from ettflow.daemon.mqtt.topics import needed

S = "[streams.s]\n"
MQTT = '[mqtt]\nurl = "mqtt://127.0.0.1"\n'
FAULTS = {
    "": "there is no stream",
    "[streams": "not valid TOML",
    S + 'latenes = "1s"': "streams.s: unknown key 'latenes'. Did you mean 'lateness'?",
    S + "lateness = 2": "streams.s: lateness must be a duration",
    S + 'timezone = "Mars"': "timezone 'Mars' is unknown",
    S + 'topics = ["a/#/b"]': "a # or a {name#} the last",
    S + 'topics = ["$share/g/a"]': "shared subscription",
    S + 'time = "_time"': "keeps the field name '_time'",
    S + 'clock = "recorded"': "needs time",
    S + 'preprocess = [{ type = "kep" }]' + PAIRS: "a step's type must be one of",
    '[streams."a b"]': "letters, digits",
    S + '[http]\nlisten = "0.0.0.0:80"': "give token_file or token_env",
    S + '[http]\ntoken = "hunter2"': "token is a secret",
    S + '[http]\ntoken_env = "NO_SUCH_VARIABLE"': "NO_SUCH_VARIABLE must hold the token",
    S + '[mqtt]\nurl = "mqtt://me:hunter2@127.0.0.1"': "no user or password",
    S + '[mqtt]\nurl = "mqtts://127.0.0.1"\nca_file = "none"': "ca_file",
    S + "[mqtt]": "mqtt.url: it is required",
    S + '[sinks.x]\ntype = "file"': "sinks.x.path: it is required",
    S + '[sinks.x]\ntype = "webhook"\nurl = "hunter2"': "url must be like",
    S + '[sinks.x]\ntype = "mqtt"': "needs an [mqtt] section",
    S + '[sinks.x]\ntype = "stdout"\nsources = ["y"]': "its source 'y'",
    S + f'topics = ["#"]\n{MQTT}[sinks.x]\ntype = "mqtt"': "would come back as events",
    "[streams.t]" + PAIRS: "detectors.pairs: there is no stream 's'. The streams are t",
    S + PAIRS + 'model = "none.ett"': "none.ett cannot be read",
    S + PAIRS + 'model = "ettflow.toml"': "cannot load ettflow.toml: it is not an ettflow file",
    S + PAIRS + 'classifier = "hooks.py:missing"': "has no attribute 'missing'",
    S + PAIRS + 'classifier = "hooks.py:Forgetful"': "both snapshot() and restore",
    S + PAIRS + 'ties = "both"': "ties must be one of",
    S + '[detectors.d]\nstreams = ["s"]': "give a model, or a symbol",
}


@pytest.mark.parametrize(("text", "cause"), FAULTS.items(), ids=list(FAULTS.values()))
def test_a_fault_is_named(tmp_path, text, cause):
    (tmp_path / "hooks.py").write_text("class Forgetful:\n    __call__ = snapshot = print")
    (path := tmp_path / "ettflow.toml").write_text(text)
    with pytest.raises(Error) as raised:
        service.check(path)
    assert cause in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = S + PAIRS + '[sinks.x]\ntype = "file"\npath = "out"\n'
    (clean := tmp_path / "clean.toml").write_text(text)
    (windows := tmp_path / "windows.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert config.read(windows) == config.read(clean)
    assert config.read(clean).sinks["x"].path == tmp_path / "out"


def test_what_is_of_no_use_gets_a_warning(tmp_path):
    (path := tmp_path / "ettflow.toml").write_text(f'{S}topics = "a"\n[streams.t]\n{PAIRS}')
    unread, deaf = service.check(path)[1]
    assert ("streams.t" in unread, "no [mqtt]" in deaf) == (True, True)


BARE = '[detectors.d]\nstreams = "s"\nsymbol = "x"\n'
HOOK = '[sinks.x]\ntype = "webhook"\nurl = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no detector and no rule"),
        (BARE, "its model is empty"),
        (f'{BARE}mode = "learn"', "nothing can alert"),
        (f'{BARE}mode = "detect"\nlearn_for = "1h"', "no output to detect"),
        (f'{BARE}mode = "detect"\nmodel = "normal.ett"', "no output to detect"),
        (f'{PAIRS}{HOOK}outputs = ["piar"]', "its output 'piar' is none of its sources': 'pair'"),
        (f'{PAIRS}severity = {{ piar = "critical" }}', "severity names 'piar'"),
        (f'{PAIRS}{HOOK}severity = "critical"', "no source of it has"),
        (f'{PAIRS}severity = "high"', "one of 'info', 'warning', 'critical'"),
        (f'{PAIRS}cleared_by = {{ pair = "ok" }}', "cleared_by names 'ok'"),
        (f'{PAIRS}working_hours = {{ days = "mon-fri" }}', "'timezone'"),
        (f"{PAIRS}{HOOK}max_per_hour = 5", 'is for a sink with send = "alarms"'),
        (f'{PAIRS}{HOOK}body = {{ text = "{{mesage}}" }}', "there is no field {mesage}"),
        (f"{PAIRS}{HOOK}body = '{{\"n\": {{count}}}}'", "a field goes within quotes"),
        (f'{PAIRS}[sinks.x]\ntype = "notify"\nurl = "nonesuch://x"', "not one that Apprise knows"),
        (
            f'{PAIRS}[sinks.x]\ntype = "notify"\nurl = "json://127.0.0.1, xml://127.0.0.1"',
            "a sink of its own",
        ),
        (f'{PAIRS}mode = "monitor"\ncleared_by = {{ stalled = "slow" }}', "no finding says that all is well"),
        (f'{PAIRS}[sinks.x]\ntype = "homeassistant"', "needs an [mqtt] section"),
    ],
)
def test_what_can_never_alert_or_be_told_is_an_error(tmp_path, text, words):
    normal = ettflow.Detector("x")
    normal.learn({"x": ["a", "b"]})
    normal.save(tmp_path / "normal.ett")
    (path := tmp_path / "ettflow.toml").write_text(S + text)
    with pytest.raises(Error, match=re.escape(words)):
        service.check(path)


def test_subscriptions_match_the_wanted_topics_and_no_other():
    levels = ("a", "b", "+")
    filters = [*levels, "#", *(f"{one}/{two}" for one in levels for two in (*levels, "#"))]
    topics = ["a", "c", "a/a", "a/b", "b/a", "b/b", "a/c", "c/b", "a/b/c"]
    for chosen in ([one, two, three] for one in filters for two in filters for three in filters[::3]):
        for topic in topics:
            wanted, subscribed = (
                any(Topic(each).matches(topic) for each in some) for some in (chosen, needed(chosen))
            )
            assert wanted == subscribed, (chosen, topic)


def test_a_check_passes_over_credentials_that_only_the_service_can_read(tmp_path):
    mqtt = '[mqtt]\nurl = "mqtts://broker"\nusername = "u"\npassword_file = "/run/credentials/x.service/pw"\n'
    (path := tmp_path / "ettflow.toml").write_text(f'{mqtt}ca_file = "$CREDENTIALS_DIRECTORY/ca"\n{S}{PAIRS}')
    assert [warning.split()[0].rpartition("/")[2] for warning in service.check(path)[1]] == ["pw", "ca"]
    with pytest.raises(Error, match=r"password_file .* cannot be read"):
        config.read(path)
