"""Sparkplug B, as pysparkplug encodes it. The engine goes through a checkpoint before every message."""

import pytest
from daemon_rig import wait_for
from engine_rig import T
from inputs import INPUTS
from pysparkplug import DataType, DBirth, DData, DDeath, Metric, NBirth, NCmd, NDeath
from pysparkplug._protobuf import Payload
from seeing import RECORDED, seen, watching

STREAM = 'topics = ["spBv1.0/#"]\nformat = "sparkplug"\n'
DETECTOR = """
[detectors.d]
streams = ["s"]
key = ["device", "name"]
symbol = "value"
teach = [{ sequence = ["run", "stop"], output = "stopped" }, { sequence = ["stop"], output = "stop" }]
"""
NOW = T * 1000


def topic(kind, device="press"):
    return f"spBv1.0/plant/{kind}/gw" + (f"/{device}" if kind[0] == "D" else "")


def node_birth(session=1):
    return NBirth(NOW, 0, (Metric(NOW, "bdSeq", DataType.INT64, value=session),)).encode()


def birth(value, datatype=DataType.STRING, alias=7, time=NOW):
    return DBirth(time, 1, (Metric(time, "State", datatype, value=value, alias=alias),)).encode()


def data(value, datatype=DataType.STRING, alias=7, time=NOW):
    return DData(time, 2, (Metric(time, None, datatype, value=value, alias=alias),)).encode()


def will(session):
    return NDeath(NOW - 9000, Metric(NOW - 9000, "bdSeq", DataType.INT64, value=session)).encode()


@pytest.fixture
def watch(bench, tmp_path):
    return lambda fields, options="": watching(bench, tmp_path, STREAM + options, *fields.split())


def test_births_give_aliases_their_names_and_types(watch):
    engine = watch("device name value birth", RECORDED)
    for line in (INPUTS / "payload-sparkplug-b.tsv").read_text().splitlines():
        engine.turn(topic=line.split()[0], s=bytes.fromhex(line.split()[1]))
    assert seen(engine) == [
        "press-1 State idle true 08:00:00",
        "press-1 Offset 0 true 08:00:00",
        "press-1 State run false 08:00:01",
        "press-1 Offset -5 false 08:00:01",
        "press-1 State stop false 08:00:02",
    ]


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        *((DataType[f"INT{bits}"], -(2 ** (bits - 1))) for bits in (8, 16, 32, 64)),
        *((DataType[f"UINT{bits}"], 2**bits - 1) for bits in (8, 16, 32, 64)),
        *((DataType.FLOAT, 0.1), (DataType.DOUBLE, -2.5), (DataType.BOOLEAN, False), (DataType.TEXT, "zu")),
    ],
)
def test_each_type_of_value(watch, datatype, value):
    engine = watch("name value")
    engine.turn(topic=topic("DBIRTH"), s=birth(None, datatype))
    engine.turn(topic=topic("DDATA"), s=data(value, datatype))
    assert seen(engine, 0, 0) == ["State", f"State {value}".replace("False", "false")]


def test_a_metric_has_its_own_time_and_a_template_its_members(watch):
    engine, payload = watch("name value", RECORDED), Payload(timestamp=NOW + 9000)
    payload.metrics.add(name="Late", string_value="b")
    motor = payload.metrics.add(name="Motor", timestamp=NOW + 2000, datatype=19).template_value
    motor.metrics.add(name="Speed", datatype=2, int_value=2**16 - 3)
    engine.turn(topic=topic("NBIRTH"), s=payload.SerializeToString())
    assert seen(engine) == ["Motor/Speed -3 08:00:02", "Late b 08:00:09"]


def test_a_node_dies_with_its_devices_when_it_is_heard_to_and_not_by_an_old_will(watch):
    engine = watch("node device value death")
    engine.turn(topic=topic("NBIRTH"), s=node_birth(2))
    for device in ("a", "b"):
        engine.turn(topic=topic("DBIRTH", device), s=birth("run"))
    assert len(seen(engine)) == 2
    engine.turn(100, topic=topic("NDEATH"), s=will(1))
    engine.turn(110, topic=topic("DDEATH", "a"), s=DDeath(NOW + 110_000, 3).encode())
    engine.turn(120, topic=topic("NDEATH"), s=will(2))
    assert seen(engine) == ["gw a death true 08:01:50", "gw b death true 08:02:00"]
    engine.turn(200, topic=topic("DBIRTH", "a"), s=birth("run", time=NOW + 200_000))
    assert seen(engine) == ["gw a birth false 08:03:20", "gw a run false 08:03:20"]


def test_a_templates_members_may_go_by_alias_and_a_sign_needs_a_birth(watch):
    def motor(names, value, **datatype):
        payload = Payload(timestamp=NOW)
        members = payload.metrics.add(name=names[0], alias=1).template_value.metrics
        members.add(name=names[1], alias=2, int_value=value % 2**32, **datatype)
        return payload.SerializeToString()

    engine = watch("name value")
    engine.turn(topic=topic("DDATA"), s=motor(("Motor", "Speed"), -4))
    engine.turn(topic=topic("DBIRTH"), s=motor(("Motor", "Speed"), 0, datatype=3))
    engine.turn(topic=topic("DDATA"), s=motor((None, None), -5))
    assert (seen(engine, 0, 0), engine.reasons()) == (["Motor/Speed 0", "Motor/Speed -5"], ["no_birth"])


def test_a_birth_is_a_change_only_where_its_value_is_new(bench):
    engine, found = bench(f'[streams.s]\n{STREAM}lateness = "0s"\n{DETECTOR}'), []
    for kind, payload in [("DBIRTH", birth("run")), ("DDATA", data("stop")), ("NBIRTH", node_birth())]:
        found += engine.turn(topic=topic(kind), s=payload)
    assert sorted(output for _, output in found) == ["stop", "stopped"]
    assert engine.turn(topic=topic("DBIRTH"), s=birth("stop", alias=8)) == []
    engine.turn(topic=topic("DDATA"), s=data("run", alias=8))
    assert len(engine.turn(topic=topic("DBIRTH"), s=birth("stop"))) == 2


def test_data_by_an_alias_with_no_birth_can_be_replayed(watch):
    engine, mixed = watch("name value"), Payload.FromString(data("run"))
    mixed.metrics.add(name="Named", int_value=1)
    engine.turn(topic=topic("DDATA"), s=mixed.SerializeToString())
    assert (seen(engine, 0, 0), engine.reasons()) == (["Named 1"], ["no_birth"])
    engine.turn(topic=topic("DBIRTH"), s=birth("idle"))
    engine.replay()
    assert (sorted(seen(engine, 0, 0)), engine.reasons()) == (["State idle", "State run"], [])


def test_what_is_no_event_and_what_is_not_sparkplug(watch):
    engine = watch("name")
    engine.turn(topic="spBv1.0/STATE/host", s={"online": True})
    engine.turn(topic=topic("DCMD"), s=data("run"))
    engine.turn(topic=topic("DDATA"), s={"state": "run"})
    engine.turn(topic=topic("DDATA"), s=Payload(uuid="SPBV1.0_COMPRESSED", body=b"x").SerializeToString())
    assert (seen(engine), engine.reasons()) == ([], ["bad_payload"] * 2)


@pytest.mark.parametrize("asks", [False, True])
def test_aliases_outlive_a_kill_and_a_rebirth_is_asked_for_only_by_choice(broker, daemon, asks):
    listener = broker.start().client(subscribe="spBv1.0/+/NCMD/#")
    rebirth = "rebirth = true" if asks else ""
    daemon.start(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker.port}"\n[streams.s]\n{STREAM}{rebirth}\n{DETECTOR}'
    )
    broker.publish((topic("DDATA"), data("idle", time=1)), (topic("DDATA"), data("load", time=1)))
    daemon.dead_letters(2)
    if asks:
        [(sent_to, command)] = wait_for(lambda: listener.received)
        [metric] = NCmd.decode(command).metrics
        assert (sent_to, metric.name, metric.value) == (topic("NCMD"), "Node Control/Rebirth", True)
    broker.publish((topic("DBIRTH"), birth("run", time=1)))
    wait_for(lambda: daemon.metric("events_total", stream="s") == 1)
    daemon.kill()
    daemon.start()
    broker.publish((topic("DDATA"), data("stop", time=1)))
    assert sorted(alert["output"] for alert in daemon.alerts(2)) == ["stop", "stopped"]
    assert len(listener.received) == asks
