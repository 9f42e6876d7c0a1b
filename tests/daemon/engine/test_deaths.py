"""Hooks that do worse than raise, and tasks that end."""

import os
import resource
import subprocess
import sys
from contextlib import suppress

import pytest
from daemon_rig import PAIRS, PATIENCE, events, wait_for

HOOKED = "[streams.s]\n" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:classify"')
HOOK = """
import asyncio, ctypes, threading

def classify(table):
    if "poison" in table["state"].to_pylist():
        %s
    return table["state"]
"""
POISONED = events("m1", "ab") + events("m2", ["poison"]) + events("m3", "ab")


def is_set_aside(daemon):
    try:
        return daemon.dead_letters() and len(daemon.alerts()) == 2
    except OSError:
        return False


def test_a_cancelled_error_is_the_events_fault_alone(daemon):
    daemon.write("hooks.py", HOOK % "raise asyncio.CancelledError")
    daemon.start(HOOKED).post("s", POISONED)
    wait_for(lambda: is_set_aside(daemon))
    assert daemon.answers("/readyz")


def test_an_event_that_crashes_the_process_becomes_a_dead_letter(daemon):
    daemon.write("hooks.py", HOOK % "ctypes.string_at(0)")
    daemon.start(HOOKED)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_CORE, (0, 0))
    with suppress(ConnectionError):  # the hook may get in before the answer
        daemon.post("s", POISONED)
    for _ in range(3):
        assert daemon.process.wait(PATIENCE) < 0
        daemon.start(until=None)
    wait_for(lambda: is_set_aside(daemon))
    [letter] = daemon.dead_letters()
    assert (letter["reason"], "hooks.py:classify crashed" in letter["detail"]) == ("hook_error", True)
    assert "ended within the hook hooks.py:classify" in daemon.log
    daemon.kill()
    assert len(daemon.start().alerts()) == 2
    assert daemon.request("POST", "/v1/dead-letters/replay").json() == {"replayed": 1, "failed": 1}
    daemon.write("hooks.py", HOOK % "pass")
    assert daemon.reload()
    assert daemon.request("POST", "/v1/dead-letters/replay").json() == {"replayed": 1, "failed": 0}


def test_an_event_that_hangs_a_hook_does_too_with_no_supervisor(daemon):
    daemon.write("hooks.py", HOOK % "threading.Event().wait()")
    daemon.start(f'limits.hook_timeout = "200ms"\n{HOOKED}').post("s", POISONED)
    wait_for(lambda: is_set_aside(daemon), 100)
    assert daemon.log.count("starting again, as the hook hooks.py:classify hangs") == 3


def test_a_hang_that_stops_every_thread_ends_the_process(daemon):
    daemon.write("hooks.py", HOOK % "__import__('re').match('(a+)+$', 'a' * 99 + 'b')")
    daemon.start(f'limits.hook_timeout = "200ms"\n{HOOKED}')
    with suppress(ConnectionError):  # the hook may get in before the answer
        daemon.post("s", POISONED)
    assert daemon.process.wait(PATIENCE) == 1
    daemon.start(until=None)
    wait_for(lambda: "ended within the hook hooks.py:classify" in daemon.log)


def test_a_shortage_of_descriptors_is_no_events_fault(daemon):
    short = (
        "[open(__file__).close() for _ in open(__file__.replace('hooks.py', 'ettflow.toml')).close() or [1]]"
    )
    daemon.write("hooks.py", HOOK % short)
    daemon.start(HOOKED).post("s", events("m0", "ab"))
    daemon.alerts(1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with daemon.connection() as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        connection.request("POST", "/v1/streams/s/events", b'{"device": "m", "state": "poison"}')
        assert connection.getresponse().status == 202
        wait_for(lambda: "cannot run" in daemon.log and "Too many open files" in daemon.log)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    daemon.post("s", events("m1", "ab"))
    assert (len(daemon.alerts(2)), daemon.dead_letters(), daemon.answers("/readyz")) == (2, [], True)


@pytest.mark.parametrize("task", ["intake", "engine", "watch", "reloads", "sink out"])
def test_the_end_of_any_task_ends_the_daemon(daemon, task):
    daemon.configure(f'[streams.s]\n{PAIRS}[sinks.out]\ntype = "stdout"')
    script = f"""
import asyncio, pathlib
from ettflow.daemon import service

async def companion(_):
    next(task for task in asyncio.all_tasks() if task.get_name() == {task!r}).cancel()
    await asyncio.Event().wait()

service.run(pathlib.Path({os.fspath(daemon.path)!r}), companion)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, f"its task {task!r} has ended" in ended.stderr) == (1, True)
