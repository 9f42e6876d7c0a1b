"""Delivery."""

import asyncio
import json

import pytest
from daemon_rig import PAIRS, events, wait_for

from ettflow.daemon.sinks.base import UnavailableError
from ettflow.daemon.sinks.webhook import WebhookSink

BASE = f"[streams.s]\n{PAIRS}"
FILE = '[sinks.archive]\ntype = "file"\npath = "out/alerts.jsonl"\n'


def lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def test_a_dead_sink_delays_no_other_and_catches_up_in_order(daemon, webhook):
    webhook.answer = lambda alert: 503
    three = f'{FILE}[sinks.screen]\ntype = "stdout"\n'
    three += '[sinks.hook]\ntype = "webhook"\nurl_env = "URL"\ntoken_env = "TOKEN"'
    env = {"URL": f"{webhook.url}?key=hunter2", "TOKEN": "hunter3"}
    daemon.start(BASE + three, env=env).post("s", events("m1", "ab" * 5))
    alerts = daemon.alerts(5)
    wait_for(lambda: lines(daemon.folder / "out/alerts.jsonl") == lines(daemon.folder / "stdout") == alerts)
    wait_for(lambda: daemon.metric("sink_up", sink="hook") == 0)
    assert daemon.metric("outbox_depth", sink="hook") == 5
    assert daemon.stop() == 0
    webhook.answer = lambda alert: 200
    daemon.start(env=env)
    wait_for(lambda: webhook.received == alerts)
    assert webhook.headers[0]["Authorization"] == "Bearer hunter3"
    assert webhook.headers[0]["Idempotency-Key"] == alerts[0]["id"]
    assert lines(daemon.folder / "out/alerts.jsonl") == alerts
    assert "hunter" not in daemon.log + daemon.get("/v1/status").body.decode()


def test_an_alert_that_is_refused_for_good_blocks_no_other(daemon, webhook):
    webhook.answer = lambda alert: 422 if alert["key"] == "m1" else 200
    other = PAIRS.replace("pairs]", "other]")
    daemon.start(f'{BASE}{other}[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"\nsources = ["other"]')
    daemon.post("s", events("m1", "ab") + events("m2", "ab"))
    wait_for(lambda: daemon.alerts(4) and daemon.metric("outbox_depth") == 0)
    assert [(alert["source"], alert["key"]) for alert in webhook.received] == [("other", "m2")]
    assert (
        daemon.metric("sink_missed_total")
        == daemon.get("/v1/status").json()["sinks"]["hook"]["sink_missed"]
        == 1
    )
    [missed] = [
        alert["id"] for alert in daemon.alerts() if (alert["source"], alert["key"]) == ("other", "m1")
    ]
    assert f"{missed} is set aside: it answered 422" in daemon.log


def test_a_passing_refusal_loses_no_alert(daemon, webhook):
    answers = iter([400, 413, 422])
    webhook.answer = lambda alert: next(answers, 200)
    daemon.start(f'{BASE}[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"').post(
        "s", events("m1", "abab")
    )
    wait_for(lambda: daemon.alerts(2) and daemon.metric("outbox_depth") == 0)
    assert (webhook.received, daemon.metric("sink_missed_total")) == (daemon.alerts(), 0)


@pytest.mark.parametrize("status", [301, 401, 403, 404, 408, 429, 500, 503])
def test_any_other_answer_is_never_a_refusal(webhook, status):
    async def send_one():
        options = WebhookSink(type="webhook", url=webhook.url)
        async with options.connect("hook", None) as send:
            await send(['{"id": "1"}'])

    webhook.answer = lambda alert: status
    with pytest.raises(UnavailableError, match=f"answered {status}"):
        asyncio.run(send_one())


def test_a_sink_that_stays_dead_past_the_retention_is_told_on(daemon, webhook):
    webhook.answer = lambda alert: 500
    limits = "[limits]\nmax_alerts = 3\nmax_dead_letters = 2\n"
    daemon.start(f'{BASE}{limits}[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"')
    daemon.post("s", events("m1", "ab" * 10) + [{}] * 5)
    wait_for(lambda: daemon.metric("sink_missed_total") == 7 and len(daemon.dead_letters()) == 2)
    assert "sink hook missed 7 alerts" in daemon.log
    webhook.answer = lambda alert: 200
    wait_for(lambda: len(webhook.received) == 3)
    assert webhook.received == daemon.alerts()


def test_no_fault_of_a_sink_stops_the_daemon(daemon, webhook):
    url = webhook.url.replace("//", "//me:hunter€@")
    daemon.start(f'{BASE}[sinks.hook]\ntype = "webhook"\nurl_env = "URL"', env={"URL": url})
    daemon.post("s", events("m1", "ab"))
    wait_for(lambda: daemon.metric("sink_up") == 0 or webhook.received)
    assert (daemon.stop(), "hunter" in daemon.log) == (0, False)


def test_a_line_torn_by_a_crash_is_mended(daemon):
    path = daemon.folder / "out/alerts.jsonl"
    path.parent.mkdir()
    path.write_text('{"id": "earlier"}\n{"id": "torn", "sour')
    daemon.start(BASE + FILE).post("s", events("m1", "ab"))
    wait_for(lambda: daemon.metric("sink_delivered_total"))
    assert lines(path) == [{"id": "earlier"}, *daemon.alerts()]
