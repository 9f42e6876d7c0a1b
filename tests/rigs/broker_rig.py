"""Brokers other than Mosquitto: RabbitMQ, and one that does just as a test says."""

import os
import queue
import shutil
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from daemon_rig import PATIENCE, Broker, Process, encoded, free_port, wait_for
from project import ROOT

RABBITMQ = shutil.which(
    "rabbitmq-server", path=f"{ROOT / 'target/rabbitmq/bin'}:{os.environ.get('PATH', '')}"
)
ON_LOOPBACK = "-kernel inet_dist_use_interface {127,0,0,1}"
PUBLISH, PUBACK, SUBSCRIBE, PINGREQ = 3, 4, 8, 12


class RabbitMq(Broker):
    def __init__(self, folder):
        super().__init__(folder)
        self._names = Process()
        path, ports = f"{Path(RABBITMQ).parent}:{os.environ['PATH']}", (free_port(), free_port())
        self._env = os.environ | {
            "PATH": path,
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(ports[0]),
            "RABBITMQ_DIST_PORT": str(ports[1]),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-start_epmd false {ON_LOOPBACK}",
            "RUNNING_UNDER_SYSTEMD": "true",  # so that its script becomes the server
        }
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
        )
        epmd = [shutil.which("epmd", path=path), "-address", "127.0.0.1"]
        self._names.launch(epmd, folder / "epmd.log", env=self._env)

    def start(self):
        (log := self.folder / "log").write_text("")
        self.launch([RABBITMQ], log, env=self._env)
        wait_for(lambda: "Server startup complete" in log.read_text() or self.process.poll(), 120)
        assert self.process.poll() is None, log.read_text()
        return self

    def close(self):
        super().close()
        self._names.kill()


class Packet(NamedTuple):
    kind: int
    flags: int
    body: bytes

    @property
    def topic(self):
        return self.body[2 : 2 + int.from_bytes(self.body[:2])].decode()

    @property
    def id(self):
        return self.body[2 + len(self.topic) :][:2] if self.kind == PUBLISH else self.body[:2]


def framed(first, body):
    length, rest = b"", len(body)
    while rest > 127:
        length, rest = length + bytes([rest % 128 | 128]), rest // 128
    return bytes([first]) + length + bytes([rest]) + body


class Session:
    """One connection. Pings are answered, and subscriptions granted, unless a test turns that off."""

    def __init__(self, connection):
        self.acknowledged, self.filters, self.pings = [], [], 0
        self.answers_pings = self.grants = True
        self._socket, self._file = connection, connection.makefile("rb")
        self._packets, self._sending = queue.Queue(), threading.Lock()
        self.level = self._read().body[6]
        self._properties = b"\0" * (self.level == 5)
        self._reader = threading.Thread(target=self._listen, daemon=True)

    def accept(self, resumed=True, properties=b"", then=b""):
        listed = bytes([len(properties)]) + properties if self.level == 5 else b""
        self.write(framed(0x20, bytes([resumed, 0]) + listed) + then)
        self._reader.start()
        return self

    def _read(self):
        first, length, shift = self._file.read(1)[0], 0, 0
        while (byte := self._file.read(1)[0]) > 127:
            length, shift = length | (byte & 127) << shift, shift + 7
        return Packet(first >> 4, first & 15, self._file.read(length | byte << shift))

    def _listen(self):
        with suppress(IndexError, OSError, ValueError):
            while packet := self._read():
                if packet.kind == PINGREQ:
                    self.pings += 1
                    self.write(b"\xd0\0" * self.answers_pings)
                elif packet.kind == PUBACK:
                    self.acknowledged.append(int.from_bytes(packet.id))
                elif packet.kind == SUBSCRIBE and self.grants:
                    self.grant(packet)
                else:
                    self._packets.put(packet)

    def grant(self, packet):
        rest, filters = packet.body[2 + (1 + packet.body[2] if self.level == 5 else 0) :], []
        while rest:
            filters.append(Packet(0, 0, rest).topic)
            rest = rest[len(filters[-1]) + 3 :]
        self.write(framed(0x90, packet.id + self._properties + b"\1" * len(filters)))
        self.filters.append(filters)

    def next(self, kind):
        while (packet := self._packets.get(timeout=PATIENCE)).kind != kind:
            pass
        return packet

    def has_more(self):
        return not self._packets.empty()

    def packed(self, payloads, first_id=1, *, dup=False, topic="plant/m1/state", qos=1):
        head = len(topic).to_bytes(2) + topic.encode()
        return b"".join(
            framed(
                0x30 | dup << 3 | qos << 1,
                head + (id.to_bytes(2) if qos else b"") + self._properties + encoded(each),
            )
            for id, each in enumerate(payloads, first_id)
        )

    def deliver(self, payloads, first_id=1, **how):
        """Returns once they are acknowledged."""
        count = len(self.acknowledged) + len(payloads)
        self.write(self.packed(payloads, first_id, **how))
        wait_for(lambda: len(self.acknowledged) == count)
        return self

    def write(self, data):
        with self._sending:
            self._socket.sendall(data)

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._reader.is_alive():
            self._reader.join()
        self._file.close()
        self._socket.close()


class ScriptedBroker:
    def __init__(self):
        self._server, self._sessions = socket.create_server(("127.0.0.1", 0)), []
        self._server.settimeout(PATIENCE)
        self.section = f'[mqtt]\nurl = "mqtt://127.0.0.1:{self._server.getsockname()[1]}"\n'

    def next(self, closing=True):
        """The next connection, with its CONNECT read. It ends the one before."""
        if closing and self._sessions:
            self._sessions[-1].close()
        connection = self._server.accept()[0]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sessions.append(Session(connection))
        return self._sessions[-1]

    def close(self):
        for session in self._sessions:
            session.close()
        self._server.close()
