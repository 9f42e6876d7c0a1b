"""Labels as people keep them, and mistakes."""

import polars as pl
import pytest
from failures import COLUMNS, JAM, START, plant
from logs import column

import ettflow

EVENTS = plant(15, causes=[JAM])
FAULTS = EVENTS.drop_nulls("fault")
RUNS = pl.DataFrame(
    {"machine": n, "code": code, "ts": 100 * n + 10 * at}
    for n in range(90)
    for at, code in enumerate("abd" if n % 3 else "acd")
)
IS_BAD = pl.col("machine") % 3 == 0


def mine(events=EVENTS, **options):
    return ettflow.mine(events, **COLUMNS | {"label": "fault", "before": "1h"} | options)


@pytest.fixture(scope="module")
def expected():
    patterns = mine().patterns()
    assert len(patterns) == 1
    return patterns


def test_a_maintenance_log_is_as_good_as_a_column(expected, tmp_path):
    assert mine(EVENTS.drop("fault"), labels=FAULTS.drop("code")).patterns() == expected
    log = FAULTS.select(Asset="machine", When=pl.from_epoch("ts").dt.strftime("%d.%m.%Y %H:%M:%S")).reverse()
    log.write_csv(tmp_path / "log.csv", separator=";")
    found = mine(label=None, labels=tmp_path / "log.csv", labels_key="Asset", labels_time="When")
    assert column(found.patterns(), "label") == ["failure"]
    assert found.patterns().drop_columns(["label", "message"]) == expected.drop_columns(["label", "message"])


def test_labels_that_fit_no_event_are_told(expected):
    stray = {"machine": ["lathe", "press-1", None], "ts": [START, 5, START], "fault": ["jam"] * 3}
    found = mine(labels=pl.concat([FAULTS, pl.DataFrame(stray)], how="diagonal"))
    assert found.patterns() == expected
    assert [note.split(" of the ")[0] for note in found.notes] == ["1"] * 3 and "'lathe'" in found.notes[0]
    with pytest.raises(ettflow.DataError, match=r"no label to mine.* no event, such as 'PRESS-0'"):
        mine(labels=FAULTS.with_columns(pl.col("machine").str.to_uppercase()))


def test_a_step_or_a_missing_symbol_loses_no_label():
    unnamed = EVENTS.with_columns(code=pl.when(pl.col("code") != "stop").then("code"))
    with pytest.warns(ettflow.SkippedRowsWarning):
        without = mine(unnamed).patterns()
    kept = mine(preprocess=[ettflow.Keep("code", EVENTS["code"].unique().replace("stop", "ping"))]).patterns()
    assert kept == without and column(kept, "recall")[0] > 0.8


def test_a_failure_that_lasts_is_one(expected):
    lasting = pl.concat(
        [EVENTS, *(FAULTS.with_columns(pl.col("ts") + second / 10) for second in range(1, 6))],
        how="vertical_relaxed",
    )
    assert column(mine(lasting).patterns(), "message") == column(expected, "message")


@pytest.mark.parametrize(
    ("bad", "good", "label", "title"),
    [(True, False, "true", "fault"), (1, 0, "1", "fault"), ("Anomaly", "Normal", "Anomaly", "Anomaly")],
)
def test_a_verdict_on_every_row(bad, good, label, title):
    found = mine(
        RUNS.with_columns(fault=pl.when(IS_BAD).then(pl.lit(bad)).otherwise(pl.lit(good))), before=None
    )
    [row] = found.patterns().to_pylist()
    assert (row["label"], row["pattern"], row["precision"], row["lead"]) == (label, "c", 1, 10)
    assert ettflow.Rules(found.text).outputs == (title,) and "all is well" in found.notes[0]


def test_a_table_of_runs_needs_no_time():
    verdicts = RUNS.select(
        "machine", fault=pl.when(IS_BAD).then(pl.lit("scrap")).otherwise(pl.lit("sold"))
    ).unique()
    found = mine(RUNS, before=None, labels=verdicts, normal=["sold"])
    assert column(found.patterns(), "message") == [
        "c: found 30 of 30 runs labelled scrap, right 100% of the time, 10 s ahead (by chance, 33%)"
    ]


def test_no_pattern_comes_with_the_likely_reason():
    assert "give before" in str(mine(before=None))
    assert "try a shorter time" in str(mine(before="9d"))
    assert "at least 5 times" in str(mine(labels=FAULTS[:4]))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"label": None}, "needs labels"),
        ({"label": "faults"}, "no column 'faults'"),
        ({"time": None}, "needs a time column"),
        ({"before": 60}, "before must be a duration"),
        ({"before": "0s"}, "at least a millisecond"),
        ({"before": None, "key": None}, "give a key"),
        ({"min_precision": 30}, "a share from 0 to 1"),
        ({"labels_key": "asset"}, "labels, which is not given"),
        ({"labels": {"ts": [1], "fault": ["jam"]}}, "the labels: .*'machine'"),
        ({"events": EVENTS[:0]}, "no events"),
        ({"events": EVENTS.with_columns(fault=None)}, "No row has one"),
        ({"events": EVENTS.with_columns(fault=pl.col("ts") % 500 + 2)}, "500 labels, and at most 100"),
    ],
)
def test_mistakes(options, error):
    with pytest.raises(ettflow.Error, match=error):
        mine(**options)


def test_a_date_stands_for_the_end_of_its_day():
    events = plant(12, 2400, [("jam", ["leak"], 0, 1)]).sample(fraction=0.05, seed=1).drop("fault")
    log = events.filter(code="leak").select("machine", day=pl.from_epoch("ts").dt.strftime("%d/%m/%Y"))
    found = mine(
        events, label=None, before="1d", labels=log, labels_time="day", labels_time_format="%d/%m/%Y"
    )
    assert column(found.patterns(), "pattern") == ["leak"] and "only dates" in str(found)


def test_blank_and_uneven_labels_are_told():
    spellings = pl.Series(["jam", "Jam", None] * 99)[: len(FAULTS)]
    told = str(mine(labels=FAULTS.with_columns(fault=spellings)))
    assert "differ only in case" in told and "rows of labels have none" in told
