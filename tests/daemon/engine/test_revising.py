"""Changing a running model, and taking that back."""

import json

import pytest
from daemon_rig import wait_for
from engine_rig import at
from presses import CYCLE, HEALTH, RECORDED, cycling, merged, normal

import ettflow

SCANNED = ["load", "scan", *CYCLE[1:]]


def once(device, start, cycle):
    """Two sound cycles on either side of this one, in which an added step takes no more time."""
    states = [*CYCLE, *CYCLE, *cycle, *CYCLE, *CYCLE]
    times = [start + 10 * n for n in range(25)]
    for place in (place for place, state in enumerate(states) if state not in CYCLE):
        times.insert(place, times[place] - 5)
    return [at(time, device, state) for time, state in zip(times, states, strict=True)]


@pytest.fixture(params=[False, True], ids=["wary", "vetted"])
def plant(request, bench, tmp_path):
    normal(vetted=request.param).save(tmp_path / "normal.ett")
    engine = bench(RECORDED + HEALTH)
    engine.time = 0

    def odd(**cycles):
        """The keys that these cycles give a finding for, as all run side by side."""
        found = engine.turn(s=merged(*(once(key, engine.time, cycle) for key, cycle in cycles.items())))
        engine.time += 250
        return {key for key, _ in found}

    def accept(id, key, is_for_key):
        alert = next(alert for alert in engine.alerts if alert["key"] == key)
        engine.revise("rule", "health", json.dumps(alert | {"id": id}), True, is_for_key)

    engine.odd, engine.accept = odd, accept
    return engine


def test_accepting_for_one_key_or_for_all_and_undoing_either(plant):
    blown = ["load", "clamp", "press", "blow", "open", "unload"]
    assert plant.odd(a=SCANNED, b=blown) == {"a", "b"}
    plant.accept("first", "a", True)
    plant.accept("second", "b", False)
    assert not plant.active()
    assert plant.odd(a=SCANNED, b=SCANNED) == {"b"}
    assert plant.odd(a=blown, b=blown) == set()
    plant.revise("undo", "health", "first")
    assert plant.odd(a=SCANNED, b=blown) == {"a"}
    plant.revise("undo", "health", "second")
    assert plant.odd(a=blown, b=blown) == {"a", "b"}
    with pytest.raises(ettflow.OptionError, match="nothing to undo"):
        plant.revise("undo", "health", "second")


def test_only_the_last_hundred_rulings_can_be_undone_and_the_older_stay(plant):
    plant.odd(a=SCANNED, b=SCANNED)
    plant.accept("old", "a", True)
    for number in range(100):
        plant.accept(str(number), "b", True)
    for number in range(100):
        plant.revise("undo", "health", str(number))
    assert (plant.summary("health")["rulings"], plant.odd(a=SCANNED, b=SCANNED)) == ([], {"b"})


@pytest.mark.parametrize("change", ["undo", "restore", "reload"])
def test_a_machine_that_dies_as_the_model_changes_is_found(plant, tmp_path, change):
    plant.odd(dead=SCANNED, other=SCANNED)
    plant.accept("it", "dead", False)
    if change == "reload":
        normal(false_alarms=0.02).save(tmp_path / "normal.ett")
        plant.configure(RECORDED + HEALTH)
    else:
        plant.revise(change, "health", "it" if change == "undo" else normal().to_bytes())
    assert plant.turn(s=cycling("other", plant.time, plant.time + 100))[0] == ("dead", "stalled")


def test_learning_again_seeing_what_differs_and_going_back(daemon):
    normal().save(daemon.folder / "normal.ett")
    daemon.start(RECORDED + HEALTH)
    url, fleet = "/v1/detectors/health", [f"m{n}" for n in range(5)]

    def feed(start, end, cycle):
        """Gives the outputs of the alerts that it leads to."""
        before = len(daemon.alerts())
        daemon.post("s", merged(*(cycling(name, start, end, cycle=cycle) for name in fleet)))
        daemon.get(f"{url}/key?key=m0")  # it waits for the engine
        return {alert["output"] for alert in daemon.alerts()[before:]}

    def differences(query=""):
        return {
            (row["change"], row["after"], row["symbol"]) for row in daemon.get(f"{url}/diff{query}").json()
        }

    assert daemon.request("POST", f"{url}/relearn").status == 409
    daemon.order(f"{url}/relearn", {"for": "1h"})
    assert feed(0, 1800, SCANNED) >= {"unexpected", "changed"}
    daemon.kill()
    assert (
        daemon.start()
        .get("/v1/status")
        .json()["sources"]["health"]["relearning"]["until"]
        .startswith("2027-01-15T09:00")
    )
    assert {("added", None, "scan"), ("removed", "load", "clamp")} <= differences()

    feed(1800, 4200, SCANNED)
    assert [alarm["why"] for alarm in daemon.alarms("output=changed")] == ["the model was replaced"]
    daemon.kill()
    daemon.start()
    assert feed(4200, 4800, SCANNED) == set()
    assert ("added", "scan", "clamp") in differences("?version=1")
    assert daemon.order(f"{url}/restore") == {"restored": 1}
    assert "unexpected" in feed(4800, 4980, SCANNED)
    assert [kept["why"] for kept in daemon.get(f"{url}/models").json()] == [
        "another model was learned",
        "an earlier model was brought back",
    ]
    assert "scan" in ettflow.loads(daemon.get(f"{url}/model?version=2").body).states()["symbol"].to_pylist()

    daemon.order(f"{url}/relearn", {"for": "1s"})
    daemon.order(f"{url}/relearn", method="DELETE")
    feed(4980, 5040, SCANNED)
    assert len(daemon.get(f"{url}/models").json()) == 2


def test_every_replaced_model_is_kept_up_to_a_number(daemon):
    def configuration(word, key="device"):
        detector = f'streams = ["s"]\nkey = "{key}"\nsymbol = "state"\n'
        lesson = f'teach = [{{ sequence = ["{word}"], output = "{word}" }}]'
        return f"limits.keep_models = 3\n[streams.s]\n[detectors.d]\n{detector}{lesson}"

    daemon.start(configuration("a"))
    for word in "bcde":
        assert daemon.reload(configuration(word))
    kept = {
        path.name: ettflow.load(path).states()["symbol"][0].as_py()
        for path in (daemon.folder / "state").glob("d.replaced*")
    }
    assert kept == {
        "d.replaced.2.ett": "b",
        "d.replaced.3.ett": "c",
        "d.replaced.4.ett": "d",
        "d.replaced.ett": "d",
    }
    daemon.order("/v1/detectors/d/restore", {"version": 2})
    daemon.post("s", [at(0, state="e"), at(0, state="b")])
    assert wait_for(daemon.alerts)[0]["output"] == "b"
    assert daemon.request("POST", "/v1/detectors/d/restore", b'{"version": 1}').status == 404
    assert daemon.reload(configuration("f", key="machine"))
    assert "has another key" in daemon.request("POST", "/v1/detectors/d/restore").json()["error"]


@pytest.mark.parametrize("is_for_key", [False, True])
def test_undoing_an_accepted_stall_brings_its_alarm_back(plant, is_for_key):
    plant.turn(s=merged(cycling("m", 0, 330), cycling("clock", 0, 400)))
    plant.accept("it", "m", is_for_key)
    assert not plant.active()
    plant.revise("undo", "health", "it")
    plant.turn(s=cycling("clock", 400, 420))
    assert list(plant.active()) == [("m", "stalled")]


def test_a_model_that_has_seen_too_little_does_not_take_over(plant):
    plant.revise("relearn", "health", 30 * 10**9)
    plant.turn(s=merged(cycling("m", 0, 50), cycling("clock", 0, 100)))
    assert ("m", "stalled") in plant.active() and "learns on" in plant.log
    plant.turn(s=cycling("clock", 100, 1000))
    assert not plant.summary("health")["relearning"]
