"""Cuts a broker's bytes into packets, holding no more of one than a stated size."""

from collections.abc import Iterator
from contextlib import suppress

PUBLISH = 0x30
PUBACK = 0x40
PINGRESP = 0xD0
DISCONNECT = 0xE0
_SUBSCRIPTION_ID, _USER_PROPERTY = 11, 38
# Of the properties that a PUBLISH packet may have, those of a fixed size. The others begin with their length.
_PROPERTY_SIZES = {1: 1, 2: 4, 35: 2}
_DUP, _QOS, _RETAIN = 8, 6, 1
# Room for a PUBLISH packet's topic and properties, beside its payload.
_HEADER_ROOM = 2**17
_KEPT_OF_OVERSIZED = 1024

# Topic, payload, packet id (empty at QoS 0), DUP flag, retain flag, whether the payload was cut short, and
# properties. A named tuple would take several times as long to make.
Message = tuple[bytes, bytes, bytes, int, int, bool, bytes]


class Packets:
    """Gives PUBLISH packets as messages, and any other as its bytes."""

    def __init__(self, max_payload: int, has_properties: bool) -> None:
        self._max_payload, self._has_properties = max_payload, has_properties
        self._pending = bytearray()
        self._needed = 0
        self._to_skip = 0

    def feed(self, received: bytes) -> Iterator[Message | bytes]:
        skipped = min(self._to_skip, len(received))
        self._to_skip -= skipped
        self._pending += received[skipped:]
        if len(self._pending) < self._needed:
            return
        data, start, self._needed = bytes(self._pending), 0, 0
        size, most = len(data), self._max_payload + _HEADER_ROOM
        while start + 2 <= size:
            length, body = data[start + 1], start + 2
            if length > 127:
                try:
                    length, body = _variable_integer(data, start + 1)
                except IndexError:
                    break
            end = body + (length if length < most else most)
            if end > size:
                self._needed = end - start
                break
            if data[start] & 0xF0 == PUBLISH:
                yield self._message(data, data[start], body, end, length > most)
            elif length > most:
                raise ValueError(f"the broker sent a packet of {length} bytes that is no message")
            else:
                yield data[start:end]
            start = body + length
        self._to_skip += max(start - size, 0)
        del self._pending[:start]

    def _message(self, data: bytes, flags: int, body: int, end: int, cut: bool) -> Message:
        topic_end = body + 2 + (data[body] << 8 | data[body + 1])
        payload = properties = id_end = topic_end + 2 if flags & _QOS else topic_end
        if self._has_properties:
            length, properties = _variable_integer(data, id_end)
            payload = properties + length
        if cut := cut or end - payload > self._max_payload:
            end = min(end, payload + _KEPT_OF_OVERSIZED)
        return (
            data[body + 2 : topic_end],
            data[payload:end],
            data[topic_end:id_end],
            flags & _DUP,
            flags & _RETAIN,
            cut,
            data[properties:payload],
        )


def after_header(packet: bytes) -> bytes:
    return packet[_variable_integer(packet, 1)[1] :]


def subscription_ids(properties: bytes) -> list[int]:
    """Those of the filters that a message matched."""
    ids, at = [], 0
    with suppress(IndexError):  # they were cut short with the payload
        while at < len(properties):
            kind, at = properties[at], at + 1
            if kind == _SUBSCRIPTION_ID:
                id, at = _variable_integer(properties, at)
                ids.append(id)
            else:
                for _ in range(2 if kind == _USER_PROPERTY else 1):
                    at += _PROPERTY_SIZES.get(kind) or 2 + int.from_bytes(properties[at : at + 2])
    return ids


def _variable_integer(data: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(4):
        value |= (data[start + place] & 127) << 7 * place
        if data[start + place] < 128:
            return value, start + place + 1
    raise ValueError("the broker sent a malformed length")
