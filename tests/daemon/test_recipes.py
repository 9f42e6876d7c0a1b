"""The recipes and the manual's example, against Mosquitto. Only their waits are shortened."""

import json
import random
import re
import textwrap
import time

from daemon_rig import wait_for
from project import ROOT

RECIPES = ROOT / "daemon/recipes"


def recipe(name, broker, long, short):
    text = (RECIPES / name).read_text()
    assert long in text
    return text.replace(":1883", f":{broker.port}").replace(long, short)


def machine(name, began, chance, faults):
    """Ten minutes of messages, each with the time at which it is sent. A fault replaces the 13th cycle."""
    skew, at = chance.uniform(-3, 3), began + chance.uniform(0, 5)
    for cycle in range(15):
        steps = {"states": ["idle", "load", "load", "run", "run", "run", "unload", "idle"], "celsius": 60}
        steps |= faults.get(name, {}) if cycle == 12 else {}
        for place, state in enumerate(steps["states"]):
            yield at, f"plant/{name}/state", {"state": state, "ts": round((at + skew) * 1000)}
            if place == 4:
                reading = {
                    "celsius": steps["celsius"] + chance.uniform(-5, 5),
                    "ts": round((at + 1 + skew) * 1000),
                }
                yield at + 1, f"plant/{name}/temperature", reading
            at += chance.uniform(4.8, 5.2)


def test_the_manuals_way_from_a_topic_to_an_alert(broker, daemon):
    manual = (RECIPES.parents[1] / "docs/daemon.md").read_text()
    settings, configuration = (
        textwrap.dedent(block) for block in re.findall(r"(?s)```\w*\n(.*?) *```", manual)[:3:2]
    )
    listener = broker.start(f"allow_anonymous true\n{settings}").client(subscribe="alerts/#")
    daemon.start(configuration.replace(":1883", f":{broker.port}"))
    broker.publish(*(("plant/press-7/state", state) for state in ("run", "stop", "run", "stop")))
    [(topic, alert)] = wait_for(lambda: listener.received)
    assert (topic, json.loads(alert)["message"] in manual) == ("alerts/press-7", True)


def test_a_plant(broker, daemon):
    faults = {
        "press-7": {"states": ["idle", "load", "run", "stop", "stop", "run", "stop", "idle"]},
        "press-90": {"celsius": 95},
        "press-150": {"states": ["idle", "run", "run", "unload", "idle", "idle", "idle", "idle"]},
    }
    chance, began = random.Random(1), time.time() - 700
    messages = sorted(message for n in range(200) for message in machine(f"press-{n}", began, chance, faults))
    sent = [(topic, payload) for at, topic, payload in messages if at < began + 580]
    listener = broker.start().client(subscribe="alerts/#")
    daemon.start(recipe("plant.toml", broker, '"24h"', '"7m"').replace('"30s"', '"1h"'))
    broker.publish(*sent)
    wait_for(lambda: daemon.metric("events_total") == len(sent) and daemon.metric("outbox_depth") == 0)
    wait_for(lambda: len(listener.received) >= len(daemon.alerts(5)))
    assert sorted(topic for topic, _ in listener.received) == [
        "alerts/health/press-150",
        "alerts/health/press-150",  # it then idles for too long, and no cool-down holds a stall back
        "alerts/health/press-7",
        "alerts/health/press-90",
        "alerts/jams/press-7",
    ]
    assert "run|hot after run|normal" in str(listener.received)
    assert daemon.metric("late_events_total") == daemon.metric("dead_letters_total") == 0


def test_a_home(broker, daemon):
    def door(room):
        name = {"Hall": "Front"}.get(room, room)
        return [(f"{name} door", {"contact": closed, "battery": 97}) for closed in (False, True)]

    def motion(room):
        return [(f"{room} motion", {"occupancy": seen, "illuminance": 3}) for seen in (True, True, False)]

    def light(name, state):
        return [(name, {"state": state, "brightness": 254, "update": {"state": "idle"}})] * 2

    def dark_rooms(*messages):
        """Plays a scene, and then a dark entry to the cellar, whose alert shows that the scene's are in."""
        listener.received.clear()
        scene = [*messages, *door("Cellar"), *motion("Cellar")]
        broker.publish(*((f"zigbee2mqtt/{device}", payload) for device, payload in scene))
        wait_for(lambda: "alerts/Dark/cellar" in dict(listener.received))
        return [json.loads(payload)["data"]["room"] for _, payload in listener.received[:-1]]

    listener = broker.start().client(subscribe="alerts/#")
    daemon.write("home.siddhi", recipe("home.siddhi", broker, "30 sec", "2 sec"))
    daemon.start(recipe("home.toml", broker, "", ""))
    others = [("bridge/state", "online"), ("Kettle", {"state": "ON"}), ("Hall lamp/set", {"state": "ON"})]
    enter = [*door("Hall"), *motion("Hall")]
    assert dark_rooms(*light("Hall lamp", "OFF"), *others, *door("Hall"), *enter) == ["hall"]
    assert dark_rooms(*motion("Hall"), *enter, *light("Hall lamp", "ON")) == []
    assert dark_rooms(*light("Hall ceiling", "ON"), *light("Hall ceiling", "OFF"), *enter) == []
    assert dark_rooms(*light("Hall lamp", "OFF"), *enter, *motion("Hall")) == ["hall"]
    assert daemon.dead_letters() == []
    assert "WARNING" not in daemon.log
