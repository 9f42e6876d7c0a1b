"""The configuration file. docs/configuration.md describes each key."""

import json
import math
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from ettflow import _core
from ettflow.daemon.mqtt.topics import overlap
from ettflow.daemon.settings.reading import Section, table
from ettflow.daemon.settings.sections import Http, Limits, Mqtt
from ettflow.daemon.settings.values import SECOND, Duration, File, require
from ettflow.daemon.sinks.kinds import AnySink
from ettflow.errors import OptionError

Tables = dict[str, Annotated[dict[str, Any], table]]


@dataclass(kw_only=True)
class Config(Section):
    # The core declares and checks the keys of these three, and fills in their defaults.
    streams: Tables = field(default_factory=dict)
    detectors: Tables = field(default_factory=dict)
    rules: Tables = field(default_factory=dict)
    state_dir: File
    commit_every: Duration = 0
    http: Http = field(default_factory=Http)
    mqtt: Mqtt | None = None
    sinks: dict[str, AnySink] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)

    @property
    def spec(self) -> dict[str, Tables]:
        """The sections that decide what events lead to. A checkpoint holds them, so they hold no secret."""
        return {"streams": self.streams, "detectors": self.detectors, "rules": self.rules}

    @property
    def filters(self) -> list[str]:
        return [_core.Topic(topic).filter for stream in self.streams.values() for topic in stream["topics"]]

    def __post_init__(self) -> None:
        require(self.commit_every <= 60 * SECOND, "commit_every must be at most a minute")
        checked = json.loads(_core.check_spec(json.dumps(self.spec, default=str)))
        self.streams, self.detectors, self.rules = (checked[group] for group in self.spec)
        if not self.streams:
            raise ValueError("there is no stream: add a section such as [streams.machines]")
        if both := self.detectors.keys() & self.rules.keys():
            raise ValueError(f"{min(both)!r} names both a detector and rules, so their alerts would mix")
        for name, sink in self.sinks.items():
            if unknown := set(sink.sources or ()) - {*self.detectors, *self.rules}:
                raise ValueError(f"sinks.{name}: its source {min(unknown)!r} is no detector and no rules")
            require(self.mqtt or not sink.published, f"sinks.{name}: it needs an [mqtt] section")
            if heard := [own for own in self.filters if any(overlap(own, its) for its in sink.published)]:
                raise ValueError(f"sinks.{name}: its alerts would come back as events, through {heard[0]!r}")


def read(path: Path, *, offline: bool = False) -> Config:
    """Reads and checks a configuration file, with its secrets. Errors name the key.

    `offline`, it has only what decides the alerts, and so needs no secret.
    """
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"), parse_float=_float)
        if offline:
            given = {key: value for key, value in given.items() if key not in ("http", "sinks")}
            if isinstance(mqtt := given.get("mqtt"), dict):
                given["mqtt"] = {key: mqtt[key] for key in ("url", "max_payload") if key in mqtt}
        return Config.read(
            {"state_dir": os.environ.get("STATE_DIRECTORY") or "state"} | given, path.absolute().parent
        )
    except UnicodeError:
        raise OptionError(f"{path} is not text in UTF-8, which TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise OptionError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise OptionError(f"{path}: {error}") from None


def _float(text: str) -> float | str:
    """JSON has no nan or inf, so they stay words, which the core knows."""
    return float(text) if math.isfinite(float(text)) else text
