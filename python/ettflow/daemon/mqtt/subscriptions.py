"""The session's filters, and the copies that a broker may send of a message that matches several."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from ettflow.daemon.mqtt.receipts import digest_of

# A broker is taken to send copies once so many messages running came with them.
_COPIED_RUNNING = 3


@dataclass(frozen=True)
class Subscriptions:
    """Each filter has an id, which an MQTT 5 broker sends with the messages that it matched."""

    wanted: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    """Those that the session may still have."""
    first_new: int = 1
    """The ids of the last change begin here."""
    next_id: int = 1

    @classmethod
    def read(cls, stored: Any) -> Self:
        """Format version 1 has a list of filters, with no ids. Giving them some is a later change."""
        if isinstance(stored, list):
            return cls(dict.fromkeys(stored, 0), next_id=2)
        return cls(**stored or {})

    def changed_to(self, filters: Iterable[str]) -> Self:
        """A filter that is dropped gets a new id first, to mark the messages that come during the change."""
        kept = {filter: id for filter in filters if (id := self.wanted.get(filter))}
        added = [filter for filter in filters if filter not in kept]
        dropped = [filter for filter in self.wanted | self.dropped if filter not in (*kept, *added)]
        if not added and dropped == [*self.dropped]:
            return self
        ids = {filter: id for id, filter in enumerate(dropped + added, self.next_id)}
        wanted = kept | {filter: ids[filter] for filter in added}
        return type(self)(
            wanted, {each: ids[each] for each in dropped}, self.next_id, self.next_id + len(ids)
        )

    def held_together(self, ids: Iterable[int]) -> bool:
        """Whether the session had all of these at one time."""
        return max(ids) < self.first_new or all(
            id >= self.first_new or id in self.wanted.values() for id in ids
        )


@dataclass
class Copies:
    """A message's copies come one after another. This is what is known of the last."""

    digest: int = 0
    ids: list[int] = field(default_factory=list)
    count: int = 0
    matches: int = 1
    copied: int = 0
    """With no ids: how many messages running came once for each filter, or -1 after one that did not."""

    def judge(
        self, topic: bytes, payload: bytes, ids: list[int], matches: int, session: Subscriptions
    ) -> bool | None:
        """Whether a message, which `matches` so many filters, is a copy of the last. None if it may be."""
        digest = digest_of(topic, payload)
        if digest != self.digest:
            if self.matches > 1 and not self.ids and self.copied >= 0:
                self.copied = -1 if self.count % self.matches else self.copied + (self.count == self.matches)
            self.digest, self.ids, self.count, self.matches = digest, ids, 1, matches
            return False
        self.count += 1
        if ids and self.ids:
            is_copy = {*ids}.isdisjoint(self.ids) and session.held_together(self.ids + ids)
            self.ids = self.ids + ids if is_copy else ids
            return is_copy
        self.ids = ids
        if self.copied < 0 or not (self.count - 1) % matches:
            return False
        return self.copied >= _COPIED_RUNNING or None
