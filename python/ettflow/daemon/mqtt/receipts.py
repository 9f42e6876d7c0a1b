"""Recognises the messages that a broker sends again, at the start of a connection.

What it sends again is, in order, a tail of what we stored, flagged as duplicates. What never reached us
follows with the same flag. Packet ids help only with a broker that keeps them: others number each connection
from 1. A broker that has lost power goes back to its last save, and sends that unflagged with its old ids.

A message is dropped only where a new one could hardly look the same. The rest are kept, as ambiguous.
"""

import struct
import zlib
from bisect import bisect_left
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

_RECEIPT = struct.Struct("<2sI")
_SIZE, _DIGEST = _RECEIPT.size, 4
# No packet has the id 0, so this receipt can mark the start of a session.
NEW_SESSION = _RECEIPT.pack(b"\0\0", 0)
_FIRST_ID, _LAST_ID = b"\0\1", b"\xff\xff"

# So many messages that match by chance are rare, likely enough to count, and all but impossible.
_FEW, _SEVERAL, _MANY = 4, 8, 16
# Any match counts in a history of so many, if hardly any message of a sample repeats, as with times.
_VARIED_HISTORY, _SAMPLE = 32, 1000


def digest_of(topic: bytes, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(topic))


def receipt(packet_id: bytes, topic: bytes, payload: bytes) -> bytes:
    return _RECEIPT.pack(packet_id, digest_of(topic, payload))


class Verdict(NamedTuple):
    dropped: int = 0
    ambiguous: int = 0


class _Sequence:
    """Items of one width, as bytes."""

    def __init__(self, data: bytes, width: int) -> None:
        self.data, self.width = data, width

    def __len__(self) -> int:
        return len(self.data) // self.width

    def head(self, count: int) -> bytes:
        return self.data[: count * self.width]

    def tail(self, count: int) -> bytes:
        return self.data[len(self.data) - count * self.width :]

    def find(self, items: bytes, start: int = 0) -> int | None:
        at = self.data.find(items, start * self.width)
        while at > 0 and at % self.width:
            at = self.data.find(items, at + 1)
        return None if at < 0 else at // self.width

    def has_once(self, items: bytes) -> bool:
        return (at := self.find(items)) is not None and self.find(items, at + 1) is None


def _digests(receipts: bytes) -> _Sequence:
    digests = bytearray(len(receipts) // _SIZE * _DIGEST)
    for byte in range(_DIGEST):
        digests[byte::_DIGEST] = receipts[2 + byte :: _SIZE]
    return _Sequence(bytes(digests), _DIGEST)


class Opening:
    """The first messages of a connection, beside the receipts of all that the session has stored."""

    def __init__(self, history: bytes, queued: Collection[str] = ()) -> None:
        """`queued` has, in hexadecimal, the receipts at which backlogs began."""
        self._queued = set(map(bytes.fromhex, queued))
        self._stored = _Sequence(history, _SIZE)
        while (start := self._stored.find(NEW_SESSION)) is not None:
            self._stored.data = self._stored.data[(start + 1) * _SIZE :]
        self._contents = _digests(self._stored.data)
        self._came = _Sequence(b"", _SIZE)
        self._flagged = 0
        self._next = len(self._stored)

    def add(self, receipts: list[bytes], flags: list[int]) -> None:
        if self._flagged == len(self._came):
            self._flagged += next((at for at, flag in enumerate(flags) if not flag), len(flags))
        self._came.data += b"".join(receipts)

    @property
    def may_go_on(self) -> bool:
        """Whether all that has come was stored before, with more after it."""
        came, stored = self._came, self._stored
        if self._flagged == len(came) and not self._continues_our_ids():
            came, stored = _digests(came.data), self._contents
        return (at := stored.find(came.data)) is not None and at + len(came) < len(stored)

    def verdict(self) -> Verdict:
        """How many of the first are to be dropped, and how many after those may have come before."""
        tails = self._tails()
        if kept := next((count for count in tails if self._has_kept_ids(count)), 0):
            tails = [kept]
        gone_back, is_sure = self._gone_back()
        dropped = max(kept or self._likeliest(tails), gone_back * is_sure)
        return Verdict(dropped, max(dropped, gone_back, *tails) - dropped)

    def follows(self, receipt: bytes) -> bool:
        """After a verdict that ended short of the last stored, whether this is the next that was."""
        is_next = self._contents.data.startswith(receipt[2:], self._next * _DIGEST)
        self._next = self._next + 1 if is_next else len(self._stored)
        return is_next

    @property
    def is_over(self) -> bool:
        return self._next >= len(self._stored)

    def _continues_our_ids(self) -> bool:
        last, first = (int.from_bytes(receipts[:2]) for receipts in (self._stored.tail(1), self._came.data))
        return first == last + 1

    def _tails(self) -> list[int]:
        """Each number of flagged messages that are the last that were stored, largest first."""
        if self._continues_our_ids():
            return []
        came, most = memoryview(_digests(self._came.data).data), min(self._flagged, len(self._stored))
        return [
            count for count in range(most, 0, -1) if self._contents.data.endswith(came[: count * _DIGEST])
        ]

    def _has_kept_ids(self, count: int) -> bool:
        """Ids from 1 show nothing, if this broker has begun from 1 before."""
        before = self._stored.tail(count + 1)[:2] if count < len(self._stored) else _LAST_ID
        is_telling = self._came.data[:2] != _FIRST_ID or before == _LAST_ID
        return is_telling and self._stored.tail(count) == self._came.head(count)

    def _likeliest(self, tails: list[int]) -> int:
        """If a shorter tail is the true one, the feed has repeated the difference."""
        for count, shorter in pairwise([*tails, 0]):
            if not (shorter and count - shorter < _SEVERAL) and not self._may_repeat(count - shorter):
                return count
        return 0

    def _may_repeat(self, count: int) -> bool:
        """It may if it has before. So may one message that is not rare."""
        last = self._contents.tail(count)
        is_common = count == 1 and self._contents.data.count(last) > 1 + len(self._contents) / _SAMPLE
        return is_common or self._contents.find(2 * last) is not None

    def _gone_back(self) -> tuple[int, bool]:
        """How many look like a run from anywhere in the history, and whether that is beyond chance."""
        came, stored, contents = self._came, self._stored, _digests(self._came.data)
        count = bisect_left(range(1, len(came) + 1), True, key=lambda n: stored.find(came.head(n)) is None)
        was_queued = came.head(1) in self._queued
        is_renumbered = self._flagged == len(came) >= _SEVERAL and not self._continues_our_ids()
        if count < _MANY and is_renumbered and self._contents.find(contents.data) is not None:
            count, is_sure = len(came), self._is_varied()
        else:
            is_tail = stored.tail(count) == came.head(count)
            is_telling = came.data[:2] != _FIRST_ID
            is_long = count >= (_FEW if is_tail and (is_telling or was_queued) else _MANY)
            is_sure = is_long or (is_telling and self._is_varied())
            count *= is_sure or is_tail or count >= _FEW
        run = _Sequence(contents.head(count), _DIGEST)
        is_cycle = run.find(run.head(max(count // 4, 1)), 1) is not None
        if not count or is_cycle or not self._contents.has_once(run.data):
            # New messages would look the same, but hardly ever be just as many as a backlog that we had.
            return count, was_queued and count >= _MANY and stored.data.endswith(came.data)
        if is_sure and count == len(came):
            self._next = (self._contents.find(run.data) or 0) + count
        return count, is_sure

    def _is_varied(self) -> bool:
        latest = memoryview(self._contents.tail(min(len(self._stored), _SAMPLE))).cast("I")
        return len(latest) >= _VARIED_HISTORY and len(set(latest)) >= 0.99 * len(latest)
