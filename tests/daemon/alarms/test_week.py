"""The recipe for shifts, over a week of 200 machines, with a real ntfy."""

import pytest
from daemon_rig import wait_for
from project import ROOT
from week import DEAD, REPAIRED, week


@pytest.mark.timeout(300)
def test_people_are_told_of_the_dead_machine_and_the_line_stop_and_of_no_planned_stop(daemon, broker, ntfy):
    recipe = (ROOT / "daemon/recipes/shifts.toml").read_text().replace(":1883", f":{broker.start().port}")
    daemon.start(
        recipe.replace('time = "ts"', 'time = "ts"\nclock = "recorded"'), env={"NOTIFY_URL": ntfy.url()}
    )
    events = week()
    for start in range(0, len(events), 20_000):
        wait_for(lambda batch=events[start : start + 20_000]: daemon.offer("states", batch).status == 202)
        if start == 500_000:
            wait_for(lambda: daemon.metric("events_total") == 520_000 and not daemon.metric("outbox_depth"))
            daemon.kill()
            daemon.start(env={"NOTIFY_URL": ntfy.url()})
    wait_for(lambda: daemon.metric("events_total") == len(events) and not daemon.metric("outbox_depth"))

    dead, stop, start, back = (message["message"] for message in ntfy.messages(4))
    assert dead.startswith(f"{DEAD}: stalled in ") and "(critical, health, 10:19 CET on Tue 24 Mar" in dead
    assert stop.startswith("37 machines stalled since 14:00 CET on Wed 25 Mar")
    assert start.startswith("37 machines no longer stalled at 14:4")
    assert back.startswith(f"{DEAD}: stalled has cleared: back at clamp, after 47 h")
    assert not [alert for alert in daemon.alerts() if alert["key"] == REPAIRED]
