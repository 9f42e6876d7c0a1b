"""Raw logs, Influx's line protocol, wide exports, and their times and readings."""

from datetime import UTC, datetime, timedelta

import pytest
from inputs import INPUTS, events

import ettflow
from ettflow import Bins, DataError, Detector, Pattern, ReadingWarning, SkippedRowsWarning, Unpivot
from ettflow.files import Log

LOGIN = r"^(?P<time>\S+) (?P<host>\S+) (?P<program>\w+)\[\d+\]: (?P<word>\w+) for (?P<user>\w+)"
BERLIN = {"timezone": "Europe/Berlin"}


def times(data, time="ts", **options):
    return Detector(symbol="state", time=time, **options).learn(data).events["time"].to_pylist()


def test_line_protocol_is_known_by_its_looks(tmp_path):
    found = events(INPUTS / "payload-line-protocol.txt", "device", ["state", "cycles"], "time")
    assert found == ["press 1 run|12 08:00:00", "press 1 stop|13 08:00:01"]
    (path := tmp_path / "a.csv").write_text("Sample rate=100\ndevice,state\na,run\n")
    assert events(path, "device", "state") == ["a run"]
    path.write_text('# note\nm,d=a s="x" 1\nm,d=a s="x" soon\n')
    with pytest.raises(DataError, match="line 3: it is not Influx"):
        events(path, "d", "s")


def test_a_raw_log_is_read_by_its_pattern_which_the_model_keeps():
    detector = Detector(key="user", symbol="word", time="time", preprocess=[Pattern(LOGIN)])
    detector.teach(["failed", "failed", "accepted"], "guessed")
    with pytest.warns(ReadingWarning, match="1 line that the pattern does not match, such as line 3"):
        [alert] = (
            ettflow.loads(detector.to_bytes()).detect(INPUTS / "payload-log-lines.log").alerts.to_pylist()
        )
    assert (alert["key"], f"{alert['time']:%T}") == ("operator", "08:00:05")
    with pytest.raises(DataError, match="no line matches the pattern, such as line 1: 'run'"):
        detector.detect(INPUTS / "payload-bare-lines.txt")


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        (
            "syslog",
            "Jan  5 08:00:00 gw sshd[12]: bye: now",
            {"program": "sshd", "pid": "12", "message": "bye: now"},
        ),
        ("syslog", "2026-01-15T08:00:00.5+01:00 gw kernel: up", {"host": "gw", "pid": None, "message": "up"}),
        ("syslog", '<34>1 2026-01-15T08:00:00Z gw su - ID4 [a b="c"] no', {"program": "su", "message": "no"}),
        ("apache", '::1 - - [15/Jan/2026:08:00:00 +0100] "-" 408 -', {"status": "408", "method": None}),
        (
            "apache",
            '10.0.0.1 - ops [15/Jan/2026:08:00:00 +0000] "GET /a?b HTTP/1.1" 200 5 "-" "x \\"y\\""',
            {"user": "ops", "path": "/a?b", "agent": 'x \\"y\\"'},
        ),
        (
            "apache_error",
            "[Thu Jan 15 08:00:00.123456 2026] [core:error] [pid 3:tid 4] [client 10.0.0.1:5] AH1: gone",
            {"level": "error", "client": "10.0.0.1:5", "message": "AH1: gone"},
        ),
    ],
)
def test_ready_patterns_and_their_times(name, line, expected):
    detector = Detector(symbol="value", time="time", preprocess=[Pattern(name)])
    [row] = detector.learn({"value": [line]}).table.to_pylist()
    assert {field: row[field] for field in expected} == expected


@pytest.mark.parametrize(("pattern", "words"), [("(", "unclosed group"), ("sislog", "none of 'syslog'")])
def test_a_bad_pattern_says_why(pattern, words):
    with pytest.raises(ettflow.OptionError, match=words):
        Pattern(pattern)


def test_a_wide_export_has_a_key_for_each_column():
    assert events(INPUTS / "export-grafana-wide.csv", "name", "value", "Time", preprocess=[Unpivot()]) == [
        "press-1 run 08:00:00",
        "press-2 idle 08:00:05",
        "press-1 stop 08:00:10",
        "press-2 run 08:00:10",
    ]


@pytest.mark.parametrize("options", [{}, {"time_format": "%b %d %H:%M:%S"}])
def test_a_date_with_no_year_is_as_late_as_it_can_be(options):
    path = INPUTS / "time-no-year.csv"
    down, up = Detector(symbol="event", time="stamp", **options).learn(path).events["time"].to_pylist()
    assert up - down == timedelta(seconds=5)
    assert timedelta(days=-3) < datetime.now(UTC) - up < timedelta(days=366)


@pytest.mark.parametrize("first", range(0, 366, 20))
def test_a_log_with_no_years_stays_in_one_piece_whatever_day_it_is_read_on(first):
    days = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(first + day) for day in range(0, 40)]
    found = times({"ts": [f"{day:%b %d} 08:00:00" for day in days], "state": ["a"] * 40})
    assert found == sorted(found)
    assert timedelta(39) <= found[-1] - found[0] <= timedelta(40)


def test_a_clock_with_no_date_is_refused():
    with pytest.raises(DataError, match=r"line 2.* has no date.*--time Date --time Time"):
        times(INPUTS / "time-date-and-time.csv", "Time", time_format="%H:%M:%S")


def test_the_repeated_hour_is_settled_device_by_device():
    found = events(INPUTS / "time-repeated-hour.jsonl", "device", "state", "ts", **BERLIN)
    assert found[::2] == [
        f"press-1 {each}:00" for each in ("run 23:50", "stop 00:40", "idle 01:10", "run 02:05")
    ]
    assert found[1::2] == [
        f"press-2 {each}:00" for each in ("run 23:55", "stop 00:45", "idle 01:15", "run 02:10")
    ]


@pytest.mark.parametrize("options", [{}, {"time_format": "%F %T %Z"}])
def test_letters_are_read_by_the_zone_that_uses_them(options):
    path = INPUTS / "time-zone-letters.csv"
    assert [f"{time:%H:%M}" for time in times(path, **BERLIN, **options)] == ["00:40", "01:10"]
    with pytest.raises(DataError, match="letters CEST, which America/Chicago does not use"):
        times(path, timezone="America/Chicago", **options)


def test_the_year_one_is_no_end():
    detector = Detector(key="labels.instance", symbol="labels.alertname", time="startsAt", end="endsAt")
    result = detector.learn(Log(INPUTS / "payload-alertmanager.json", explode="alerts"))
    assert [end and f"{end:%H:%M}" for end in result.table["endsAt"].to_pylist()] == ["08:02", None]


def test_words_among_numbers_are_missing_readings_and_counted(tmp_path):
    heat = Bins("state", edges=[80], names=["cool", "hot"])
    with pytest.warns(SkippedRowsWarning) as warned:
        found = events(INPUTS / "export-unavailable.csv", "entity_id", heat, "last_changed")
    assert [each.split(" ", 1)[1] for each in found] == ["cool 08:00:00", "hot 08:05:00"]
    assert str(warned[-1].message).startswith("4 of 6 rows")
    (path := tmp_path / "a.csv").write_text("d;state\na;20,5\na;Pt Created\na;Bad\na;#DIV/0!\na;90,5\n")
    with pytest.warns(SkippedRowsWarning, match="3 of 5"):
        assert events(path, "d", heat) == ["a cool", "a hot"]


@pytest.mark.parametrize("cells", [["run", "stop", "1"], ["1", "2", "3", "12 kg"]])
def test_what_is_no_column_of_numbers_is_still_refused(cells):
    with pytest.raises(DataError, match="is not a number"):
        Bins("x", edges=[1])({"x": cells})


def test_a_group_may_be_named_value(tmp_path):
    (path := tmp_path / "a.log").write_text("door=open\n")
    assert events(path, "k", "value", preprocess=[Pattern(r"(?P<k>\w+)=(?P<value>\w+)")]) == ["door open"]


def test_unpivot_leaves_a_joined_time_and_codes_alone(tmp_path):
    (path := tmp_path / "a.csv").write_text("Date,Time,fw\n2026-01-01,08:00,1.10\n2026-01-01,08:01,1.1\n")
    found = events(path, "name", "value", ["Date", "Time"], preprocess=[Unpivot()])
    assert found == ["fw 1.10 08:00:00", "fw 1.1 08:01:00"]


@pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")
def test_decimal_commas_among_words_are_reshaped(tmp_path):
    (path := tmp_path / "a.csv").write_text("t;p\n1;10,5\n2;Bad\n3;70,5\n")
    found = events(path, "name", Bins("value", edges=[50]), "t", preprocess=[Unpivot()])
    assert found == ["p 1 00:00:01", "p 2 00:00:03"]
    path.write_text("d;tag;value\nm;state;run\nm;celsius;70,5\n")
    pivot = ettflow.Pivot("tag", into=["state", "celsius"], key="d")
    assert events(path, "d", ["state", Bins("celsius", edges=[50])], preprocess=[pivot]) == ["m run|2"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_whole_year_with_no_years_goes_by_its_rows(step):
    days = [f"{datetime(2025, 1, 1, tzinfo=UTC) + timedelta(day):%b %d} 08:00:00" for day in range(365)]
    found = times({"ts": days[::step], "state": ["a"] * 365})
    assert len({time.year for time in found}) == 1


@pytest.mark.parametrize("clock", ["08:00:00", "8:00 pm", "080000"])
def test_a_clock_alone_is_refused_with_no_format_too(clock):
    with pytest.raises(DataError, match="has no date"):
        times({"ts": [clock], "state": ["a"]})
