"""What brokers carry, as their devices send it. Each feed is of three devices that go round a cycle.

A day and an hour in, the second device reports a state that it never had.
"""

import json
import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from daemon_rig import encoded
from engine_rig import T
from pysparkplug import DataType, DBirth, DData, Metric, NBirth, NData
from typer.testing import CliRunner

from ettflow.cli.commands import app
from ettflow.daemon.traffic.recording import Heard, line_of

DAY = 86_400
FAULT_AT = DAY + 3600


class Tick(NamedTuple):
    """One device's report. Times are seconds after T."""

    time: float
    device: int
    number: int
    step: int
    is_faulty: bool
    noise: float

    def state(self, *cycle, fault="jam"):
        return fault if self.is_faulty else cycle[self.step % len(cycle)]

    @property
    def press(self):
        return f"press-{self.device + 1}"

    @property
    def phase(self):
        return self.state("load", "clamp", "press", "open")

    @property
    def celsius(self):
        return round(60 + 9 * self.noise, 1)

    @property
    def rssi(self):
        return -50 - int(20 * self.noise)

    @property
    def ms(self):
        return int((T + self.time) * 1000) - 40

    def clock(self, hours=0):
        return (datetime.fromtimestamp(self.ms / 1000, UTC) + timedelta(hours=hours)).isoformat()[:19]


def ticks(seconds, every, devices=3):
    """Each state is reported twice."""
    noise = random.Random(7).random
    for number in range(int(seconds / every)):
        for device in range(devices):
            is_faulty = device == 1 and number == FAULT_AT // every
            time = (number + device / devices) * every
            yield Tick(time, device, number, number // 2 + device, is_faulty, noise())


def zigbee(tick):
    name = ("Front door", "Cellar/Lamp", "Hall motion")[tick.device]
    if not tick.time:
        yield "zigbee2mqtt/bridge/state", {"state": "online"}, True
        yield "zigbee2mqtt/bridge/devices", [{"friendly_name": name, "type": "Router"}], True
        yield "zigbee2mqtt/bridge/info", {"version": "2.1", "config": {"mqtt": {"password": "hunter2"}}}, True
    if not tick.number:
        yield f"zigbee2mqtt/{name}/availability", {"state": "online"}, True
        config = {"state_topic": f"zigbee2mqtt/{name}", "name": name}
        yield f"homeassistant/binary_sensor/0x00{tick.device}/contact/config", config, True
    own = (
        {"contact": tick.state(True, False), "battery": 97, "voltage": 3005, "battery_low": False},
        {
            "state": tick.state("ON", "OFF"),
            "brightness": 254,
            "color_mode": "xy",
            "update": {"state": "idle"},
        },
        {"occupancy": tick.state(True, False, False), "illuminance": int(300 * tick.noise)},
    )[tick.device]
    yield f"zigbee2mqtt/{name}", own | {"linkquality": -tick.rssi}
    if tick.number % 50 == 49:  # never within the first minute
        yield f"zigbee2mqtt/{name}/set", {"state": "TOGGLE"}
        yield "zigbee2mqtt/bridge/logging", {"level": "info", "message": "MQTT publish"}


def tasmota(tick):
    name, power = f"tasmota_A3F01{tick.device}", tick.state("ON", "OFF")
    if not tick.number:
        yield f"tele/{name}/LWT", "Online", True
        yield f"tasmota/discovery/A3F01{tick.device}/config", {"dn": name, "state": ["OFF", "ON"]}, True
    yield f"cmnd/{name}/POWER", "TOGGLE"
    yield f"stat/{name}/RESULT", {"POWER": power}
    yield f"stat/{name}/POWER", power
    if tick.number % 3 == 0:
        wifi = {"AP": 1, "SSId": "home", "Mode": "11n", "RSSI": -tick.rssi, "Downtime": "0T00:00:03"}
        state = {"UptimeSec": int(tick.time), "Heap": 25, "SleepMode": "Dynamic", "LoadAvg": 19, "Wifi": wifi}
        yield f"tele/{name}/STATE", {"Time": tick.clock(1), **state, "POWER": power}
        energy = {
            "TotalStartTime": "2024-01-01T10:00:00",
            "Total": tick.number / 8,
            "Power": int(tick.celsius),
        }
        yield f"tele/{name}/SENSOR", {"Time": tick.clock(1), "ENERGY": energy, "TempUnit": "C"}


def topic_per_tag(tick):
    tags = {"state": tick.phase, "celsius": tick.celsius, "parts": tick.number, "firmware": "v1.4"}
    yield from ((f"plant/line1/{tick.press}/{tag}", value) for tag, value in tags.items())


def stamped_tags(tick):
    for tag, value in {"Step": tick.state(10, 20, 30, fault=99), "OilTemp": tick.celsius}.items():
        yield (
            f"acme/berlin/{('filler', 'capper', 'labeler')[tick.device]}/{tag}",
            {"value": value, "ts": tick.ms},
        )


def device_last(tick):
    yield f"plant/state/{tick.press}", tick.phase
    yield f"plant/temperature/{tick.press}", tick.celsius


def array_of_tags(tick):
    tags = {"State": tick.phase, "Temp": tick.celsius, "GoodCount": tick.number}
    values = [
        {"id": f"Line1.Press{tick.device + 1}.{tag}", "v": value, "q": True, "t": tick.ms - at}
        for at, (tag, value) in enumerate(tags.items())
    ]
    yield "gateway/kepware", {"timestamp": tick.ms + 20, "values": values}


def sparkplug(tick):
    """The third is a node with metrics of its own."""
    tags = [("State", DataType.STRING, tick.phase), ("Oil/Temperature", DataType.DOUBLE, tick.celsius)]

    def metrics(has_names):
        return tuple(
            Metric(tick.ms, name if has_names else None, kind, value=value, alias=10 * tick.device + alias)
            for alias, (name, kind, value) in enumerate(tags)
        )

    is_node, session = tick.device == 2, Metric(tick.ms, "bdSeq", DataType.INT64, value=1)
    topic = "spBv1.0/plant/N{}/solo" if is_node else f"spBv1.0/plant/D{{}}/gw/{tick.press}"
    if not tick.time:
        yield "spBv1.0/STATE/scada", {"online": True, "timestamp": tick.ms}, True
        yield "spBv1.0/plant/NBIRTH/gw", NBirth(tick.ms, 0, (session,)).encode()
    if tick.number:
        yield topic.format("DATA"), (NData if is_node else DData)(tick.ms, 1, metrics(False)).encode()
    else:
        birth = (
            NBirth(tick.ms, 0, (session, *metrics(True))) if is_node else DBirth(tick.ms, 1, metrics(True))
        )
        yield topic.format("BIRTH"), birth.encode()


def one_topic(tick):
    fields = {"machine": tick.press, "status": tick.phase, "rpm": int(tick.celsius * 20), "fw": "1.2.0"}
    yield "factory/events", {"ts": tick.clock() + "Z", "msg_id": f"{tick.ms:x}", "seq": tick.number, **fields}


def unknown_names(tick):
    place = ("Nord", "Mitte", "Ost")[tick.device]
    yield "werk/meldungen", {"anlage": place, "takt": tick.phase, "zeitpunkt": tick.ms // 1000}


def shelly(tick):
    name = f"shellyplus1pm-a8032ab1234{tick.device}"
    if not tick.number:
        yield f"{name}/online", "true", True
    output = tick.state(True, False)
    switch = {"id": 0, "source": "timer", "output": output, "apower": tick.celsius, "aenergy": {"total": 1.5}}
    yield f"{name}/status/switch:0", switch
    yield f"shellies/shelly1-B9{tick.device}/relay/0/power", tick.celsius


def esphome(tick):
    node = ("kitchen", "garage", "attic")[tick.device]
    if not tick.number:
        yield f"{node}/status", "online", True
    yield f"{node}/binary_sensor/{('fridge', 'gate', 'hatch')[tick.device]}/state", tick.state("ON", "OFF")
    yield f"{node}/sensor/{node}_temperature/state", tick.celsius
    yield f"{node}/sensor/wifi_signal/state", tick.rssi
    yield f"{node}/debug", f"\x1b[0;36m[D][sensor:094]: Sending state {tick.celsius}\x1b[0m"


def frigate(tick):
    camera = ("drive", "porch", "yard")[tick.device]
    if not tick.time:
        yield "frigate/available", "online", True
    if not tick.number:
        yield f"frigate/{camera}/person/snapshot", b"\xff\xd8\xff\xe0\0\x10JFIF", True
    yield f"frigate/{camera}/motion", tick.state("ON", "OFF")
    yield f"frigate/{camera}/audio/rms", tick.celsius


def lorawan(tick):
    name = f"eui-70b3d57ed00{tick.device}"
    heard = [{"gateway_ids": {"gateway_id": "roof"}, "rssi": tick.rssi, "channel_index": tick.number % 3}]
    uplink = {
        "f_cnt": tick.number,
        "frm_payload": f"{tick.ms:x}==",
        "decoded_payload": {"valve": tick.state("open", "shut"), "bat_v": 3.1},
        "rx_metadata": heard,
        "settings": {"data_rate": {"lora": {"spreading_factor": 7}}, "frequency": "868100000"},
    }
    ids = {"device_id": name, "application_ids": {"application_id": "farm"}}
    message = {"end_device_ids": ids, "received_at": f"{tick.clock()}.123456789Z", "uplink_message": uplink}
    yield f"v3/farm@ttn/devices/{name}/up", message


def influx(tick):
    yield (
        "telegraf/edge",
        f'machine,device={tick.press} state="{tick.phase}",oil={tick.celsius} {tick.ms}000000',
    )


def recorded(path, feeds, seconds, every=5, devices=3):
    """Writes a recording of some feeds on one broker."""
    sent = (
        (tick.time, *message)
        for tick in ticks(seconds, every, devices)
        for feed in feeds
        for message in feed(tick)
    )
    return save(path, sent)


def save(path, messages):
    """Each is its seconds after T, a topic, a payload, and perhaps whether it is retained."""
    with path.open("wb") as file:
        for time, topic, payload, *retained in messages:
            file.write(line_of(Heard(round((T + time) * 1e6) * 1000, topic, encoded(payload), any(retained))))
    return path


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert status in (None, result.exit_code), result.stderr
    return result


def replayed(*arguments):
    """The alerts, and the summary."""
    result = command("replay", *arguments)
    return list(map(json.loads, result.stdout.splitlines())), result.stderr
