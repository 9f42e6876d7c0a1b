import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
REAL_DATA = Path(os.environ.get("ETTFLOW_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """Gives the path of a public data set. They are not ours to publish, so a test skips without them."""

    def path_of(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"{name} is not in ETTFLOW_DATA")
        return REAL_DATA / name

    return path_of
