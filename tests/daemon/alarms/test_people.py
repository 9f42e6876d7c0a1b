"""Sinks for people, against the real servers."""

import json
import subprocess
import sys
from urllib.parse import parse_qs

import pytest
from daemon_rig import PAIRS, events, free_port, wait_for
from engine_rig import at
from presses import RECORDED

from ettflow.daemon.sinks.template import Body

LIVE = f"[streams.s]\n{PAIRS}"
HOSTILE = '@everyone <!channel> <b>*x*</b> [a](http://b) www.c =?utf-8?b?QA==?= "q" {id}\r\nBcc: x'
MARKUP = ("@everyone", "<!", "<b>", "*x*", "[a]", "http://", "www.", "=?", "\r", "\nBcc")


def test_alertmanager_hears_again_while_it_is_active_and_resolves_it(daemon, alertmanager, webhook):
    daemon.start(
        f'{RECORDED}{PAIRS}severity = "critical"\n{alertmanager.start().section}resend_every = "200ms"'
    )
    daemon.post("s", [at(0, "m1", "a"), at(1, "m1", "b"), at(2, "m2", "x")])
    [alert] = wait_for(alertmanager.firing)
    assert alert["labels"] == {"alertname": "pair", "source": "pairs", "key": "m1", "severity": "critical"}
    assert alert["annotations"]["summary"] == "m1: pair, after a → b"

    alertmanager.kill()  # it keeps no alert
    wait_for(lambda: daemon.metric("sink_failing"))
    wait_for(alertmanager.start(webhook).firing)
    silence = daemon.order("/v1/silences", {"key": "m1", "for": "1h", "reason": "known"})
    wait_for(lambda: not alertmanager.firing())
    daemon.order(f"/v1/silences/{silence['id']}", method="DELETE")
    wait_for(
        lambda: alertmanager.firing() and webhook.received and webhook.received[-1]["status"] == "firing"
    )
    daemon.kill()
    daemon.start().post("s", at(2000, "m2", "x"))
    wait_for(lambda: not alertmanager.firing() and webhook.received[-1]["status"] == "resolved")


def test_a_phone_and_a_mailbox_are_told_and_no_key_injects_anything(daemon, ntfy, mailbox):
    sinks = (
        '[sinks.phone]\ntype = "notify"\nurl_env = "PHONE"\n[sinks.mail]\ntype = "notify"\nurl_env = "MAIL"'
    )
    daemon.start(f"{RECORDED}{PAIRS}{sinks}", env={"PHONE": ntfy.url(), "MAIL": mailbox.url})
    daemon.post("s", [*(at(second, HOSTILE, "ab"[second % 2]) for second in range(6)), at(2000, "m2", "x")])
    raised, cleared = ntfy.messages(2)
    assert (
        raised["message"].startswith("\uff20everyone")
        and "pair, after a → b (warning, pairs" in raised["message"]
    )
    assert "has cleared: no new alert for 15 min" in cleared["message"]
    mails = wait_for(lambda: len(mailbox.received) == 2 and mailbox.received)
    texts = [raised["title"], raised["message"], cleared["message"], mails[0]["Subject"]]
    texts += [mails[0].get_body(["plain"]).get_content().strip()]
    assert not [(markup, text) for markup in MARKUP for text in texts if markup in text]
    assert ("Bcc" in mails[0], "<b>" in mails[0].get_body(["html", "plain"]).get_content()) == (False, False)


def test_what_gathered_while_a_sink_was_down_is_one_summary_and_its_url_stays_secret(daemon, ntfy):
    ntfy.kill()
    daemon.start(
        f'{RECORDED}{PAIRS}[sinks.phone]\ntype = "notify"\nurl_env = "PHONE"',
        env={"PHONE": ntfy.url("sesame1")},
    )
    daemon.post(
        "s", [at(400 * n + half, f"m{n}", "ab"[half]) for n in range(30) for half in (0, 1)] + [at(11_700)]
    )
    wait_for(lambda: daemon.metric("sink_failing"))
    daemon.kill()
    ntfy.start()
    daemon.start(env={"PHONE": ntfy.url("sesame1")})
    [summary] = ntfy.messages(1, "sesame1")
    assert summary["message"].startswith("Held back: 30 alarms raised and 27 cleared. Active now: 3.")
    assert "sesame1" not in daemon.log


def test_a_flood_is_one_message_and_the_limit_outlasts_a_kill(daemon, webhook):
    sink = f'[sinks.chat]\ntype = "webhook"\nurl = "{webhook.url}"\nbody = {{ text = "{{message}}" }}\n'
    daemon.start(f'{LIVE}{sink}max_per_hour = 2\ngroup_wait = "300ms"\ntimezone = "Asia/Tokyo"')
    daemon.post("s", [event for n in range(37) for event in events(f"m{n}", "ab")])
    [flood] = wait_for(lambda: webhook.received)
    assert flood["text"].startswith("37 alarms of pair since ") and "JST: m0, m1, " in flood["text"]
    assert "m9 and 27 more" in flood["text"]
    daemon.post("s", events("second", "ab"))
    assert "the next message waits until" in wait_for(lambda: webhook.received[1:])[0]["text"]
    wait_for(lambda: not daemon.metric("outbox_depth"))
    daemon.kill()
    daemon.start().post("s", events("third", "ab") + events("fourth", "ab"))
    wait_for(lambda: daemon.metric("outbox_depth") == 2)
    assert daemon.reload(f'{LIVE}{sink}max_per_hour = 3\ngroup_wait = "0s"')
    assert wait_for(lambda: webhook.received[2:])[0]["text"].startswith(
        "Held back: 2 alarms raised and 0 cleared"
    )


def test_a_body_and_headers_hold_fields_as_text(daemon, webhook):
    body = """body = '{"content": "{key}", "embeds": [{"title": "{state} {count}", "color": 7}]}'"""
    headers = 'headers = { X-Title = "{key}", X-Api-Key = { env = "KEY" } }'
    daemon.start(
        f'{LIVE}[sinks.chat]\ntype = "webhook"\nurl = "{webhook.url}"\ngroup_wait = "0s"\n{body}\n{headers}',
        env={"KEY": "s{3}same"},
    )
    daemon.post("s", events(HOSTILE, "ab"))
    [message], [sent] = wait_for(lambda: webhook.received), webhook.headers
    assert message["embeds"] == [{"title": "raised 1", "color": 7}]
    assert '"q" {id}' in message["content"] and not any(markup in message["content"] for markup in MARKUP)
    assert (sent["X-Api-Key"], sent["Bcc"], '"q" {id}' in sent["X-Title"]) == ("s{3}same", None, True)


def test_a_field_is_escaped_for_a_form_and_for_xml():
    fields = {"key": 'a&b="c"', "data": {"path": [1]}}
    assert parse_qs(Body({"text": "{key}"}, "application/x-www-form-urlencoded").filled(fields)) == {
        "text": ['a&b="c"']
    }
    assert Body('<m k="{key}"/>', "text/xml").filled(fields) == '<m k="a&amp;b=&quot;c&quot;"/>'


def test_a_message_that_is_refused_blocks_no_other(daemon, webhook):
    webhook.answer = lambda message: 400 if message["kind"] == "alarm" and message["key"] == "bad" else 200
    daemon.start(
        f'{LIVE}[sinks.chat]\ntype = "webhook"\nurl = "{webhook.url}"\nsend = "alarms"\ngroup_wait = "0s"'
    )
    daemon.post("s", events("bad", "ab"))
    assert wait_for(lambda: webhook.received)[0]["data"]["keys"] == ["bad"]
    daemon.post("s", events("good", "ab"))
    assert wait_for(lambda: webhook.received[1:])[0]["key"] == "good"


@pytest.mark.parametrize("send", ['send = "alerts"', 'send = "alarms"\ngroup_wait = "0s"'])
def test_any_sink_filters_by_severity_and_output(daemon, send):
    lessons = ", ".join(f'{{ sequence = ["{name}"], output = "{name}" }}' for name in "abc")
    detector = (
        f'{LIVE.partition("teach")[0]}teach = [{lessons}]\nseverity = {{ a = "info", c = "critical" }}\n'
    )
    filters = {
        "worse": 'severity = "warning"',
        "named": 'outputs = ["a", "c"]',
        "both": 'severity = "critical"\noutputs = ["a", "c"]',
    }
    daemon.start(
        detector
        + "".join(
            f'[sinks.{name}]\ntype = "file"\npath = "{name}"\n{send}\n{own}\n'
            for name, own in filters.items()
        )
    )
    daemon.post("s", events("m1", "abc"))
    wait_for(lambda: daemon.metric("sink_delivered_total") == 5 and not daemon.metric("outbox_depth"))
    outputs = [
        "".join(json.loads(line)["output"] for line in (daemon.folder / name).read_text().splitlines())
        for name in filters
    ]
    assert outputs == ["bc", "ac", "c"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_home_assistant_discovers_a_problem_sensor_for_each_source(daemon, broker, protocol):
    home = broker.start().client(subscribe="#")
    base = f'{broker.section}protocol = "{protocol}"\n{LIVE}[sinks.home]\ntype = "homeassistant"\n'
    daemon.start(base + PAIRS.replace("pairs", "gone").replace('"a", "b"', '"x", "y"'))

    def latest(topic):
        return dict(home.received).get(topic)

    def configurations():
        return [
            (topic, json.loads(text)) for topic, text in home.received if topic.endswith("/config") and text
        ]

    (topic, sensor), (gone, other) = wait_for(lambda: len(configurations()) == 2 and configurations())
    assert (topic.split("/")[:2], sensor["name"], sensor["device_class"]) == (
        ["homeassistant", "binary_sensor"],
        "pairs",
        "problem",
    )
    wait_for(
        lambda: (latest(sensor["availability_topic"]), latest(sensor["state_topic"])) == (b"online", b"OFF")
    )
    daemon.post("s", events("m1", "ab"))
    wait_for(lambda: latest(sensor["state_topic"]) == b"ON")
    assert (latest(other["state_topic"]), json.loads(latest(sensor["json_attributes_topic"]))["count"]) == (
        b"OFF",
        1,
    )

    broker.publish(("homeassistant/status", "online"))
    wait_for(lambda: len(configurations()) == 4)
    daemon.kill()
    wait_for(lambda: latest(sensor["availability_topic"]) == b"offline")
    daemon.start(base)
    wait_for(lambda: (latest(sensor["availability_topic"]), latest(gone)) == (b"online", b""))
    daemon.order(f"/v1/alarms/{daemon.alarms()[0]['id']}/clear")
    wait_for(lambda: latest(sensor["state_topic"]) == b"OFF")
    assert daemon.stop() == 0
    late = broker.client(subscribe="#")
    wait_for(
        lambda: (
            {topic, sensor["state_topic"]} <= dict(late.received).keys()
            and b"offline" in dict(late.received).values()
        )
    )


def test_a_test_goes_through_every_sink_and_each_answer_is_told(daemon, broker, webhook, ntfy, alertmanager):
    listener = broker.start().client(subscribe="#")
    sinks = {
        "file": 'path = "alerts.jsonl"',
        "mqtt": "",
        "homeassistant": "",
        "notify": f'url = "{ntfy.url()}"\nseverity = "warning"',
        "webhook": f'url = "{webhook.url}"',
    }
    sound = "".join(f'[sinks.{kind}]\ntype = "{kind}"\n{keys}\n' for kind, keys in sinks.items())
    dead = f'[sinks.dead]\ntype = "notify"\nurl = "ntfy://127.0.0.1:{free_port()}/sesame1?mode=private"\n'

    def check(more):
        daemon.configure(broker.section + LIVE + sound + alertmanager.section + more)
        return subprocess.run(
            [sys.executable, "-m", "ettflow", "check", daemon.path, "--send-test"],
            capture_output=True,
            text=True,
        )

    alertmanager.start()
    done = check("")
    assert (done.returncode, done.stdout.count(": ok: "), done.stdout.count("it answered 200")) == (
        0,
        6,
        2,
    ), done
    assert (
        "test" in ntfy.messages(1)[0]["message"] and alertmanager.firing()[0]["labels"]["alertname"] == "test"
    )
    assert (
        json.loads((daemon.folder / "alerts.jsonl").read_text())["kind"]
        == webhook.received[0]["kind"]
        == "test"
    )
    assert wait_for(lambda: len(listener.received) == 2) and not (daemon.folder / "state").exists()

    webhook.answer = lambda alert: (400, {}, "no_text")
    done = check(dead)
    assert (done.returncode, done.stdout.count(": ok: "), "sesame1" in done.stdout + done.stderr) == (
        2,
        5,
        False,
    )
    assert "sink webhook: FAILED: it answered 400: no_text" in done.stdout
    assert "sink dead: FAILED: A Connection error" in done.stdout


def test_a_summary_that_is_refused_too_is_sent_as_mere_counts(daemon, webhook):
    webhook.answer = lambda message: 400 if "bad" in json.dumps(message["data"]) else 200
    daemon.start(
        f'{LIVE}[sinks.chat]\ntype = "webhook"\nurl = "{webhook.url}"\nsend = "alarms"\ngroup_wait = "0s"'
    )
    daemon.post("s", events("bad", "ab"))
    assert (
        wait_for(lambda: webhook.received)[0]["message"]
        == "Held back: 1 alarm raised and 0 cleared. Active now: 1."
    )
