"""Real parts for the daemon's tests and benchmark: the daemon as a process, Mosquitto, and a webhook."""

import getpass
import http.client
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import paho.mqtt.client as paho
from prometheus_client.parser import text_string_to_metric_families

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
PATIENCE = int(os.environ.get("ETTFLOW_PATIENCE", 40))


def wait_for(condition, seconds=PATIENCE):
    """The first true value of a condition."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    """Below the ports that the system hands out by itself, so that it stays free across a restart."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def command(*arguments):
    line = [sys.executable, "-P", "-m", "ettflow", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)


class Process:
    process = None

    def launch(self, command, log, **options):
        with log.open("ab") as errors:
            self.process = subprocess.Popen(command, stderr=errors, **{"stdout": errors} | options)

    def stop(self, how=signal.SIGTERM):
        if self.process is None:
            return None
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)


class Broker(Process):
    def __init__(self, folder: Path):
        self.folder, self.port = folder, free_port()
        self.section = f'[mqtt]\nurl = "mqtt://127.0.0.1:{self.port}"\n'
        self._clients = []
        folder.mkdir()

    def start(self, settings="allow_anonymous true"):
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {self.folder}/\n"
            f"max_queued_messages 0\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        log = self.folder / "log"
        log.write_text("")
        self.launch([MOSQUITTO, "-c", self.folder / "mosquitto.conf"], log)
        wait_for(lambda: " running" in log.read_text())
        return self

    def start_secured(self, openssl):
        """With TLS, and the user edge, whose password is hunter2. Gives its certificate."""
        certificate, key, passwords = (self.folder / name for name in ("cert.pem", "key.pem", "passwords"))
        request = [openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        subject = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*request, *subject, "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "edge", "hunter2"], check=True)
        self.start(f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}")
        return certificate

    def client(self, subscribe=None, prepare=lambda client: None):
        """A connected client, whose `received` lists the topic and payload of each message."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.received, subscribed = [], threading.Event()
        client.on_message = lambda _, __, message: client.received.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: subscribed.set()
        client.reconnect_delay_set(0.1, 0.5)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        wait_for(client.is_connected)
        if subscribe:
            client.subscribe(subscribe, 1)
            wait_for(subscribed.is_set)
        return client

    def publish(self, *messages, client=None, **options):
        """Publishes pairs of topic and payload at QoS 1, and returns once the broker has them all."""
        own = client or self.client()
        sent = [own.publish(topic, encoded(payload), **{"qos": 1} | options) for topic, payload in messages]
        for message in sent:
            message.wait_for_publish(PATIENCE)
            assert message.is_published()
        if not client:
            self.dismiss(own)

    def dismiss(self, client):
        self._clients.remove(client)
        client.disconnect()
        client.loop_stop()
        client._reset_sockets()

    def close(self):
        for client in self._clients.copy():
            self.dismiss(client)
        self.kill()


def encoded(payload):
    return (
        payload
        if isinstance(payload, bytes)
        else (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    )


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    def json(self):
        return json.loads(self.body)


class Daemon(Process):
    def __init__(self, folder: Path):
        self.folder, self.port = folder, free_port()
        self.path, self.url = folder / "ettflow.toml", f"http://127.0.0.1:{self.port}/"
        self.headers, self.prefix = {}, []
        folder.mkdir()

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def configure(self, text):
        self.path.write_text(f'state_dir = "state"\nhttp.listen = "127.0.0.1:{self.port}"\n{text}')

    def start(self, text=None, *, until="/readyz", env=None):
        if text is not None:
            self.configure(text)
        # Warnings are errors, but paho leaves the socket of a failed handshake to the garbage collector.
        python = [sys.executable, "-W", "error", "-W", "ignore:unclosed <ssl.SSLSocket"]
        command = [*self.prefix, *python, "-P", "-m", "ettflow", "run", self.path]
        with (self.folder / "stdout").open("ab") as stdout:
            self.launch(command, self.folder / "log", stdout=stdout, env=os.environ | (env or {}))
        if until:
            wait_for(lambda: self.answers(until))
        return self

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.get(path).status == 200
        except OSError:
            return False

    def reload(self, text=None):
        """Whether the new configuration was taken."""
        if text is not None:
            self.configure(text)
        before = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in self.log[before:] or "reload failed" in self.log[before:])
        return "reloaded" in self.log[before:]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def connection(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def request(self, method, path, body=None, headers=None):
        with self.connection() as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            answer = connection.getresponse()
            return Answer(answer.status, answer.read(), answer.headers)

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def offer(self, stream, events, headers=None):
        return self.request("POST", f"/v1/streams/{stream}/events", encoded(events), headers)

    def post(self, stream, events):
        answer = self.offer(stream, events)
        assert answer.status == 202, answer

    def alerts(self, at_least=0):
        return self._listed("/v1/alerts?limit=10000", at_least)

    def alarms(self, query=""):
        return self.get(f"/v1/alarms?{query}").json()

    def order(self, path, body=None, method="POST"):
        """The JSON that it answers to a request which must succeed."""
        answer = self.request(method, path, body and encoded(body))
        assert answer.status < 300, answer
        return answer.json()

    def dead_letters(self, at_least=0):
        return self._listed("/v1/dead-letters?limit=10000", at_least)

    def _listed(self, path, at_least):
        return wait_for(lambda: len(found := self.get(path).json()) >= at_least and [found])[0]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == f"ettflow_{name}" and labels.items() <= s.labels.items()
        )


class Webhook:
    """Records the alerts that it answers with 200. `answer` gives a status, or one with headers and body."""

    def __init__(self):
        self.received, self.headers, self.paths, self.answer = [], [], [], lambda alert: 200
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(length := int(self.headers.get("Content-Length", 1)))
                if len(body) == length:
                    hook.paths.append(self.path)
                    answer = hook.answer(alert := json.loads(body))
                    status, headers, text = (answer, {}, "") if isinstance(answer, int) else answer
                    if status == 200:
                        hook.received.append(alert)
                        hook.headers.append(self.headers)
                    self.send_response(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the daemon is killed in mid-request
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


# A stream with no times, and a detector that alerts on "a" followed by "b".
PAIRS = """
[detectors.pairs]
streams = ["s"]
key = "device"
symbol = "state"
teach = [{ sequence = ["a", "b"], output = "pair" }]
"""
# A hook that hangs while a file named "gate" lies beside it.
GATED = """
import pathlib, time

def classify(table):
    while pathlib.Path(__file__).with_name("gate").exists():
        time.sleep(0.02)
    return table["state"]
"""


def events(device, states, **fields):
    return [{"device": device, "state": state, **fields} for state in states]
