import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ettflow import DataError, OptionError
from ettflow.data.frames import to_array
from ettflow.data.times import TimeReader
from ettflow.shaping.specs import duration_nanos


def nanos(values, **options):
    return TimeReader(**options).nanos(to_array(values), "ts").to_pylist()


def at(text):
    return int(np.datetime64(text, "ns").astype(np.int64))


@pytest.mark.parametrize(
    "text",
    [
        "2019-12-25 22:30:20",
        "2019-12-25T22:30:20Z",
        "2019-12-25 23:30:20 +01:00",
        "2019-12-25 17:00:20-0530",
        "2019-12-25 22:30:20,000 UTC",
        " 2019/12/25 22:30:20 ",
        "25.12.2019. 22:30:20",
        "25. 12. 2019 22.30.20",
        "25/12/19 22:30:20",
        "12/25/2019 10:30:20 PM",
        "12/25/2019, 10:30:20\u202fpm",
        "25-Dec-2019 22:30:20",
        "25/Dec/2019:22:30:20 +0000",
        "Wed, 25 Dec 2019 22:30:20 GMT",
        "December 25th, 2019 at 10:30:20 p.m.",
        "Wed Dec 25 22:30:20 2019",
        "20191225T223020Z",
        "20191225223020",
        "1577313020",
        "1.57731302e9",
    ],
)
def test_spellings(text):
    assert nanos([None, text, ""]) == [None, at("2019-12-25T22:30:20"), None]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([1700000000.123, float("nan"), -0.5], {}, [1700000000123000000, None, -500000000]),
        ([1700000000123.456], {"time_unit": "ms"}, [1700000000123456000]),
        ([1e-9, 0.3], {}, [1, 300000000]),
        (["1700000000.123456789", "-1,5", "1e-300"], {}, [1700000000123456789, -1500000000, 0]),
        ([Decimal("1700000000.123456789")], {}, [1700000000123456789]),
        ([1700000000123456789, None], {"time_unit": "ns"}, [1700000000123456789, None]),
        (np.array([3], np.uint8), {}, [3 * 10**9]),
        ([5, "6.5"], {}, [5 * 10**9, 6500000000]),
        ([date(1970, 1, 2)], {"timezone": "+01:00"}, [23 * 3600 * 10**9]),
        ([date(1970, 1, 1), datetime(1970, 1, 1, 0, 0, 1)], {}, [0, 10**9]),
        ([pd.Timestamp(123456789), pd.NaT], {}, [123456789, None]),
        (pl.Series(["1970-01-01 00:00:01"], dtype=pl.Categorical), {}, [10**9]),
        ([19700102], {"time_format": "%Y%m%d"}, [86400 * 10**9]),
        (
            ["02/01/70 12:00:00.25 am"],
            {"time_format": "%d/%m/%y %I:%M:%S.%f %p"},
            [86400 * 10**9 + 250000000],
        ),
        (["1970-02-01"], {"time_format": "%Y-%d-%m"}, [86400 * 10**9]),
        (["05.12.2019. 10:30:20"], {}, [at("2019-12-05T10:30:20")]),
        (["01/02/2024", "13/02/2024 08:00"], {}, [at("2024-02-01"), at("2024-02-13T08:00")]),
        (["01/01/2024"], {}, [at("2024-01-01")]),
        ([None, None], {}, [None, None]),
    ],
)
def test_values_are_read_exactly(values, options, expected):
    assert nanos(values, **options) == expected


def test_each_time_keeps_its_own_offset_or_lack_of_one():
    times = [datetime(2024, 7, 1, 12), datetime(2024, 7, 1, 10, tzinfo=UTC)]
    times.append(datetime(2024, 7, 1, 5, tzinfo=timezone(timedelta(hours=-5))))
    for values in (times, times[::-1], [time.isoformat() for time in times]):
        assert nanos(values, timezone="Europe/Berlin") == [at("2024-07-01T10:00")] * 3


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2024-01-01", "soon"], r"column 'ts', row 1: 'soon' is not a time"),
        (["soon", "2024-01-01"], r"row 0: 'soon'"),
        (["2024-01-01", "2023-02-29"], r"row 1: '2023-02-29'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], r"row 2: '01/15/2024'.*whole column"),
        (["01/02/2024 10:30"], r"day and month.*--time-format.*'%d/%m/%Y %H:%M'"),
        ([1, 1700000000000], r"row 1: 1700000000000 .*time_unit"),
        ([1.0, float("inf")], r"row 1: inf .*time_unit"),
        (["1700000000000.5"], "time_unit"),
        (np.array([2**64 - 1], np.uint64), "time_unit"),
        (["9998-12-31"], "outside the years"),
        ([datetime(9998, 12, 31)], "outside the years"),
        ([None, True], r"row 1: true is a bool"),
        (["1,234"], "decimal comma"),
    ],
)
def test_errors_name_column_row_and_value(values, message):
    with pytest.raises(DataError, match=message) as caught:
        nanos(values)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_time_that_the_clocks_skipped_is_refused():
    with pytest.raises(DataError, match=r"row 1: '2024-03-31 02:30' never happened"):
        nanos(["2024-03-31 01:30", "2024-03-31 02:30"], timezone="Europe/Berlin")


def test_the_repeated_hour_is_settled_by_row_order_or_refused():
    wall = [f"2024-10-27 {clock}" for clock in ("01:50", "02:10", "02:50", "02:05", "02:40", "03:10")]
    expected = [at("2024-10-26T23:50") + minutes * 60 * 10**9 for minutes in (0, 20, 60, 75, 110, 140)]
    assert nanos([*wall, None], timezone="Europe/Berlin") == [*expected, None]
    assert nanos(wall[::-1], timezone="Europe/Berlin") == expected[::-1]
    with pytest.raises(DataError, match=r"row 1: '2024-10-27 02:10' happened twice"):
        nanos(wall[:3], timezone="Europe/Berlin")


@pytest.mark.parametrize(
    "options",
    [
        {"time_unit": "days"},
        {"timezone": "Mars/Base"},
        {"timezone": None},
        {"time_format": "%Q"},
        {"time_format": "dd/MM"},
    ],
)
def test_bad_options(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        TimeReader(**options)


@pytest.mark.parametrize("value", [None, "soon", float("nan"), object()])
def test_an_instant_must_be_a_time(value):
    with pytest.raises(DataError, match="not a time"):
        TimeReader().instant(value)


def test_durations():
    assert duration_nanos("1h10m", "x") == duration_nanos(timedelta(minutes=70), "x") == 4200 * 10**9
    assert duration_nanos("0.1 seconds", "x") == 10**8
    assert duration_nanos(pd.Timedelta(1001), "x") == 1001
    for bad in ("10", 10, "", "-1s", "1M", "1h ago", "999999w", timedelta(seconds=-1)):
        with pytest.raises(OptionError, match="lateness"):
            duration_nanos(bad, "lateness")
