import resource
from contextlib import contextmanager

import pytest
from daemon_rig import Webhook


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
