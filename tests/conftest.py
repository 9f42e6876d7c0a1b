import os
from contextlib import closing
from pathlib import Path

import pytest
from daemon_rig import MOSQUITTO, Broker, Daemon
from engine_rig import HOOKS, Bench
from hypothesis import HealthCheck, settings
from people_rig import NTFY, Ntfy
from project import ROOT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ.get("ETTFLOW_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """Gives the path of a public data set. They are not ours to publish, so a test skips without them."""

    def path_of(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"{name} is not in ETTFLOW_DATA")
        return REAL_DATA / name

    return path_of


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
def ntfy(tmp_path, installed):
    installed(NTFY, "ntfy")
    with closing(Ntfy(tmp_path / "ntfy")) as server:
        yield server.start()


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
