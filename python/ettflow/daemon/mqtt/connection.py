"""One connection to the broker. This file alone reaches into aiomqtt and paho, which is why both are pinned.

aiomqtt acknowledges a message on arrival and queues it without bound, and paho reads each packet whole, with
three system calls. So PUBLISH packets are taken off the socket here, and paho is handed all the others.
"""

import asyncio
import socket
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from ettflow.daemon.mqtt.packets import PUBACK, Message, Packets
from ettflow.daemon.settings.sections import Mqtt
from ettflow.daemon.settings.values import SECOND
from ettflow.errors import OptionError

_READ_SIZE = 2**16
_ACKNOWLEDGE = bytes([PUBACK, 2])
_LARGEST_PACKET = 2**28
# The most that a PUBLISH packet of ours holds beside its topic and payload.
_PUBLISH_OVERHEAD = 10
_NEVER_EXPIRES = 2**32 - 1
_MAX_IN_FLIGHT = 2**14
_UNSUPPORTED_PROTOCOL = 132


class Listener(Protocol):
    def on_session(self, resumed: bool) -> None: ...

    def on_messages(self, connection: "Connection", messages: list[Message]) -> None: ...


class Broker:
    """Makes connections. With no protocol set, it speaks MQTT 5 until the broker says that it cannot."""

    def __init__(self, options: Mqtt, instance: str) -> None:
        self.options = options
        self.client_id = options.client_id or f"ettflow-{instance}"
        # For the log. The rest of a URL may hold a secret.
        self.place = "the broker at {}, port {}".format(*options.address)
        self.version_5 = options.protocol != "3.1.1"
        self.tls = _tls_context(options) if options.tls else None

    @asynccontextmanager
    async def connect(
        self, listener: Listener | None = None, suffix: str = ""
    ) -> AsyncIterator["Connection"]:
        """With a listener, the session persists. Failures are `aiomqtt.MqttError`."""
        connection = Connection(self, self.client_id + suffix, listener)
        try:
            async with connection:
                yield connection
        except MqttConnectError as error:
            if error.rc == _UNSUPPORTED_PROTOCOL and self.options.protocol is None:
                self.version_5 = False
            raise
        finally:
            connection.close()


def _tls_context(options: Mqtt) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise OptionError(f"mqtt: ca_file, cert_file or key_file cannot be used: {error}") from None
    return context


class Connection(aiomqtt.Client):
    def __init__(self, broker: Broker, client_id: str, listener: Listener | None) -> None:
        session: dict[str, Any] = {"clean_session": listener is None}
        if broker.version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _NEVER_EXPIRES if listener else 0
            properties.ReceiveMaximum = _MAX_IN_FLIGHT
            session = {
                "protocol": aiomqtt.ProtocolVersion.V5,
                "clean_start": listener is None,
                "properties": properties,
            }
        super().__init__(
            *broker.options.address,
            identifier=client_id,
            username=broker.options.username,
            password=broker.options.password,
            keepalive=broker.options.keepalive // SECOND,
            tls_context=broker.tls,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **session,
        )
        self.pending_calls_threshold = sys.maxsize
        # Why the broker last turned down a message that we published.
        self.refusal: str | None = None
        self._max_packet = _LARGEST_PACKET
        self._listener = listener
        self._packets = Packets(broker.options.max_payload, broker.version_5)
        self._receive = self._client._sock_recv
        self._client._sock_recv = self._hand_over  # type: ignore[method-assign]
        self._for_paho: bytes | None = None
        self._socket: Any = None
        self._paused = self._closed = False
        self._loop_thread = threading.current_thread()

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except ValueError as error:  # paho's verdict on a host name or a client id
            raise aiomqtt.MqttError(str(error)) from None

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        """Does nothing once the connection is lost: on the next one, these ids may be other messages'."""
        if self._socket:
            self._client._packet_queue(PUBACK, _ACKNOWLEDGE + _ACKNOWLEDGE.join(packet_ids), 0, 1)
            self._guarded(self._client.loop_write)

    def fits(self, topic: str, payload: str) -> bool:
        """Whether the broker takes a message of this size. For a larger one it would end the connection."""
        return len(topic.encode()) + len(payload.encode()) + _PUBLISH_OVERHEAD <= self._max_packet

    def pause(self) -> None:
        if self._socket and not self._paused:
            self._paused = True
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and self._paused:
            self._paused = False
            self._loop.add_reader(self._socket, self._guarded, self._read)

    async def until_lost(self) -> None:
        await asyncio.shield(self._disconnected)

    def close(self) -> None:
        self._closed = True
        if self._socket:
            self._client._sock_close()
        for outcome in (self._connected, self._disconnected):
            if outcome.done() and not outcome.cancelled():
                outcome.exception()  # or asyncio would complain that nobody looked

    def _read(self) -> None:
        try:
            received = self._receive(_READ_SIZE)  # more than a TLS record, so none is left half read
        except BlockingIOError:
            return
        if not received:
            raise ConnectionError("the broker closed the connection")
        messages = []
        for packet in self._packets.feed(received):
            if isinstance(packet, bytes):
                self._for_paho = packet
                self._client.loop_read()
            else:
                messages.append(packet)
        if messages and self._listener:
            self._listener.on_messages(self, messages)

    def _hand_over(self, bufsize: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        part, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return part

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:  # whatever a broken peer causes, the cure is a new connection
            self._lose(str(error))

    def _lose(self, why: str) -> None:
        outcome = self._disconnected if self._connected.done() else self._connected
        if not outcome.done():
            outcome.set_exception(aiomqtt.MqttError(why))
        self._client._sock_close()

    def _on_loop(self, action: Callable[[], None]) -> None:
        """paho calls back from the thread that connects, and afterwards from the loop's."""
        if threading.current_thread() is self._loop_thread:
            action()
        else:
            with suppress(RuntimeError):  # the daemon has stopped meanwhile
                self._loop.call_soon_threadsafe(action)

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        def attach() -> None:
            if self._closed:
                client._sock_close()
                return
            self._socket = sock
            self._loop.add_reader(sock, self._guarded, self._read)
            self._misc_task = self._loop.create_task(self._misc_loop())

        self._on_loop(attach)

    def _on_socket_close(self, client: Any, userdata: Any, sock: Any) -> None:
        self._socket = None
        super()._on_socket_close(client, userdata, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def watch() -> None:
            if self._socket:
                self._loop.add_writer(sock, self._guarded, client.loop_write)

        self._on_loop(watch)

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        self._max_packet = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        if self._listener and not reason_code.is_failure:
            self._listener.on_session(flags.session_present)
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any) -> None:
        if reason_code.is_failure:
            self.refusal = str(reason_code)
        super()._on_publish(client, userdata, mid, reason_code, properties)
