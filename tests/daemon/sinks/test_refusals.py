"""Sinks that say no, or say wait, or say elsewhere."""

import asyncio
import json
import time

import pytest
from broker_rig import PUBLISH, framed
from daemon_rig import PAIRS, Webhook, events, wait_for

from ettflow.daemon.sinks.base import UnavailableError
from ettflow.daemon.sinks.webhook import WebhookSink

BASE = f"[streams.s]\n{PAIRS}"
MQTT = '[sinks.out]\ntype = "mqtt"\ntopic = "alerts/{key}"\n'


def hooked(url):
    return f'{BASE}[sinks.hook]\ntype = "webhook"\nurl = "{url}"\n'


def alerting(*keys):
    return [event for key in keys for event in events(key, "ab")]


def keys(alerts):
    return [alert["key"] for alert in alerts]


def test_a_webhook_that_refuses_all_loses_none_and_shows_as_failing(daemon, webhook):
    offered = []
    webhook.answer = lambda alert: (
        offered.append(alert["key"]) or (400, {}, "invalid_payload at /hook/hunter22")
    )
    daemon.start(hooked(f"{webhook.url}/hunter22")).post("s", alerting("m1", "m2", "m3"))
    wait_for(lambda: "m3" in offered)
    status = daemon.get("/v1/status").json()["sinks"]["hook"]
    assert (status["sink_up"], status["outbox_depth"], status["sink_missed"]) == (0, 3, 0)
    assert status["fault"].endswith("it answered 400: invalid_payload at /hook/…")
    assert daemon.metric("sink_failing", sink="hook", answer=status["fault"]) == 1
    daemon.kill()
    webhook.answer = lambda alert: 200
    daemon.start()
    wait_for(lambda: webhook.received == daemon.alerts())
    assert "hunter" not in daemon.log


def test_what_is_set_aside_is_listed_and_sent_again(daemon, webhook):
    webhook.answer = lambda alert: (422, {}, "no such machine") if alert["key"].startswith("bad") else 200
    bad = [f"bad{number}" for number in range(40)]
    daemon.start(hooked(webhook.url)).post("s", alerting("m1", *bad, "m2", "m3"))
    wait_for(lambda: len(webhook.received) == 3 and daemon.metric("outbox_depth") == 0)
    assert (keys(webhook.received), daemon.metric("sink_up")) == (["m1", "m2", "m3"], 1)
    daemon.stop()
    listed = daemon.start().get("/v1/sinks/hook/set-aside").json()
    assert (keys(listed), listed[0]["answer"]) == (bad, "it answered 422: no such machine")
    assert daemon.get(f"/v1/sinks/hook/set-aside?after={listed[0]['id']}&limit=1").json() == listed[1:2]
    webhook.answer = lambda alert: 400 if alert["key"] == "bad7" else 200
    assert daemon.request("POST", "/v1/sinks/hook/set-aside/resend").json() == {"resending": 40}
    wait_for(lambda: daemon.metric("sink_set_aside") == 1)
    assert keys(webhook.received[3:]) == [key for key in bad if key != "bad7"]
    assert keys(daemon.get("/v1/sinks/hook/set-aside").json()) == ["bad7"]
    assert daemon.get("/v1/sinks/other/set-aside").status == 404


def test_many_refusals_do_not_each_cost_seconds(daemon, webhook):
    webhook.answer = lambda alert: 400 if alert["key"] == "bad" else 200
    daemon.start(hooked(webhook.url)).post("s", alerting(*["bad", "good"] * 50))
    wait_for(lambda: (len(webhook.received), daemon.metric("sink_set_aside")) == (50, 50))


def test_retry_after_is_waited_for(daemon, webhook):
    times = []
    webhook.answer = lambda _: (
        times.append(time.monotonic()) or (200 if times[1:] else (429, {"Retry-After": "2"}, ""))
    )
    daemon.start(hooked(webhook.url)).post("s", alerting("m1"))
    wait_for(lambda: webhook.received)
    assert times[1] - times[0] >= 2


def sent_to(url, **options):
    async def send_one():
        async with WebhookSink(type="webhook", url=url, **options).connect("hook", None) as send:
            return await send(['{"id": "1"}'])

    return asyncio.run(send_one())


def test_retry_after_may_be_a_date(webhook):
    webhook.answer = lambda _: (503, {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}, "")
    with pytest.raises(UnavailableError) as raised:
        sent_to(webhook.url)
    assert raised.value.retry_after == 3600


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_is_followed_on_the_same_host_alone(webhook, status):
    answers = iter([(status, {"Location": "/moved%2Fhere"}, ""), 200])
    webhook.answer = lambda _: next(answers)
    assert sent_to(f"{webhook.url}/a%2Fb?sig=c%2Fd%3D".replace("//", "//me:pw@")) == [None]
    assert webhook.paths == ["/hook/a%2Fb?sig=c%2Fd%3D", "/moved%2Fhere"]
    assert webhook.headers[0]["Authorization"] == "Basic bWU6cHc="
    webhook.answer = lambda _: (status, {"Location": webhook.url.replace("127.0.0.1", "localhost")}, "")
    with pytest.raises(UnavailableError, match="another host"):
        sent_to(webhook.url)
    assert len(webhook.paths) == 3


def test_the_proxy_variables_are_honoured(webhook, monkeypatch):
    proxy = Webhook()
    try:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/hook"))
        monkeypatch.setenv("no_proxy", "")
        assert (sent_to(webhook.url), proxy.paths, webhook.paths) == ([None], [webhook.url], [])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert (sent_to(webhook.url), webhook.paths) == ([None], ["/hook"])
    finally:
        proxy.close()


@pytest.mark.parametrize(("limit", "protocol"), [("acl", "5"), ("size", "5"), ("packet", "3.1.1")])
def test_an_alert_that_the_broker_refuses_blocks_and_repeats_no_other(broker, daemon, limit, protocol):
    (broker.folder / "acl").write_text("topic read alerts/#\ntopic write alerts/m1\ntopic write alerts/m2\n")
    setting = {
        "acl": f"acl_file {broker.folder}/acl",
        "size": "message_size_limit 1000",
        "packet": "max_packet_size 1000",
    }
    listener = broker.start(f"allow_anonymous true\n{setting[limit]}").client(subscribe="alerts/#")
    daemon.start(f'{broker.section}protocol = "{protocol}"\n{BASE}{MQTT}')
    daemon.post("s", alerting("x" * 500, "m1", "m2", "m1"))
    wait_for(lambda: daemon.metric("sink_set_aside") == 1 and daemon.metric("outbox_depth") == 0)
    daemon.post("s", alerting("m2"))
    wait_for(lambda: len(listener.received) >= 4)
    assert keys(json.loads(payload) for _, payload in listener.received) == ["m1", "m2", "m1", "m2"]


def test_a_broker_over_its_quota_has_nothing_set_aside(scripted, daemon):
    daemon.start(f"{scripted.section}{BASE}{MQTT}", until="/healthz")
    sessions = [scripted.next(closing=False).accept(False) for _ in range(2)]
    daemon.post("s", alerting("m1"))
    sink = wait_for(lambda: next((each for each in sessions if each.has_more()), None))
    sink.write(framed(0x40, sink.next(PUBLISH).id + b"\x97"))
    sink = scripted.next(closing=False).accept(False)
    assert "Quota exceeded" in daemon.log
    sink.write(framed(0x40, sink.next(PUBLISH).id))
    wait_for(lambda: daemon.metric("sink_delivered_total") == 1)
