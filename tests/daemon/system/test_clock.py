import time
from datetime import datetime

from daemon_rig import PAIRS, events, wait_for
from engine_rig import DEFINED, RULES
from machine_rig import FAKETIME, SteppedClock

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.system.clock import Clock, Lapses

DAY = 86_400


def test_it_follows_each_step_and_tells_steps_from_time_away(caplog):
    wall, monotonic = [1000 * SECOND], [0]
    clock = Clock(990 * SECOND, Lapses(), lambda: wall[0] + monotonic[0], lambda: monotonic[0])
    assert clock.lapses == (0, 10 * SECOND, 10 * SECOND)
    for step in (500, -700):
        wall[0] += step * SECOND
        monotonic[0] += SECOND
        assert clock.take(was_cut_off=step < 0) == wall[0] + monotonic[0]
    assert clock.lapses == (-200 * SECOND, 10 * SECOND, 11 * SECOND - 1)
    assert [message.split(",")[0] for message in caplog.messages] == [
        "the clock has stepped forward by 0:08:20",
        "the clock has stepped back by 0:11:40",
    ]


def test_a_start_before_the_last_stop_is_a_step():
    assert Clock(9 * SECOND, Lapses(), lambda: 2 * SECOND, lambda: 0).lapses == (-7 * SECOND, 0, 0)


def test_real_steps_expire_nothing_and_leave_it_in_the_present(daemon, webhook, installed):
    installed(FAKETIME, "libfaketime")
    clock, webhook.answer = SteppedClock(daemon.folder), lambda alert: 503
    learner = '[detectors.d]\nstreams = ["s"]\nkey = "device"\nsymbol = "state"\nlearn_for = "1d"\n'
    sink = f'[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"\n'
    daemon.start(f"[streams.s]\n{PAIRS}{learner}{sink}[limits]\nmax_dead_letters = 2", env=clock.env)
    daemon.post("s", events("m1", "ab" * 20 + "a"))
    clock.set(40 * DAY)
    wait_for(lambda: "stepped forward by 40 days" in daemon.log or "stepped forward by 39 days" in daemon.log)
    daemon.post("s", [{}, {}])
    wait_for(lambda: daemon.metric("dead_letters_expired_total") == 2)  # so the retention has been applied
    daemon.kill()
    clock.set(0)
    daemon.start(env=clock.env).post("s", events("m1", "b"))
    webhook.answer = lambda alert: 200
    wait_for(lambda: len(webhook.received) == 21)
    assert abs(datetime.fromisoformat(webhook.received[-1]["time"]).timestamp() - time.time()) < 60
    assert daemon.get("/v1/status").json()["sources"]["d"]["mode"] == "learn"
    assert "stepped back" in daemon.log


def test_a_step_between_two_runs_fires_no_timer(daemon, installed):
    installed(FAKETIME, "libfaketime")
    clock = SteppedClock(daemon.folder)
    daemon.write("r.siddhi", f"{DEFINED}from every not s for 3 sec select 1 as n insert into Quiet;")
    daemon.start(f'[streams.s]\ntime = "ts"\nidle_after = "1s"\n{RULES}', env=clock.env)
    daemon.post("s", events("m1", "a", ts=time.time()))
    daemon.stop()
    clock.set(3 * DAY)
    assert len(daemon.start(env=clock.env).alerts(1)) < 5
