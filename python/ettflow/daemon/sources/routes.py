"""Which streams a broker's message is for."""

from collections.abc import Callable, Mapping
from typing import Any

from ettflow._core import Topic
from ettflow.daemon.mqtt.topics import MAX_TOPIC
from ettflow.daemon.state import journal


class Routes:
    def __init__(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        self._routes = [
            (name.encode(), Topic(topic).matches, _any_of(stream["except_topics"]), stream["retained"])
            for name, stream in streams.items()
            for topic in stream["topics"]
        ]

    def deliver(
        self, name: str, topic: bytes, payload: bytes, retained: int, cut: bool, entry: list[bytes]
    ) -> str | None:
        """Adds it to a journal entry once for each stream, or says why not. `name` is the topic as text."""
        taken_by, reason = None, "no_stream"
        if len(topic) > MAX_TOPIC or not topic.isascii():
            topic, cut = name[:MAX_TOPIC].encode(), cut or len(topic) > MAX_TOPIC
        for stream, matches, excepts, takes_retained in self._routes:
            if stream == taken_by or not matches(name) or (excepts and excepts(name)):
                continue
            if retained and not takes_retained:
                reason = "retained"
                continue
            taken_by = stream
            entry.append(journal.pack(stream, topic, payload, cut))
        return None if taken_by else reason


def _any_of(filters: list[str]) -> Callable[[str], bool] | None:
    """There may be thousands of plain topics among them."""
    plain = {filter for filter in filters if set(filter).isdisjoint("+#{")}
    wild = [Topic(filter).matches for filter in filters if filter not in plain]
    return (lambda topic: topic in plain or any(matches(topic) for matches in wild)) if filters else None
