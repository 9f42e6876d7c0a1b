"""What names tell. A minute of traffic seldom shows a state change, so names have to make up for it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ettflow._core import folded


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ranked(text: str) -> list[str]:
    """Names of fields, the likeliest first, as `folded` spells them."""
    return text.split()


STATES = _words(
    """state status mode step phase stage event action activity operation alarm fault error code result
    contact occupancy occupied presence motion door window lock leak smoke gas tamper vibration
    running run active on open output switch relay valve button zustand schritt estado etat stato"""
)
"""The last word of a state's name."""
PRESENT = _words("current cur curr actual act now")
"""What may follow a state's name."""
SETTINGS = _words("color sleep indicator backlight behavior behaviour memory config properties sensitivity")
MEASUREMENTS = _words(
    """temperature temp celsius fahrenheit humidity pressure power apower voltage current energy speed rpm
    level flow lux illuminance brightness position torque weight load percent co2 pm25 setpoint factor"""
)
NOISE = {
    "signal strength": _words("rssi lqi linkquality snr"),
    "counter": _words("count counter cnt fcnt seq sequence uptime total totals heap"),
    "version": _words("version firmware fw sw ota update revision build"),
    "battery": _words("battery batt"),
    "quality": _words("q quality qc"),
    "network": _words("ip mac wifi ssid hostname port fport metadata network settings txinfo rxinfo dr adr"),
    "envelope": _words("method dst measurement before topic"),
    "id": _words("id uuid guid serial batch lot order job eui session"),
    "setting": SETTINGS,
}
"""Any word of a field's path, by what it shows the field to be."""
_SECRETS = _words("pwd pass key psk pin auth")
_SURE_SECRET = re.compile("passw|passphrase|secret|token|apikey|authori[sz]ation|cookie|credential")
STATE_VALUES = _words(
    "on off open opened closed run running idle stop stopped fault standby locked unlocked busy auto manual"
)
NO_READING = _words("unavailable unknown nan none null n/a -")

DEVICE_FIELDS = _ranked(
    """deviceid device devicename deveui friendlyname machineid machine machinename assetid asset equipmentid
    equipment stationid station camera entityid"""
)
VAGUE_DEVICE_FIELDS = _ranked("sensorid sensor thing clientid node host src serialnumber serial mac id name")
CASE_FIELDS = [
    thing + ending
    for thing in _ranked("case patient encounter ticket incident claim")
    for ending in ("id", "", "no", "number")
]
TAG_FIELDS = _ranked("tag tagname tagid metric variable point signal parameter name n id nodeid address")
VALUE_FIELDS = _ranked("value v val")
TIMES = _words("time timestamp ts t date datetime at seen epoch zeit")

COMMANDS = _words("set get cmd cmnd command commands down")
"""Levels of topics that carry orders to a device."""
_KINDS = _words(
    """tele stat sensor binary_sensor text_sensor number light cover fan climate input events devices device
    data telemetry up uplink lwt availability available online info stats metrics tags values
    attributes rpc"""
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SERIAL = re.compile(r"[0-9a-f]*\d[0-9a-f]*", re.IGNORECASE)


@lru_cache(4096)
def split(name: str) -> tuple[str, ...]:
    """
    >>> split("Wifi.LinkCount"), split("POWER2"), split("water_leak")
    (('wifi', 'link', 'count'), ('power',), ('water', 'leak'))
    """
    return tuple(word.lower() for word in _WORD.findall(name)) or ("",)


@lru_cache(4096)
def stem(name: str) -> str:
    """What the names of like things share.

    >>> stem("press-12"), stem("tasmota_A3F01C")
    ('press-#', 'tasmota_#')
    """
    return _SERIAL.sub("#", name)


def first_of(wanted: Sequence[str], paths: Sequence[str]) -> str | None:
    """The path whose last name, or last two as in `device.id`, come first among those that are wanted."""
    ends = {folded("".join(path.split(".")[-parts:])): path for parts in (1, 2) for path in reversed(paths)}
    return next((ends[name] for name in wanted if name in ends), None)


def is_surely_secret(name: str) -> bool:
    """Also where words run together, as in `wifipassword`."""
    return bool(_SURE_SECRET.search("".join(split(name))))


def may_be_secret(name: str) -> bool:
    return is_surely_secret(name) or not _SECRETS.isdisjoint(split(name))


def is_kind(level: str) -> bool:
    """Whether a level of a topic says what kind of message it is, and so names no device."""
    return level.lower() in _KINDS or level.lower() in STATES or level.lower() in MEASUREMENTS


def is_numbered(name: str) -> bool:
    """Whether it looks like the name of one device among many, as `press-7` does, and `POWER2` does not."""
    return stem(name) != name and not name.isdigit() and not is_kind(name.rstrip("0123456789:"))
