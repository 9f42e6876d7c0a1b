"""Recognises a message that the broker sends again because our acknowledgement never reached it."""

import struct
import zlib

_RECEIPT = struct.Struct("<2sI")
# No packet has the id 0, so this receipt can mark the start of a session.
NEW_SESSION = _RECEIPT.pack(b"\0\0", 0)
# Half of all packet ids. An older receipt may be for an earlier use of the same id.
WINDOW = 2**15


def receipt(packet_id: bytes, topic: bytes, payload: bytes) -> bytes:
    return _RECEIPT.pack(packet_id, zlib.crc32(payload, zlib.crc32(topic)))


class Receipts:
    """The packet id, with a digest of topic and payload, of each of the session's latest messages."""

    def __init__(self, journaled: bytes) -> None:
        self._count = 0
        # Both are indexed by packet id.
        self._digests = memoryview(bytearray(4 * 2**16)).cast("I")
        self._expiries = memoryview(bytearray(8 * 2**16)).cast("Q")
        for start in range(0, len(journaled) - _RECEIPT.size + 1, _RECEIPT.size):
            self.add(journaled[start : start + _RECEIPT.size])

    def add(self, receipt: bytes) -> None:
        self._count += WINDOW if receipt == NEW_SESSION else 1
        packet_id, digest = struct.unpack("<HI", receipt)
        self._digests[packet_id], self._expiries[packet_id] = digest, self._count + WINDOW

    def __contains__(self, receipt: bytes) -> bool:
        packet_id, digest = struct.unpack("<HI", receipt)
        return bool(self._digests[packet_id] == digest and self._count < self._expiries[packet_id])
