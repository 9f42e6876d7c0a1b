"""Starting, reloading and stopping, and the commands."""

import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from daemon_rig import GATED, PAIRS, PATIENCE, command, events, wait_for
from project import ROOT
from prometheus_client.parser import text_string_to_metric_families

import ettflow

BASE = f"[streams.s]\n{PAIRS}"
MODEL = '[streams.s]\n[detectors.d]\nstreams = ["s"]\nmodel = "model.ett"\n'


def save_model(daemon, word):
    model = ettflow.Detector(key="device", symbol="state")
    model.teach(list(word), word)
    model.save(daemon.folder / "model.ett")


def test_a_restart_keeps_tokens_and_a_changed_model_takes_over(daemon):
    save_model(daemon, "ab")
    daemon.start(MODEL).post("s", events("m1", "a"))
    assert daemon.stop() == 0
    daemon.start().post("s", events("m1", "b"))
    daemon.alerts(1)
    daemon.kill()
    save_model(daemon, "xy")
    daemon.start().post("s", events("m1", "abxy"))
    assert [alert["output"] for alert in daemon.alerts(2)] == ["ab", "xy"]
    assert daemon.log.count("the new one takes over") == 1
    assert ettflow.load(daemon.folder / "state/d.replaced.ett").states()["symbol"].to_pylist() == ["a", "b"]


def test_a_reload_keeps_tokens_and_a_bad_one_changes_nothing(daemon):
    daemon.start(BASE).post("s", events("m1", "a"))
    for bad in (f"{BASE}typo = 1", f'{BASE}model = "missing.ett"', f'{BASE}classifier = "no.py:f"', "[["):
        assert not daemon.reload(bad)
    assert daemon.reload(f'{BASE}[streams.t]\n[sinks.screen]\ntype = "stdout"')
    daemon.post("t", {})
    daemon.post("s", events("m1", "b"))
    wait_for(lambda: "m1" in (daemon.folder / "stdout").read_text())


def test_a_crash_is_replayed_under_the_configuration_that_was_in_force(daemon):
    stream = '[streams.s]\ntime = "ts"\nclock = "recorded"\nidle_after = "1h"\nlateness = "%s"\n'
    daemon.start(stream % "10s" + PAIRS)
    daemon.post("s", events("m1", "ab", ts=1) + events("m2", "ab", ts=20))
    daemon.alerts(1)
    daemon.kill()
    daemon.start(stream % "0s" + PAIRS)
    assert [alert["key"] for alert in daemon.alerts(2)] == ["m1", "m2"]


def test_a_second_daemon_on_one_state_directory_is_refused(daemon):
    daemon.start(BASE)
    second = command("run", daemon.path)
    assert (second.returncode, "in use" in second.stderr) == (2, True)


@pytest.mark.parametrize(
    "damage",
    ["UPDATE checkpoint SET number = 99", "DROP TABLE turns", "PRAGMA user_version = 99"],
)
def test_state_that_cannot_be_read_is_refused_and_left_alone(daemon, damage):
    daemon.start(BASE).stop()
    with closing(sqlite3.connect(daemon.folder / "state/ledger.db")) as ledger, ledger:
        ledger.execute(damage)
    for _ in range(2):
        refused = command("run", daemon.path)
        assert (refused.returncode, "cannot be" in refused.stderr, "Traceback" in refused.stderr) == (
            2,
            True,
            False,
        )


def test_the_journal_is_trimmed(daemon):
    daemon.start(BASE)
    for _ in range(100):
        daemon.post("s", {"device": "m1", "state": "c", "padding": "x" * 1_000_000})
        wait_for(lambda: daemon.get("/v1/detectors/pairs/key").status == 200)
    assert sum(path.stat().st_size for path in (daemon.folder / "state").glob("journal.*")) < 50_000_000


def test_a_hung_hook_is_reported_and_the_backlog_is_bounded(daemon, tmp_path):
    daemon.write("hooks.py", GATED)
    daemon.write("gate", "")
    limits = '[limits]\nhook_timeout = "200ms"\nmax_backlog = "20kB"\n'
    daemon.start(limits + BASE.replace('symbol = "state"', 'classifier = "hooks.py:classify"'))
    answers = [daemon.offer("s", events("m1", "ab" * 50)) for _ in range(10)]
    accepted = sum(answer.status == 202 for answer in answers)
    assert (answers[0].status, answers[-1].status, answers[-1].headers["Retry-After"]) == (202, 429, "1")
    wait_for(lambda: "hooks.py:classify hangs" in daemon.log)
    assert (daemon.get("/healthz").status, daemon.metric("hook_hung")) == (503, 1)
    (daemon.folder / "gate").unlink()
    assert len(daemon.alerts(50 * accepted)) == 50 * accepted
    wait_for(lambda: daemon.answers("/readyz"))


def test_it_stops_despite_a_hung_hook_and_loses_nothing(daemon):
    daemon.write("hooks.py", GATED)
    daemon.write("gate", "")
    hooked = BASE.replace('symbol = "state"', 'classifier = "hooks.py:classify"')
    daemon.start(f'[limits]\nhook_timeout = "200ms"\n{hooked}').post("s", events("m1", "ab"))
    assert daemon.stop() == 0
    assert len(daemon.start(BASE).alerts(1)) == 1


def test_a_port_that_is_taken_is_named(daemon):
    daemon.configure(BASE)
    with socket.create_server(("127.0.0.1", daemon.port)):
        refused = command("run", daemon.path)
    assert (refused.returncode, f"cannot listen on 127.0.0.1:{daemon.port}" in refused.stderr) == (2, True)


def test_pandas_stays_out_until_a_hook_asks_for_it(daemon):
    hook = "import sys\nassert 'pandas' not in sys.modules\nclassify = lambda table: table.to_pandas().state"
    daemon.write("hooks.py", hook)
    daemon.start(BASE.replace('symbol = "state"', 'classifier = "hooks.py:classify"'))
    daemon.post("s", events("m1", "ab"))
    daemon.alerts(1)


def test_systemd_is_told_of_each_phase(daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(PATIENCE)

        def expect(line):
            while line not in systemd.recv(4096).decode().split("\n"):
                pass

        daemon.start(BASE, until=None, env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        expect("READY=1")
        assert daemon.answers("/readyz")
        expect("WATCHDOG=1")
        daemon.reload()
        expect("RELOADING=1")
        expect("READY=1")
        assert daemon.stop() == 0
        expect("STOPPING=1")


def test_the_unit_passes_systemd_analyze(tmp_path, installed):
    analyze = installed(shutil.which("systemd-analyze"), "systemd")
    printed = tmp_path / "ettflow.service"
    printed.write_text(command("unit", "/etc/my plant/100%.toml").stdout)
    assert 'run "/etc/my plant/100%%.toml"' in printed.read_text()
    for unit in (printed, ROOT / "python/ettflow/daemon/system/ettflow.service"):
        verdict = subprocess.run([analyze, "verify", "--man=no", unit], capture_output=True, text=True)
        assert (verdict.returncode, "ettflow" in verdict.stderr) == (0, False), verdict.stderr


def test_check_passes_the_example_and_touches_nothing(tmp_path):
    example = shutil.copy(ROOT / "daemon/ettflow.toml", tmp_path)
    checked = command("check", example)
    assert (checked.returncode, checked.stderr, "detectors: jams, health" in checked.stdout) == (0, "", True)
    assert [path.name for path in tmp_path.iterdir()] == ["ettflow.toml"]


def test_the_demo_shows_sequences_and_findings_and_stops_by_itself():
    demo = command("demo", "--seconds", 8)
    outputs = {line.split()[2] for line in demo.stdout.splitlines() if "(injected)" not in line}
    assert (demo.returncode, outputs >= {"jam", "unexpected", "stalled"}) == (0, True), demo


def test_with_no_hook_it_never_loads_pyarrow_or_numpy(daemon):
    daemon.write("rooms.csv", "device,room\nm1,hall\n")
    daemon.write("r.siddhi", "define stream s (room string); from s select room insert into Seen;")
    lookup = 'preprocess = [{ type = "lookup", column = "device", table = "rooms.csv" }]'
    daemon.start(f'[streams.s]\n{lookup}{PAIRS}[rules.r]\nfile = "r.siddhi"').post(
        "s", [*events("m1", "ab"), {}]
    )
    assert {alert["data"].get("room") for alert in daemon.alerts(3)} == {"hall", None}
    for path in ("model", "graph", "key?key=m1"):
        assert daemon.get(f"/v1/detectors/pairs/{path}").status == 200
    assert daemon.request("POST", "/v1/dead-letters/replay").status == daemon.get("/metrics").status == 200
    assert daemon.reload()
    loaded = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert ("ettflow/_core" in loaded, "pyarrow" in loaded, "numpy" in loaded) == (True, False, False)


def test_a_reload_keeps_a_credential_that_systemd_has_taken_away(daemon, tmp_path):
    (token := tmp_path / "token").write_text("sesame\n")
    daemon.headers = {"Authorization": "Bearer sesame"}
    http = 'http.token_file = "/run/credentials/ettflow.service/token"\n'
    daemon.start(http + BASE, env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    token.unlink()
    assert daemon.reload()
    assert (daemon.get("/metrics").status, daemon.get("/metrics", {"Authorization": ""}).status) == (200, 401)


def test_every_counter_is_there_from_the_start(daemon):
    daemon.write("r.siddhi", "define stream s (state string); from s select state insert into Seen;")
    text = (
        daemon.start(f'{BASE}[rules.r]\nfile = "r.siddhi"\n[sinks.out]\ntype = "stdout"').get("/metrics").body
    )
    counters = [
        each for each in text_string_to_metric_families(text.decode()) if each.name.startswith("ettflow")
    ]
    assert [each.name for each in counters if each.type == "counter" and not each.samples] == []
    assert b'ettflow_dead_letters_total{reason="hook_error",stream="s"} 0' in text
