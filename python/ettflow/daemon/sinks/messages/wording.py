"""What a message says. It has the fields of an alert, so that any outlet can carry it."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.sinks.messages.gathering import NAMED, Batch
from ettflow.daemon.sinks.messages.markup import inert
from ettflow.daemon.state.alarms import SEVERITIES, Alarm, Notice
from ettflow.daemon.system.clock import iso
from ettflow.support.wording import counted

Message = dict[str, Any]

_LONGEST_KEY, _LONGEST_SENTENCE = 60, 600
# Discord takes 2,000 letters.
_LONGEST_SUMMARY = 1800


def sentence(alarm: Alarm) -> str:
    """The alert of a rule does not begin with its key."""
    lacks_key = alarm.key and not alarm.message.startswith(alarm.key)
    return inert((f"{alarm.key}: {alarm.message}" if lacks_key else alarm.message)[:_LONGEST_SENTENCE])


def sample(id: str, now: int, gets_alarms: bool) -> str:
    """For `check --send-test`."""
    text = "This is a test from ettflow. Nothing is wrong."
    alert = {
        "id": id,
        "source": "ettflow",
        "kind": "test",
        "key": "test",
        "time": iso(now),
        "output": "test",
        "message": text,
    }
    more = {"state": "test", "severity": "info", "count": 1, "title": "ettflow: test"} if gets_alarms else {}
    return json.dumps(alert | more | {"data": {}})


class Wording:
    def __init__(self, instance: str, zone: tzinfo | None) -> None:
        """With no zone, it is the gateway's."""
        self._instance, self._zone = instance, zone

    def clock(self, nanos: int) -> str:
        then, now = (
            time.astimezone(self._zone)
            for time in (datetime.fromtimestamp(nanos // SECOND, UTC), datetime.now(UTC))
        )
        return f"{then:%H:%M %Z}" + (
            "" if then.date() == now.date() else f" on {then:%a} {then.day} {then:%b}"
        )

    def single(self, notice: Notice) -> Message:
        alarm, when = notice.alarm, self.clock(notice.time)
        name = inert(f"{alarm.key[:_LONGEST_KEY] or alarm.source}: {alarm.output}")
        if notice.event == "raised":
            title, text = name, f"{sentence(alarm)} ({alarm.severity}, {alarm.source}, {when})"
        else:
            title, text = (
                f"{name} has cleared",
                f"{name} has cleared: {inert(alarm.why or '')} ({alarm.source}, {when})",
            )
        return self._message([notice], 1, title, text) | {"key": alarm.key or None}

    def flood(self, batch: Batch) -> Message:
        title, alarm = self._headline(batch), batch.last.alarm
        text = f"{title}: {_keys(batch)} ({alarm.severity}, {alarm.source})"
        return self._message(batch.first, batch.count, title, text) | {"kind": "flood"}

    def summary(self, batches: Sequence[Batch], active: int, *, is_bare: bool) -> Message:
        """One that is bare has only counts, and nothing that a device has sent."""
        raised, cleared = (
            sum(batch.count for batch in batches if batch.kind[0] == event) for event in ("raised", "cleared")
        )
        worst = sorted(
            batches,
            key=lambda batch: (batch.kind[0] != "raised", -SEVERITIES.index(batch.last.alarm.severity)),
        )
        notices = [notice for batch in worst for notice in batch.first][:NAMED]
        title = f"Held back: {counted(raised, 'alarm')} raised and {cleared:,} cleared"
        lines = [f"{title}. Active now: {active:,}."]
        for batch in [] if is_bare else worst:
            line = (self.flood(batch) if batch.count > 1 else self.single(batch.last))["message"]
            if len("\n".join([*lines, line])) > _LONGEST_SUMMARY:
                lines.append(f"And {counted(len(worst) - len(lines) + 1, 'kind')} more.")
                break
            lines.append(line)
        whole = {"kind": "summary", "state": "summary", "source": "ettflow", "output": "summary"}
        bare: Message = {"data": {}} if is_bare else {}
        last = max(batch.last.seq for batch in batches)
        return (
            self._message(notices, raised + cleared, title, "\n".join(lines))
            | whole
            | bare
            | {"id": f"{self._instance}-s{last}"}
        )

    def _headline(self, batch: Batch) -> str:
        alarm, is_raised = batch.first[0].alarm, batch.kind[0] == "raised"
        when = self.clock(min(notice.time for notice in batch.first) if is_raised else batch.last.time)
        if alarm.is_stop:
            whom = counted(batch.count, "machine" if alarm.is_device else "key")
            return (
                f"{whom} {alarm.output} since {when}"
                if is_raised
                else f"{whom} no longer {alarm.output} at {when}"
            )
        what = f"{counted(batch.count, 'alarm')} of {inert(alarm.output)}"
        return f"{what} since {when}" if is_raised else f"{what} cleared at {when}"

    def _message(self, notices: Sequence[Notice], count: int, title: str, text: str) -> Message:
        (seq, event, time, alarm), alarms = notices[0], [notice.alarm for notice in notices]
        return {
            "id": f"{self._instance}-m{seq}",
            "source": alarm.source,
            "kind": "alarm",
            "key": None,
            "time": iso(time),
            "output": alarm.output,
            "message": text,
            "state": event,
            "severity": alarm.severity,
            "count": count,
            "title": title,
            "data": {
                "alarms": [f"{self._instance}-a{each.seq}" for each in alarms],
                "keys": [each.key or None for each in alarms],
            },
        }


def _keys(batch: Batch) -> str:
    keys = dict.fromkeys(inert(notice.alarm.key[:_LONGEST_KEY] or "no key") for notice in batch.first)
    more = batch.count - len(batch.first)
    return ", ".join(keys) + (f" and {more:,} more" if more else "")
