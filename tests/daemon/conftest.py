import resource
from contextlib import closing, contextmanager

import pytest
from broker_rig import RABBITMQ, RabbitMq, ScriptedBroker
from daemon_rig import PAIRS, Daemon, Webhook
from people_rig import ALERTMANAGER, Alertmanager, Mailbox


@pytest.fixture
def webhook():
    webhook = Webhook()
    yield webhook
    webhook.close()


@pytest.fixture
def full_disk(daemon):
    """While it lasts, the daemon can write to no file."""

    @contextmanager
    def full():
        process, limits = daemon.process, resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        yield
        if process.poll() is None:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    return full


@pytest.fixture
def scripted():
    with closing(ScriptedBroker()) as broker:
        yield broker


@pytest.fixture
def rabbitmq(tmp_path, installed):
    installed(RABBITMQ, "RabbitMQ")
    with closing(RabbitMq(tmp_path / "rabbitmq")) as broker:
        yield broker


@pytest.fixture
def alertmanager(tmp_path, installed):
    installed(ALERTMANAGER, "Alertmanager")
    with closing(Alertmanager(tmp_path / "alertmanager")) as server:
        yield server


@pytest.fixture
def mailbox():
    with closing(Mailbox()) as server:
        yield server


@pytest.fixture(scope="module")
def shared_daemon(tmp_path_factory):
    """For requests that change nothing."""
    daemon = Daemon(tmp_path_factory.mktemp("shared") / "daemon")
    try:
        yield daemon.start(f"[streams.s]\n{PAIRS}")
    finally:
        daemon.kill()
