"""What is legal in a configuration, but leaves the daemon quieter than its user expects."""

import json
from collections.abc import Iterator
from typing import Any

from ettflow.daemon.config import Config
from ettflow.daemon.system.logs import log
from ettflow.support.wording import listed, quoted


def outputs_of(summaries: str) -> dict[str, list[str] | None]:
    return {name: summary["outputs"] for name, summary in json.loads(summaries).items()}


def deaf_sinks(options: Config, summaries: str) -> Iterator[str]:
    """Those that ask for an output or a severity which never comes."""
    outputs = outputs_of(summaries)
    for name, sink in options.sinks.items():
        sections = [
            (options.detectors | options.rules)[source]
            for source in sink.sources or (*options.detectors, *options.rules)
        ]
        rated = {severity for section in sections for severity in section["severity"].values()}
        if sink.severity == "critical" and "critical" not in rated:
            yield f'sinks.{name}: it takes what is critical, and no source of it has severity = "critical"'
        lists = [outputs.get(source) for source in sink.sources or outputs]
        known = dict.fromkeys(output for each in lists for output in each or ())
        if None not in lists and (
            unknown := [output for output in sink.outputs or () if output not in known]
        ):
            yield f"sinks.{name}: its output {quoted(unknown[0])} is none of its sources': {listed(known)}"


def unfed_streams(options: Config) -> Iterator[str]:
    if options.filters and not options.mqtt:
        yield "streams have topics, but there is no [mqtt] section, so only HTTP feeds them"


def missing_fields(report: str) -> list[dict[str, Any]]:
    """The core's report, with a sentence for each."""

    def sentence(section: str, field: str, nearest: str | None) -> str:
        hint = f". The nearest name that was seen is {quoted(nearest)}" if nearest else ""
        return f"{section} names the field {quoted(field)}, which no event has carried{hint}"

    return [row | {"message": sentence(**row)} for row in json.loads(report)]


class FieldLog:
    """Logs each missing field once, and not one that is only a moment behind the others."""

    def __init__(self) -> None:
        self._is_logged: dict[tuple[str, str], bool] = {}

    def look(self, report: str) -> None:
        missing = {(row["section"], row["field"]): row["message"] for row in missing_fields(report)}
        for subject, is_logged in self._is_logged.items():
            if subject in missing and not is_logged:
                log.warning("%s", missing[subject])
            elif subject not in missing and is_logged:
                log.info("%s no longer waits for the field %s", subject[0], quoted(subject[1]))
        self._is_logged = {subject: subject in self._is_logged for subject in missing}
