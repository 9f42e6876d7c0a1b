"""One connection to the broker. This file alone reaches into aiomqtt and paho, which is why both are pinned.

aiomqtt acknowledges a message on arrival and queues it without bound, and paho reads each packet whole, with
three system calls. So PUBLISH packets are taken off the socket here, and paho is handed all the others.
"""

import asyncio
import math
import socket
import ssl
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from ettflow.daemon.mqtt.packets import DISCONNECT, PINGRESP, PUBACK, Message, Packets, after_header
from ettflow.daemon.settings.sections import Mqtt
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.system.logs import log
from ettflow.errors import OptionError

T = TypeVar("T")

_READ_SIZE = 2**16
_ACKNOWLEDGE = bytes([PUBACK, 2])
_NEVER_EXPIRES = 2**32 - 1
_MAX_IN_FLIGHT = 2**14
_UNSUPPORTED_PROTOCOL, _TAKEN_OVER = 132, 142
# In seconds. A silent broker is pinged soon, and then ever less often, and has so long to answer.
_SOONEST_PING, _LATEST_PING, _ANSWER_TIME = 0.5, 2.0, 1.0
_TICK = 0.25
# A subscription's code is below this if it was granted.
FIRST_FAILURE_CODE = 128


class TakenOverError(aiomqtt.MqttError):
    """Another client has connected with our id."""


class Listener(Protocol):
    def on_session(self, connection: "Connection", resumed: bool) -> None: ...

    def on_messages(self, connection: "Connection", messages: list[Message], is_more_ready: bool) -> None: ...


class Terms(NamedTuple):
    """What an MQTT 5 broker says that it allows, under the names of its properties."""

    MaximumPacketSize: int = 2**28
    MaximumQoS: int = 2
    ReceiveMaximum: int = 2**16 - 1
    RetainAvailable: int = 1
    ServerKeepAlive: int = 0
    SessionExpiryInterval: int = _NEVER_EXPIRES
    SubscriptionIdentifierAvailable: int = 1


class Broker:
    """Makes connections. With no protocol set, it speaks MQTT 5 unless the broker cannot."""

    def __init__(self, options: Mqtt, instance: str) -> None:
        self.options = options
        self.client_id = options.client_id or f"ettflow-{instance}"
        # For the log. The rest of a URL may hold a secret.
        self.place = "the broker at {}, port {}".format(*options.address)
        self.version_5 = options.protocol != "3.1.1"
        self.tls = _tls_context(options) if options.tls else None
        self._has_connected = False
        self._said: set[str] = set()

    @asynccontextmanager
    async def connect(
        self,
        listener: Listener | None = None,
        suffix: str = "",
        will: aiomqtt.Will | None = None,
        *,
        persists: bool = False,
    ) -> AsyncIterator["Connection"]:
        """Unless it `persists`, the session ends with the connection. Failures are `aiomqtt.MqttError`."""
        connection = Connection(self, self.client_id + suffix, listener, will, persists)
        try:
            async with connection:
                self._has_connected = True
                if connection.persists and (kept := connection.terms.SessionExpiryInterval) < _NEVER_EXPIRES:
                    self.say_once(f"keeps messages for only {kept} s while the daemon is away")
                yield connection
        except aiomqtt.MqttError as error:
            # Some, such as RabbitMQ 3.10, just hang up. But so does any that is starting.
            has_hung_up = connection.was_opened and not (
                self._has_connected or isinstance(error, MqttConnectError)
            )
            is_unsupported = isinstance(error, MqttConnectError) and error.rc == _UNSUPPORTED_PROTOCOL
            if self.options.protocol is None and (is_unsupported or has_hung_up):
                self.version_5 = not connection.version_5
            raise
        finally:
            connection.close()

    def say_once(self, what: str) -> None:
        if what not in self._said:
            self._said.add(what)
            log.warning("%s %s", self.place, what)


def _tls_context(options: Mqtt) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise OptionError(f"mqtt: ca_file, cert_file or key_file cannot be used: {error}") from None
    return context


class Connection(aiomqtt.Client):
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        listener: Listener | None,
        will: aiomqtt.Will | None,
        persists: bool,
    ) -> None:
        self.persists = persists
        session: dict[str, Any] = {"clean_session": not self.persists}
        if broker.version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _NEVER_EXPIRES if self.persists else 0
            properties.ReceiveMaximum = _MAX_IN_FLIGHT
            session = {
                "protocol": aiomqtt.ProtocolVersion.V5,
                "clean_start": not self.persists,
                "properties": properties,
            }
        super().__init__(
            *broker.options.address,
            identifier=client_id,
            username=broker.options.username,
            password=broker.options.password,
            keepalive=broker.options.keepalive // SECOND,
            tls_context=broker.tls,
            will=will,
            **session,
        )
        self.pending_calls_threshold = sys.maxsize
        self.version_5, self.terms = broker.version_5, Terms()
        self.was_opened = self.is_paused = self._closed = False
        self.round_trip = 0.0
        """Or a few: the seconds that it took to connect."""
        self._began = time.monotonic()
        # In seconds. They are counted in ticks, so that a stall of ours is not the broker's silence.
        self._silence, self._unanswered = 0.0, -math.inf
        self._heard_at = self._began
        self.proofs, self.answers_pings = 0, False
        """How many times it has read something, and whether that was ever the answer to a ping."""
        self._publishing: dict[int, asyncio.Future[str | None]] = {}
        self._listener = listener
        self._packets = Packets(broker.options.max_payload, broker.version_5)
        self._receive = self._client._sock_recv
        self._client._sock_recv = self._hand_over  # type: ignore[method-assign]
        self._for_paho: bytes | None = None
        self._socket: Any = None
        self._loop_thread = threading.current_thread()

    async def __aenter__(self) -> Self:
        try:
            # Not aiomqtt's `__aenter__`, which forgets a loss that comes in the same breath as the CONNACK.
            await self._loop.run_in_executor(None, self._client_connect)
            if isinstance(sock := self._client.socket(), socket.socket):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._wait_for(asyncio.shield(self._connected), timeout=None)
        except (OSError, ValueError) as error:  # the latter is paho's verdict on a host name or a client id
            raise aiomqtt.MqttError(str(error)) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        """It does not wait, as the broker may be gone."""
        if self._socket:
            self._client.disconnect()
            self.guarded(self._client.loop_write)

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        """Does nothing once the connection is lost: on the next one, these ids may be other messages'."""
        if self._socket:
            self._client._packet_queue(PUBACK, _ACKNOWLEDGE + _ACKNOWLEDGE.join(packet_ids), 0, 1)
            self.guarded(self._client.loop_write)

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def is_lost(self) -> bool:
        return self._disconnected.done()

    @property
    def is_in_doubt(self) -> bool:
        """Whether a sign of life is overdue."""
        return self.answers_pings and self._unanswered > _ANSWER_TIME + self.round_trip

    async def listen_to(self, filter: str, id: int, *, with_retained: bool = True) -> int:
        """Gives the broker's code. It may come after all of a backlog, so it has no time limit."""
        how: dict[str, Any] = {"qos": 1}
        if self.version_5:
            how = {"options": SubscribeOptions(qos=1, retainHandling=0 if with_retained else 2)}
        if self._takes_ids:
            how["properties"] = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
            how["properties"].SubscriptionIdentifier = id
        code = (await self.subscribe(filter, timeout=math.inf, **how))[0]
        return code.value if isinstance(code, ReasonCode) else code

    async def renumber(self, filter: str, id: int) -> None:
        if self._takes_ids:
            await self.listen_to(filter, id, with_retained=False)

    async def stop_listening_to(self, filter: str) -> None:
        await self.unsubscribe(filter, timeout=math.inf)

    @property
    def _takes_ids(self) -> bool:
        return self.version_5 and bool(self.terms.SubscriptionIdentifierAvailable)

    def offer(self, topic: str, payload: str | bytes, qos: int, retain: bool) -> asyncio.Future[str | None]:
        """Publishes. The future gives the broker's reason if it says no, and never ends if it hangs up."""
        answer = self._loop.create_future()
        self._publishing[self._client.publish(topic, payload, qos, retain).mid] = answer
        return answer

    def pause(self) -> None:
        if self._socket and not self.is_paused:
            self.is_paused = True
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and self.is_paused:
            self.is_paused = False
            self._loop.add_reader(self._socket, self.guarded, self._read)

    async def unless_lost(self, work: Coroutine[Any, Any, T]) -> T:
        working = asyncio.create_task(work)
        try:
            await asyncio.wait((working, self._disconnected), return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            raise self._disconnected.exception() or aiomqtt.MqttError("the broker closed the connection")
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)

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
        self._silence, self._unanswered, self.proofs = 0.0, -math.inf, self.proofs + 1
        messages = []
        try:
            for packet in self._packets.feed(received):
                if isinstance(packet, bytes):
                    self._take(packet)
                else:
                    messages.append(packet)
        finally:
            if messages and self._listener:
                self._heard_at = time.monotonic()
                self._listener.on_messages(self, messages, len(received) == _READ_SIZE)

    def _take(self, packet: bytes) -> None:
        """paho overlooks the reason of a short DISCONNECT, and fails on some that brokers put in a PUBACK."""
        body = after_header(packet)
        self.answers_pings |= packet[0] == PINGRESP
        if packet[0] == DISCONNECT:
            kind = TakenOverError if body[:1] == bytes([_TAKEN_OVER]) else aiomqtt.MqttError
            raise kind(f"the broker closed the connection{f': {_reason(body[0])}' if body else ''}")
        if packet[0] == PUBACK:
            self._answer(int.from_bytes(body[:2]), _reason(body[2]) if body[2:3] >= b"\x80" else None)
            packet = _ACKNOWLEDGE + body[:2]
        self._for_paho = packet
        self._client.loop_read()

    def _answer(self, mid: int, refusal: str | None) -> None:
        if (answer := self._publishing.pop(mid, None)) and not answer.done():
            answer.set_result(refusal)

    async def _misc_loop(self) -> None:
        """paho would wait for the answer to its ping behind a backlog, and while we are not reading."""
        since_ping = math.inf if self._listener else 0.0
        while self._socket:
            await asyncio.sleep(_TICK)
            keepalive = min(self.terms.ServerKeepAlive or math.inf, self._keepalive)
            if self.is_paused or not self._connected.done():
                self._silence, self._unanswered = 0.0, -math.inf
            self._silence, self._unanswered = self._silence + _TICK, self._unanswered + _TICK
            since_ping += _TICK
            patience = min(max((time.monotonic() - self._heard_at) / 4, _SOONEST_PING), _LATEST_PING)
            is_curious = self._listener and self._unanswered < 0 and self._silence >= patience
            if self._silence > 1.5 * keepalive:
                self._lose(aiomqtt.MqttError(f"the broker has not answered for {self._silence:.0f} s"))
            elif self._connected.done() and (is_curious or since_ping >= keepalive / 2):
                since_ping, self._unanswered = 0.0, max(self._unanswered, 0)
                self.guarded(self._client._send_pingreq)

    def _hand_over(self, bufsize: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        part, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return part

    def guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:  # whatever a broken peer causes, the cure is a new connection
            self._lose(error if isinstance(error, aiomqtt.MqttError) else aiomqtt.MqttError(str(error)))

    def _lose(self, why: aiomqtt.MqttError) -> None:
        outcome = self._disconnected if self._connected.done() else self._connected
        if not outcome.done():
            outcome.set_exception(why)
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
            self._socket, self.was_opened = sock, True
            self._loop.add_reader(sock, self.guarded, self._read)
            self._misc_task = self._loop.create_task(self._misc_loop())

        self._on_loop(attach)

    def _on_socket_close(self, client: Any, userdata: Any, sock: Any) -> None:
        self._socket = None
        super()._on_socket_close(client, userdata, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def watch() -> None:
            if self._socket:
                self._loop.add_writer(sock, self.guarded, client.loop_write)

        self._on_loop(watch)

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        self.terms = Terms._make(getattr(properties, *term) for term in Terms._field_defaults.items())
        self.round_trip = self.age
        if self._listener and not reason_code.is_failure:
            self._listener.on_session(self, flags.session_present)
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any) -> None:
        self._answer(mid, None)  # at QoS 0, once it is written


def _reason(code: int) -> str:
    for kind in (PacketTypes.PUBACK, PacketTypes.DISCONNECT):
        with suppress(KeyError, ValueError):
            return str(ReasonCode(kind, identifier=code))
    return f"code {code}"
