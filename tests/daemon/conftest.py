import os
import resource
from contextlib import contextmanager

import pytest
from daemon_rig import MOSQUITTO, Broker, Daemon, Webhook
from engine_rig import HOOKS, Bench


@pytest.fixture
def installed():
    """Skips a test for want of a program, except in CI, where every test must run."""

    def require(path, name):
        if not path:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return require


@pytest.fixture
def broker(tmp_path, installed):
    installed(MOSQUITTO, "Mosquitto")
    broker = Broker(tmp_path / "broker")
    yield broker
    broker.close()


@pytest.fixture
def daemon(tmp_path):
    daemon = Daemon(tmp_path / "daemon")
    yield daemon
    daemon.kill()
    if daemon.process:
        print(daemon.log)
        assert "Traceback" not in daemon.log


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    return lambda text: Bench(tmp_path, text)


@pytest.fixture
def webhook():
    webhook = Webhook()
    yield webhook
    webhook.close()


@pytest.fixture
def full_disk(daemon):
    """While it lasts, the daemon can write to no file beyond its first page."""

    @contextmanager
    def full():
        process, limits = daemon.process, resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        yield
        if process.poll() is None:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    return full
