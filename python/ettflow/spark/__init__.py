"""Learning, detection and monitoring on Spark, with the same engine on every executor.

Keys are hashed into buckets, and each bucket has one detector. It needs `pip install 'ettflow[spark]'`.
"""

try:
    import pyspark  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ettflow.spark needs PySpark: pip install 'ettflow[spark]'", name="pyspark"
    ) from error

from ettflow.spark.verbs import BUCKETS, detect, learn, monitor

__all__ = ["BUCKETS", "detect", "learn", "monitor"]
