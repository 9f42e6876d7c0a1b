"""The configuration file, as typed sections. docs/configuration.md describes each key."""

import difflib
import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo, model_validator

from ettflow.daemon.topics import Pattern, Template, overlap
from ettflow.errors import OptionError
from ettflow.times import TimeReader, duration_nanos

SECOND = 10**9
DAY = 86_400 * SECOND
MEGABYTE = 2**20


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _code(value: object) -> object:
    if not isinstance(value, str | dict):
        raise ValueError('it must be a hook such as "hooks.py:classify", or a table with a type')
    return value


def _name(name: str) -> str:
    if not (name.isascii() and name.replace("-", "_").replace("_", "a").isalnum() and len(name) <= 64):
        raise ValueError("a name has up to 64 letters, digits, _ and -")
    return name


def _in_folder(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["folder"], path) if info.context else path


Duration = Annotated[
    int,
    BeforeValidator(lambda text: duration_nanos(text, "it")),
    PlainSerializer(lambda nanos: f"{nanos}ns"),
]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[list[str], BeforeValidator(_listed)]
File = Annotated[Path, AfterValidator(_in_folder)]
Size = Annotated[pydantic.ByteSize, Field(gt=0)]
Count = Annotated[int, Field(ge=0, strict=True)]
Limit = Annotated[int, Field(gt=0, strict=True)]
# A hook, as "file.py:name", or the options of something built in.
Code = Annotated[str | dict[str, Any], BeforeValidator(_code)]


class Section(pydantic.BaseModel, extra="forbid", hide_input_in_errors=True):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if f"{key}_file" in cls.model_fields and key not in cls.model_fields:
                raise ValueError(f"{key} is a secret: give {key}_file or {key}_env")
            if key not in cls.model_fields:
                near = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}. {hint}")
        return given


def _secret(name: str, file: Path | None, variable: str | None) -> str | None:
    if file and variable:
        raise ValueError(f"give {name}_file or {name}_env, not both")
    if not (file or variable):
        return None
    try:
        secret = (file.read_text("utf-8-sig") if file else os.environ.get(variable or "", "")).strip()
    except OSError as error:
        raise ValueError(f"{name}_file {file} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{name}_file {file} is not text in UTF-8") from None
    if not secret or not secret.isprintable():
        raise ValueError(
            f"{file or f'the environment variable {variable}'} must hold the {name}, on one line"
        )
    return secret


class Tokened(Section):
    token_file: File | None = None
    token_env: str | None = None
    _token: str | None = None

    @model_validator(mode="after")
    def _read_token(self) -> Self:
        self._token = _secret("token", self.token_file, self.token_env)
        return self

    @property
    def token(self) -> str | None:
        return self._token


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Http(Tokened):
    listen: str = "127.0.0.1:8080"
    max_body: Annotated[Size, Field(le=256 * MEGABYTE)] = pydantic.ByteSize(8 * MEGABYTE)

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError(
                f"listen must be a host and a port, such as '127.0.0.1:8080', not {self.listen!r}"
            )
        return host.strip("[]"), int(port)

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not is_loopback(self.address[0]) and not self.token:
            raise ValueError(f"to listen on {self.listen}, beyond loopback, give token_file or token_env")
        return self


def _url(text: str, *schemes: str) -> SplitResult:
    """No message quotes the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        sound = url.scheme in schemes and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(f"url must be like {' or '.join(f'{scheme}://host:port' for scheme in schemes)}")
    return url


class Mqtt(Section):
    url: str
    protocol: Annotated[Literal["5", "3.1.1"] | None, BeforeValidator(str)] = None
    client_id: Annotated[str, Field(min_length=1)] | None = None
    username: str | None = None
    password_file: File | None = None
    password_env: str | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    keepalive: Annotated[Duration, Field(ge=SECOND, le=3600 * SECOND)] = 30 * SECOND
    max_payload: Annotated[Size, Field(le=256 * MEGABYTE)] = pydantic.ByteSize(MEGABYTE)
    _password: str | None = None

    @property
    def address(self) -> tuple[str, int]:
        url = _url(self.url, "mqtt", "mqtts")
        return url.hostname or "", url.port or (8883 if self.tls else 1883)

    @property
    def tls(self) -> bool:
        return self.url.lower().startswith("mqtts:")

    @property
    def password(self) -> str | None:
        return self._password

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "@" in self.url or not self.address:
            raise ValueError(
                "url must hold no user or password: give username, and password_file or password_env"
            )
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates need a url that starts with mqtts://")
        self._password = _secret("password", self.password_file, self.password_env)
        if self._password and not self.username:
            raise ValueError("a password needs a username")
        return self


class Timed(Section):
    time: str | None = None
    time_unit: str = "s"
    time_format: str | None = None
    timezone: str = "UTC"

    @property
    def reader(self) -> TimeReader:
        return TimeReader(self.time_unit, self.time_format, self.timezone)

    @model_validator(mode="after")
    def _readable(self) -> Self:
        _ = self.reader
        return self


class Stream(Timed):
    topics: Names = []
    retained: bool = False
    id: Names = []
    id_window: Duration = 3600 * SECOND
    clock: Literal["live", "recorded"] = "live"
    lateness: Annotated[Duration, Field(le=3650 * DAY)] = SECOND
    idle_after: Duration = Field(default_factory=lambda given: max(5 * SECOND, given["lateness"]))
    max_ahead: Duration = 60 * SECOND
    fields: dict[str, str] = {}
    text: Names = []
    preprocess: Annotated[list[Code], BeforeValidator(_listed)] = []
    classifier: Code | None = None

    @property
    def patterns(self) -> list[Pattern]:
        return [Pattern(topic) for topic in self.topics]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named = {self.time, *self.id, *self.fields, *self.fields.values()}
        if reserved := named & {"_time", "_topic", "_payload", "_arrival"}:
            raise ValueError(f"the daemon keeps the field name {reserved.pop()!r} for itself: send another")
        _ = self.patterns
        if self.clock == "recorded" and self.time is None:
            raise ValueError('clock = "recorded" needs time, the field that holds each event\'s time')
        return self


class Decay(Section):
    key_events: Count | None = None
    stream_events: Count | None = None
    time: str | None = None


class Lesson(Section):
    sequence: Annotated[list[str], Field(min_length=1)]
    output: str


class Detector(Timed):
    streams: Annotated[Names, Field(min_length=1)]
    model: str | None = None
    mode: Literal["learn", "detect", "monitor"] = "detect"
    teach: list[Lesson] = []
    classifier: Code | None = None
    preprocess: Any = None
    threshold: Count = 0
    rare_below: Count = 0
    learn_for: Duration | None = None
    cooldown: Duration = 0
    forget_after: Annotated[Duration, Field(ge=SECOND)] = 30 * DAY
    symbol: Any = None  # the library checks it
    key: Names | None = None
    end: str | None = None
    label: str | None = None
    decay: Decay | None = None
    final: list[str] | None = None
    reuse_states: bool | None = None
    ties: str | None = None
    max_states: Limit | None = None
    max_keys: Limit | None = None

    @model_validator(mode="before")
    @classmethod
    def _monitor_after_learning(cls, given: object) -> object:
        return {"mode": "monitor"} | given if isinstance(given, dict) and "learn_for" in given else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not isinstance(self.preprocess, str | None):
            given = self.preprocess if isinstance(self.preprocess, list) else [self.preprocess]
            self.preprocess = list(map(_code, given))
        if self.learn_for is not None and self.mode == "learn":
            raise ValueError('with learn_for, mode is what follows the learning: "monitor" or "detect"')
        return self


class Rules(Section):
    file: str
    max_partial_matches: Limit = 200_000
    max_keys: Limit = 1_000_000
    forget_after: Annotated[Duration, Field(ge=SECOND)] = 30 * DAY


class Plan(Section):
    """The sections that decide what events lead to. A checkpoint holds them, so they hold no secret."""

    streams: dict[Name, Stream] = {}
    detectors: dict[Name, Detector] = {}
    rules: dict[Name, Rules] = {}


class SinkSection(Section):
    sources: Names | None = None


class FileSink(SinkSection):
    type: Literal["file"]
    path: File


class StdoutSink(SinkSection):
    type: Literal["stdout"]
    format: Literal["json", "text"] = "json"


class MqttSink(SinkSection):
    type: Literal["mqtt"]
    topic: str = "ettflow/alerts/{source}"
    retain: bool = False


class WebhookSink(SinkSection, Tokened):
    type: Literal["webhook"]
    url: str | None = None
    url_file: File | None = None
    url_env: str | None = None
    timeout: Annotated[Duration, Field(gt=0)] = 10 * SECOND
    _target: str = ""

    @property
    def target(self) -> str:
        return self._target

    @model_validator(mode="after")
    def _read_url(self) -> Self:
        secret = _secret("url", self.url_file, self.url_env)
        if bool(secret) == bool(self.url):
            raise ValueError("give one of url, url_file and url_env")
        self._target = secret or self.url or ""
        if _url(self._target, "http", "https").username and self.token:
            raise ValueError("give a token or a user in the url, not both")
        return self


Sink = Annotated[FileSink | StdoutSink | MqttSink | WebhookSink, Field(discriminator="type")]


class Limits(Section):
    max_backlog: Size = pydantic.ByteSize(64 * MEGABYTE)
    keep_alerts: Duration = 30 * DAY
    max_alerts: Limit = 1_000_000
    keep_dead_letters: Duration = 30 * DAY
    max_dead_letters: Limit = 100_000
    hook_timeout: Annotated[Duration, Field(gt=0)] = 10 * SECOND


class Config(Plan):
    state_dir: File = Field(
        default_factory=lambda: Path(os.environ.get("STATE_DIRECTORY", "state")), validate_default=True
    )
    http: Http = Http()
    mqtt: Mqtt | None = None
    sinks: dict[Name, Sink] = {}
    limits: Limits = Limits()

    @property
    def plan(self) -> Plan:
        return Plan(streams=self.streams, detectors=self.detectors, rules=self.rules)

    @property
    def filters(self) -> list[str]:
        return [pattern.filter for stream in self.streams.values() for pattern in stream.patterns]

    @model_validator(mode="after")
    def _connected(self) -> Self:
        if not self.streams:
            raise ValueError("there is no stream: add a section such as [streams.machines]")
        if both := self.detectors.keys() & self.rules.keys():
            raise ValueError(f"{min(both)!r} names both a detector and rules, so their alerts would mix")
        for name, sink in self.sinks.items():
            if unknown := set(sink.sources or ()) - {*self.detectors, *self.rules}:
                raise ValueError(f"sinks.{name}: its source {min(unknown)!r} is no detector and no rules")
            if isinstance(sink, MqttSink):
                if self.mqtt is None:
                    raise ValueError(f"sinks.{name}: it needs an [mqtt] section")
                published = Template(sink.topic).filter
                if heard := [filter for filter in self.filters if overlap(filter, published)]:
                    raise ValueError(
                        f"sinks.{name}: its alerts would come back as events, through {heard[0]!r}"
                    )
        return self


def read(path: Path) -> Config:
    """Reads and checks a configuration file, with its secrets. Errors name the key."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
        return Config.model_validate(given, context={"folder": path.absolute().parent})
    except UnicodeError:
        raise OptionError(f"{path} is not text in UTF-8, which TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise OptionError(f"{path} is nested too deeply") from None
    except pydantic.ValidationError as error:
        lines = [
            f"{_place(given, fault['loc'], fault['type'])}{fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
            if fault["type"] != "default_factory_not_called"
        ]
        raise OptionError("\n".join(f"{path}: {line}" for line in dict.fromkeys(lines))) from None


def _place(given: Any, location: tuple[str | int, ...], fault: str) -> str:
    """The dotted key of a fault, without the names that pydantic gives to the branches of a union."""
    keys = []
    for key in location:
        if (isinstance(given, dict) and key in given) or (isinstance(given, list) and isinstance(key, int)):
            given = given[key]  # type: ignore[index]
            keys.append(key)
    if fault == "missing":
        keys.append(location[-1])
    return f"{'.'.join(map(str, keys))}: " if keys else ""
