"""Alarms and silences over HTTP, through kills and reloads."""

from urllib.parse import quote

import pytest
from daemon_rig import PAIRS, encoded, events, wait_for
from engine_rig import T, at
from presses import RECORDED

CRITICAL = PAIRS.replace("pairs", "worse").replace('"a", "b"', '"x", "y"') + 'severity = "critical"\n'


def chat(webhook, more=""):
    return (
        f'[sinks.chat]\ntype = "webhook"\nurl = "{webhook.url}"\nsend = "alarms"\ngroup_wait = "0s"\n{more}\n'
    )


def said(webhook, count):
    wait_for(lambda: len(webhook.received) >= count)
    return [(message["state"], message["key"]) for message in webhook.received]


def pair(second, device, states="ab"):
    return [at(second, device, states[0]), at(second, device, states[1]), at(second + 1, "clock", "z")]


def test_all_of_it_survives_a_kill(daemon, webhook):
    daemon.start(RECORDED + PAIRS + CRITICAL + chat(webhook))
    silence = daemon.order("/v1/silences", {"key": "m3", "for": "2h", "reason": "new die"})
    daemon.post("s", pair(0, "m1") + pair(2, "m1") + pair(4, "m2", "xy") + pair(6, "m3"))
    daemon.alerts(4)
    daemon.order(f"/v1/alarms/{daemon.alarms('key=m1')[0]['id']}/ack")
    before = daemon.alarms()
    assert [(a["key"], a["severity"], a["count"], a["acknowledged"], a["silenced"]) for a in before] == [
        ("m2", "critical", 1, False, None),
        ("m1", "warning", 2, True, None),
        ("m3", "warning", 1, False, "new die"),
    ]
    assert said(webhook, 2) == [("raised", "m1"), ("raised", "m2")]
    wait_for(lambda: not daemon.metric("outbox_depth"))
    daemon.kill()
    assert (daemon.start().alarms(), daemon.get("/v1/silences").json()) == (before, [silence])
    assert daemon.metric("active_alarms") == 2

    daemon.post("s", at(2000, "clock", "z"))
    assert set(said(webhook, 4)) == {(state, key) for state in ("raised", "cleared") for key in ("m1", "m2")}
    assert {(alarm["key"], alarm["active"]) for alarm in daemon.alarms()} == {("m2", False), ("m3", False)}
    assert daemon.order("/v1/alarms/ack") == {"acknowledged": 2}
    assert (daemon.alarms(), len(daemon.alarms("all=true"))) == ([], 3)


def test_an_alarm_that_outlasts_its_silence_is_told_then_and_alerts_are_never_silenced(daemon, webhook):
    daemon.start(f'[streams.s]\n{PAIRS}{chat(webhook)}[sinks.out]\ntype = "file"\npath = "alerts.jsonl"')
    by_source = daemon.order(
        "/v1/silences", {"source": "pairs", "output": "pair", "for": "1h", "reason": "trial"}
    )
    daemon.post("s", events(7, "ab") + events("m2", "ab"))
    wait_for(lambda: daemon.metric("sink_delivered_total", sink="out") == 2)
    daemon.order("/v1/silences", {"key": "7.0", "for": "3s", "reason": "brief"})
    daemon.order("/v1/silences", {"key": "m2", "from": T + 10**7, "for": "1h", "reason": "planned"})
    assert not webhook.received
    daemon.order(f"/v1/silences/{by_source['id']}", method="DELETE")
    assert said(webhook, 2) == [("raised", "m2"), ("raised", "7")]


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"for": "1h", "reason": "r"}, "say what to silence"),
        ({"key": "k", "for": "1h"}, "give a reason"),
        ({"key": "k", "for": "soon", "reason": "r"}, "for must be a duration"),
        ({"key": "k", "for": "900d", "reason": "r"}, "within a year"),
        ({"source": "piars", "for": "1h", "reason": "r"}, "unknown source 'piars'. It takes pairs"),
        ({"output": "jam", "for": "1h", "reason": "r"}, "unknown output 'jam'. It takes pair"),
        ({"device": "k", "for": "1h", "reason": "r"}, "unknown field 'device'"),
        ([], "a JSON object"),
    ],
)
def test_a_silence_that_would_not_do_what_was_meant_is_refused(shared_daemon, order, words):
    answer = shared_daemon.request("POST", "/v1/silences", encoded(order))
    assert (answer.status, words in answer.json()["error"]) == (400, True), answer.body


@pytest.mark.parametrize(
    "path",
    [
        "alerts?device=x",
        "alerts?key=a&key=b",
        "alerts?since=noon",
        "alarms?severity=high",
        "status?x=1",
        "dead-letters?key=x",
    ],
)
def test_a_parameter_that_would_be_ignored_is_refused(shared_daemon, path):
    assert shared_daemon.get(f"/v1/{path}").status == 400


def test_the_history_is_filtered(daemon):
    daemon.start(RECORDED + PAIRS + CRITICAL)
    many = [event for n in range(6000) for event in pair(10 + n / 100, f"k{n}")[:2]]
    daemon.post("s", pair(0, "m1") + pair(2, 'ü "2"', "xy"))
    daemon.alerts(2)
    daemon.post("s", many + pair(100, "m1"))
    first, *_, last = daemon.alerts(6003)

    def keys(query):
        return [alert["key"] for alert in daemon.get(f"/v1/alerts?{query}").json()]

    assert keys("key=m1") == ["m1", "m1"]
    assert keys("source=worse") == keys("severity=critical") == keys("key=" + quote('ü "2"')) == ['ü "2"']
    assert keys("output=pair&limit=2") == ["k5999", "m1"]
    assert keys(f"source=pairs&limit=2&after={first['id']}") == ["k0", "k1"]
    assert keys(f"limit=1&before={last['id']}") == ["k5999"]
    assert keys(f"since={T + 1}&until=2027-01-15T09:00:10+01:00") == ['ü "2"', "k0"]
    assert keys("key=nobody") == []
    load = daemon.get("/v1/alarms/load").json()
    assert (load["last_10_minutes"], len(load["noisiest"]), load["noisiest"][0]["alerts"]) == (6002, 10, 2)


def test_an_alarm_is_cleared_by_hand_or_when_its_source_is_gone(daemon, webhook):
    daemon.start(f"[streams.s]\n{PAIRS}{CRITICAL}{chat(webhook)}")
    daemon.post("s", events("m1", "ab") + events("m2", "xy"))
    said(webhook, 2)
    assert (
        daemon.order(f"/v1/alarms/{daemon.alarms('source=pairs')[0]['id']}/clear")["why"] == "cleared by hand"
    )
    assert daemon.reload(f"[streams.s]\n{PAIRS}{chat(webhook)}")
    assert said(webhook, 4)[2:] == [("cleared", "m1"), ("cleared", "m2")]
    assert [alarm["why"] for alarm in daemon.alarms()] == ["it is no longer watched"]
    assert daemon.request("POST", "/v1/alarms/nonesuch/ack").status == 404


def test_past_alarms_are_bounded_and_active_ones_stay(daemon):
    daemon.start(f'limits.max_alarms = 5\n{RECORDED}{PAIRS}clear_after = "1s"\n{CRITICAL}clear_after = "1d"')
    daemon.post("s", pair(0, "standing", "xy"))
    daemon.alerts(1)
    daemon.post("s", [event for n in range(1, 30) for event in pair(10 * n, f"m{n}")])
    daemon.alerts(30)
    wait_for(lambda: len(daemon.alarms("all=true")) == 6)
    assert daemon.alarms()[0]["key"] == "standing"


def test_a_mistyped_column_shows_in_the_log_and_the_status(daemon):
    daemon.start(f'[streams.s]\npreprocess = [{{ type = "keep", column = "stat", values = ["a"] }}]\n{PAIRS}')
    daemon.post("s", events("m1", "ab"))
    words = "detectors.pairs names the field 'stat', which no event has carried. "
    words += "The nearest name that was seen is 'state'"
    wait_for(lambda: words in daemon.log)
    assert [field["message"] for field in daemon.get("/v1/status").json()["missing_fields"]] == [words]
    assert daemon.metric("missing_fields") == 1


def test_whoever_was_told_hears_that_it_is_over_though_it_was_silenced_since(daemon, webhook):
    daemon.start(RECORDED + PAIRS + chat(webhook))
    daemon.post("s", pair(0, "m1"))
    said(webhook, 1)
    daemon.order("/v1/silences", {"key": "m1", "for": "2h", "reason": "on it"})
    daemon.post("s", at(2000, "clock", "z"))
    assert said(webhook, 2) == [("raised", "m1"), ("cleared", "m1")]
