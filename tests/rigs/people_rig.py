"""Real servers that tell people: Alertmanager, ntfy and SMTP, each on loopback."""

import email
import email.policy
import http.client
import json
import os
import shutil
from contextlib import closing

from aiosmtpd.controller import Controller
from daemon_rig import PATIENCE, Process, free_port, wait_for
from project import ROOT

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
NTFY = shutil.which("ntfy", path=f"{ROOT}/target/ntfy/bin:{os.environ.get('PATH', '')}")


class Server(Process):
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        folder.mkdir()

    def get(self, path):
        """None unless it answers 200."""
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
                connection.request("GET", path)
                answer = connection.getresponse()
                return answer.read() if answer.status == 200 else None
        except OSError:
            return None

    def close(self):
        self.kill()


class Alertmanager(Server):
    def start(self, receiver=None):
        """It passes what fires and resolves on to a webhook, if it is given one."""
        hooks = [{"url": receiver.url, "send_resolved": True}] if receiver else []
        route = {"receiver": "all", "group_by": ["..."], "group_wait": "1ms", "group_interval": "100ms"}
        settings = {"route": route, "receivers": [{"name": "all", "webhook_configs": hooks}]}
        (self.folder / "settings.yml").write_text(json.dumps(settings))
        command = [ALERTMANAGER, f"--config.file={self.folder}/settings.yml", f"--storage.path={self.folder}"]
        self.launch(
            [*command, f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address="],
            self.folder / "log",
        )
        wait_for(lambda: self.get("/-/ready"))
        return self

    @property
    def section(self):
        return f'[sinks.oncall]\ntype = "alertmanager"\nurl = "http://127.0.0.1:{self.port}"\n'

    def firing(self):
        return json.loads(self.get("/api/v2/alerts"))


class Ntfy(Server):
    def start(self):
        (self.folder / "server.yml").write_text(
            f"listen-http: 127.0.0.1:{self.port}\nvisitor-request-limit-exempt-hosts: 127.0.0.1\n"
            "visitor-request-limit-burst: 100000\n"
        )
        self.launch([NTFY, "serve", "--config", self.folder / "server.yml"], self.folder / "log")
        wait_for(lambda: self.get("/v1/health"))
        return self

    def url(self, topic="plant"):
        return f"ntfy://127.0.0.1:{self.port}/{topic}?mode=private&image=no"

    def messages(self, at_least=0, topic="plant"):
        def polled():
            lines = self.get(f"/{topic}/json?poll=1&since=all").splitlines()
            return len(lines) >= at_least and [list(map(json.loads, lines))]

        return wait_for(polled)[0]


class Mailbox:
    def __init__(self):
        self.received, port = [], free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=gateway@example.com&to=operator@example.com"
        self._server = Controller(self, hostname="127.0.0.1", port=port, server_hostname="localhost")
        self._server.start()

    async def handle_DATA(self, server, session, envelope):
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self):
        self._server.stop()
