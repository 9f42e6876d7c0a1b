"""However a log is ordered, batched or split into files, its slices are its rows in time order."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ettflow import DataError
from ettflow.data.files import ordering, records, source
from ettflow.data.times import TimeReader
from ettflow.errors import CellError
from ettflow.files import Log
from ettflow.tables import Columns, to_table

COLUMNS = Columns(key=("key",), times=("time",), other=("n",))


@pytest.fixture(autouse=True)
def tiny_batches(monkeypatch):
    monkeypatch.setattr(source, "BATCH_CHARACTERS", 700)
    monkeypatch.setattr(records, "BATCH_CHARACTERS", 700)
    monkeypatch.setattr(records, "BATCH_ROWS", 200)
    monkeypatch.setattr(ordering, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(ordering, "_SLICE_ROWS", 50)
    monkeypatch.setattr(ordering, "_SPOOL_IN_MEMORY", 1000)


@pytest.fixture
def save(tmp_path):
    def save(*files, header="key,time,n"):
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        for path, rows in zip(paths, files, strict=True):
            path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return Log(*paths)

    return save


def oldest_first(seed):
    """Rows with many tied times, numbered in their order."""
    chance = random.Random(seed)
    return [(chance.choice("abcde"), t, n) for n, t in enumerate(sorted(chance.choices(range(60), k=900)))]


def streamed(log, columns=COLUMNS):
    slices = list(log.slices(columns))
    whole = log.table(columns)
    assert all(whole.take(part.rows) == part.table for part in slices)
    assert len(slices) > 1
    return [n for part in slices for n in part.table["n"].to_pylist()]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_is_sorted_with_ties_as_they_stand(save, seed):
    rows = oldest_first(seed)
    random.Random(seed).shuffle(rows)
    expected = [n for _, _, n in sorted(rows, key=lambda row: row[1])]
    assert streamed(save(rows)) == streamed(save(rows[:400], [], rows[400:])) == expected


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("named", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_pieces_of_an_export_in_any_order(save, step, named):
    rows = oldest_first(0)[::step]
    pieces = [rows[:333], rows[333:555], rows[555:]]
    log = save(*(pieces[number] for number in named))
    assert streamed(log) == log.table(COLUMNS)["n"].to_pylist() == list(range(900))


def test_newest_first_within_each_key(save):
    rows = oldest_first(0)
    order = streamed(save(sorted(rows, key=lambda row: (row[0], -row[2]))))
    for key in "abcde":
        assert [n for n in order if rows[n][0] == key] == [n for k, _, n in rows if k == key]


def test_newest_key_first_with_each_key_oldest_first_is_not_turned_round(save):
    rows = [(f"k{n // 3}", 1000 - n // 3 * 5 + (n % 3 == 2), n) for n in range(600)]
    assert streamed(save(rows)) == [n for _, _, n in sorted(rows, key=lambda row: row[1])]


def test_rows_with_no_time_come_first_and_with_no_time_column_the_order_stands(save):
    log = save([("a", "" if n == 500 else 900 - n, n) for n in range(900)])
    assert streamed(log)[:2] == [500, 899]
    assert streamed(log, Columns(other=("n",))) == list(range(900))


def test_a_late_row_or_another_file_tells_day_from_month(save):
    unclear, clear = [("a", "01/02/2024", n) for n in range(900)], [("a", "13/02/2024", 900)]
    for files in ([unclear + clear], [unclear, clear]):
        assert next(save(*files).slices(COLUMNS)).table["time"][0].as_py() == datetime(2024, 2, 1, tzinfo=UTC)


def test_the_repeated_hour_may_span_batches(save):
    times = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(seconds=15 * n) for n in range(900)]
    rows = [("a", f"{time.astimezone(ZoneInfo('Europe/Berlin')):%F %T}", 0) for time in times]
    columns = Columns(times=("time",), reader=TimeReader(timezone="Europe/Berlin"))
    assert save(rows).table(columns)["time"].to_pylist() == times


def test_types_are_those_of_the_whole_log(save):
    whole = [("a", n, n) for n in range(900)]
    assert streamed(save(whole, [("a", 900, 0.5)])) == [*range(900), 0.5]
    assert streamed(save(whole, [("a", 900, "x")])) == [*map(str, range(900)), "x"]


def test_cells_of_several_lines_may_span_batches(save):
    log = save([("a", n, '"one\ntwo,,\n"') for n in range(900)])
    assert streamed(log) == ["one\ntwo,,"] * 900


def test_json_values_may_span_batches_and_fields_may_come_late(tmp_path):
    rows = [{"time": n, "n": "é" * (n % 90) + "x"} for n in range(900)]
    rows[-1]["key"] = "late"
    for text in (json.dumps(rows), "\n".join(map(json.dumps, rows))):
        (tmp_path / "log").write_text(text)
        assert streamed(Log(tmp_path / "log")) == [row["n"] for row in rows]
        assert to_table(tmp_path / "log", COLUMNS)["key"].to_pylist() == [None] * 899 + ["late"]


def test_errors_name_the_line_however_far_down(save):
    rows = oldest_first(0)[::-1]
    with pytest.raises(DataError, match=r"1\.csv: column 'time', line 902: 'soon'"):
        next(save(rows, [*rows, ("a", "soon", 0)]).slices(COLUMNS))
    with pytest.raises(DataError, match=r"0\.csv: column 'n', line 902: '3' is before its 'time'"):
        save([*(("a", 1, 2) for _ in rows), ("a", 4, 3)]).table(Columns(times=("time", "n")))
    first = next(save(rows[:100], rows[100:]).slices(COLUMNS))
    assert "1.csv: column 'n', line 799: 2 is odd" in str(first.locate(CellError("n", 2, 2, "is odd")))
