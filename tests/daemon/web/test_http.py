"""The API, and who may use it."""

import base64
import gzip
import json
import re
import resource
import socket
import zlib
from contextlib import ExitStack
from pathlib import Path

from daemon_rig import PAIRS, encoded, events, wait_for

import ettflow

STREAM = "[streams.s]\n"


def test_every_form_of_body_gives_alerts_of_the_stated_shape(daemon):
    daemon.start(STREAM + PAIRS)
    assert daemon.offer("s", events("m1", "ab")).json() == {"accepted": 2, "unreadable": 0}
    for event in events("m2", "ab"):
        daemon.post("s", event)
    daemon.post("s", "\r\n".join(map(json.dumps, events("m3", "ab"))))
    daemon.offer("s", gzip.compress(encoded(events("m4", "ab"))), {"Content-Encoding": "gzip"})
    first, *others = daemon.alerts(4)
    assert list(first) == ["id", "source", "kind", "key", "time", "output", "message", "data"]
    assert (first["source"], first["kind"], first["key"], first["output"]) == (
        "pairs",
        "sequence",
        "m1",
        "pair",
    )
    assert first["message"] == "m1: pair, after a → b"
    assert [alert["key"] for alert in others] == ["m2", "m3", "m4"]
    assert daemon.get(f"/v1/alerts?after={first['id']}&limit=2").json() == others[:2]
    assert daemon.get("/v1/alerts?limit=1").json() == others[-1:]
    assert (daemon.metric("events_total", stream="s"), daemon.metric("alerts_total")) == (8, 4)
    assert daemon.metric("tokens") == daemon.metric("live_keys") == 4


def test_the_answer_counts_the_lines_that_cannot_be_read(daemon):
    lines = [b'{"device": "m1", "state": "a"}', b"{oops", b"", b"\xff"]
    answer = daemon.start(STREAM + PAIRS).offer("s", b"\n".join(lines))
    assert (answer.status, answer.json()) == (202, {"accepted": 1, "unreadable": 2})
    assert [letter["reason"] for letter in daemon.dead_letters(2)] == ["bad_payload"] * 2


def test_bad_requests_are_refused_with_the_cause(daemon):
    daemon.start(f'http.max_body = "1MB"\n{STREAM}{PAIRS}')
    bomb = gzip.compress(b" " * 50_000_000)
    refusals = [
        (daemon.offer("t", {}), 404, "The streams are s"),
        (daemon.offer("s", '{"a": 1'), 400, "not valid JSON"),
        (daemon.offer("s", ""), 400, "empty"),
        (daemon.offer("s", b"\xff"), 400, "UTF-8"),
        (daemon.offer("s", "[" * 100_000), 413, "nested"),
        (daemon.offer("s", "{}", {"Content-Length": "2000000"}), 413, "max_body"),
        (daemon.offer("s", bomb, {"Content-Encoding": "gzip"}), 413, "max_body"),
        (
            daemon.offer("s", zlib.compress(b" " * 9_000_000), {"Content-Encoding": "deflate"}),
            413,
            "max_body",
        ),
        (daemon.offer("s", bomb[:100], {"Content-Encoding": "gzip"}), 400, "not whole gzip"),
        (daemon.offer("s", "{}", {"Content-Encoding": "br"}), 415, "gzip or deflate"),
        (daemon.get("/v1/alerts?limit=x"), 400, "limit"),
        (daemon.get("/v1/detectors/x/model"), 404, "The detectors are pairs"),
        (daemon.request("POST", "/v1/alerts/x/accept"), 404, "no such alert"),
    ]
    for answer, status, cause in refusals:
        assert (answer.status, cause in answer.json()["error"]) == (status, True), answer
    assert daemon.metric("events_total") == daemon.metric("dead_letters_total") == 0


def test_other_origins_and_rebound_names_are_refused(daemon):
    daemon.start(STREAM + PAIRS)
    for headers in (
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "example.org", "Origin": "http://example.org"},
    ):
        assert daemon.offer("s", {}, headers).status == daemon.get("/v1/alerts", headers).status == 403
    assert (
        daemon.offer("s", {}, {"Origin": daemon.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}).status
        == 202
    )
    assert daemon.get("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status == 200


def test_it_works_behind_a_tls_proxy_that_keeps_or_rewrites_the_host(daemon):
    daemon.start(STREAM + PAIRS)
    page, kept = {"Origin": "https://gw.example"}, {"Host": "gw.example", "X-Forwarded-Proto": "https"}
    browser = page | {"Sec-Fetch-Site": "same-origin"}
    for headers in (browser, browser | kept, kept, page | kept, page | {"X-Forwarded-Host": "gw.example"}):
        assert daemon.offer("s", {}, headers).status == 202, headers
    assert daemon.get("/v1/alerts", browser | kept).status == 200
    # What a page could send whose name has been pointed at 127.0.0.1.
    assert daemon.get("/v1/alerts", kept).status == 403
    assert daemon.offer("s", {}, kept | {"Origin": "http://gw.example"}).status == 403


def test_silent_sockets_take_no_ones_place(daemon):
    daemon.prefix, limits = ["prlimit", "--nofile=1024"], resource.getrlimit(resource.RLIMIT_NOFILE)
    daemon.start(STREAM + PAIRS)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        for _ in range(1500):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        daemon.post("s", events("m1", "ab"))
        assert (len(daemon.alerts(1)), daemon.reload(), "open files" in daemon.log) == (1, True, False)


def test_a_refused_body_is_not_inflated(daemon):
    daemon.start(f'http.token_env = "TOKEN"\n{STREAM}{PAIRS}', env={"TOKEN": "sesame"})
    bomb, stat = gzip.compress(bytes(100_000_000)) * 40, Path(f"/proc/{daemon.process.pid}/status")

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", stat.read_text())[1])

    before = peak()
    with daemon.connection() as connection:
        for path, body, status in (("/v1/streams/s/events", bomb + b"no gzip", 401), ("/healthz", None, 200)):
            connection.request("POST" if body else "GET", path, body, {"Content-Encoding": "gzip"})
            answer = connection.getresponse()
            # Had it been inflated, its broken end would have closed the connection.
            assert (answer.status, bool(answer.read())) == (status, True)
    assert peak() - before < 20_000


def test_the_token_guards_all_but_the_probes(daemon):
    daemon.start(f'http.token_env = "TOKEN"\n{STREAM}{PAIRS}', env={"TOKEN": "sesame"})
    basic = base64.b64encode(b"anyone:sesame").decode()
    for path in (
        "/",
        "/metrics",
        "/v1/alerts",
        "/v1/dead-letters",
        "/v1/status",
        "/v1/detectors/pairs/model",
    ):
        assert daemon.get(path).status == daemon.get(path, {"Authorization": "Bearer sésame"}).status == 401
        for credentials in ("Bearer sesame", f"Basic {basic}"):
            assert daemon.get(path, {"Authorization": credentials}).status == 200
    assert (daemon.offer("s", {}).status, daemon.get("/healthz").status) == (401, 200)
    assert "sesame" not in daemon.log


def test_dead_letters_are_replayed_once_and_only_where_they_failed(daemon):
    hook = "def classify(table):\n    return [%s[state] for state in table['state'].to_pylist()]"
    daemon.write("hooks.py", hook % {"a": "a"})
    hooked = PAIRS.replace("pairs]", "hooked]").replace(
        'symbol = "state"', 'classifier = "hooks.py:classify"'
    )
    daemon.start(STREAM + PAIRS + hooked).post("s", events("m1", "ab"))
    [letter] = daemon.dead_letters(1)
    assert (letter["reason"], letter["source"]) == ("hook_error", "hooked")
    assert "KeyError: 'b'" in letter["detail"]
    assert json.loads(letter["payload"]) == {"device": "m1", "state": "b"}
    path = f"/v1/dead-letters/{letter['id']}/replay"
    assert daemon.request("POST", path).json() == {"replayed": 1, "failed": 1}
    assert daemon.request("POST", path).status == 404
    daemon.write("hooks.py", hook % {"a": "a", "b": "b"})
    daemon.post("s", events("m2", "a"))
    assert daemon.reload()
    assert daemon.request("POST", "/v1/dead-letters/replay").json() == {"replayed": 1, "failed": 0}
    daemon.kill()
    assert daemon.start().dead_letters() == []
    assert [(alert["source"], alert["key"]) for alert in daemon.alerts()] == [
        ("pairs", "m1"),
        ("hooked", "m1"),
    ]


def test_what_is_learned_can_be_fetched_as_a_model_file(daemon):
    learner = '[detectors.d]\nstreams = ["s"]\nmode = "learn"\nkey = "device"\nsymbol = "state"\n'
    daemon.start(f'{STREAM}time = "ts"\ntime_unit = "ms"\nclock = "recorded"\nlateness = "0s"\n{learner}')
    daemon.post("s", events("m1", "abab", ts=5))
    model = ettflow.loads(daemon.get("/v1/detectors/d/model").body)
    assert sorted(model.transitions()["count"].to_pylist()) == [1, 1, 2]
    assert (model.options["time"], model.options["time_unit"], len(model.tokens())) == ("ts", "ms", 0)


def test_an_accepted_finding_is_normal_from_then_on(daemon):
    model = ettflow.Detector(key="device", symbol="state")
    model.learn(events("m0", "abcabca"))
    model.save(daemon.folder / "normal.ett")
    daemon.start(f'{STREAM}[detectors.d]\nstreams = ["s"]\nmodel = "normal.ett"\nmode = "monitor"')
    daemon.post("s", events("m1", "aba"))
    [finding] = daemon.alerts(1)
    assert (finding["kind"], finding["output"], finding["data"]["expected"]) == (
        "anomaly",
        "unexpected",
        ["c"],
    )
    assert [stop["symbol"] for stop in finding["data"]["path"]] == ["a", "b", "a"]
    assert daemon.request("POST", f"/v1/alerts/{finding['id']}/accept").status == 200
    daemon.kill()
    daemon.start().post("s", events("m2", "aba") + events("m3", "ac"))
    assert [alert["key"] for alert in daemon.alerts(2)] == ["m1", "m3"]


def test_a_full_disk_refuses_events_and_loses_none(daemon, full_disk):
    daemon.start(STREAM + PAIRS).post("s", events("m1", "a"))
    with full_disk():
        assert daemon.offer("s", events("m1", "c")).status == 503
        assert (daemon.get("/readyz").status, daemon.get("/healthz").status) == (503, 200)
    wait_for(lambda: daemon.answers("/readyz"))
    wait_for(lambda: (daemon.folder / "state/reserve").stat().st_size > 2**20)
    daemon.post("s", events("m1", "b"))
    daemon.kill()
    assert len(daemon.start().alerts(1)) == 1


def test_a_journal_that_meets_a_limit_of_size_is_freed_again(daemon):
    room = 600_000
    daemon.start(STREAM + PAIRS)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, room))
    for number in range(100):
        body = events(f"m{number}", "ab", padding="x" * (room // 50))
        wait_for(lambda body=body: daemon.offer("s", body).status == 202, 15)
    assert "the journal cannot be written" in daemon.log
    daemon.kill()
    assert [alert["key"] for alert in daemon.start().alerts(100)] == [f"m{number}" for number in range(100)]
