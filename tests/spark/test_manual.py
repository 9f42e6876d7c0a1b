import re

from project import ROOT

PAGE = ROOT / "docs" / "spark.md"


def test_the_spark_code_in_the_manual_runs(session, tmp_path):
    """These blocks are marked `py` rather than `python`, so that the other tests need no Java."""
    code = "".join(re.findall(r"```py\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    # The JVM has a working directory of its own.
    code = re.sub(r'"(events|checkpoint|alerts)"', lambda name: repr(str(tmp_path / name[1])), code)
    namespace = {}
    exec(code, namespace)
    assert namespace["query"].lastProgress["numInputRows"] == 3000
