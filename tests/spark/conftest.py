import sys
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

# The tests are too short for the optimising compiler to pay.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
PYSPARK_WARNINGS = [
    "ignore:PySpark does not yet fully support pandas:FutureWarning",
    "ignore::ResourceWarning",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.filterwarnings(*PYSPARK_WARNINGS))
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session")
def session(tmp_path_factory):
    """Two executors in processes of their own, which listen on loopback only."""
    folder = tmp_path_factory.mktemp("spark")
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_START,
        "spark.executor.extraJavaOptions": QUICK_START,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",  # which must change nothing
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.streaming.stateStore.providerClass": (
            "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
        ),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield spark
        spark.stop()
