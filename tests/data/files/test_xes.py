import pytest
from inputs import INPUTS, events

from ettflow import DataError, ReadingWarning
from ettflow.files import Log
from ettflow.tables import Columns, to_table


def event(name, second, step=None):
    lifecycle = f'<string key="lifecycle:transition" value="{step}"/>' if step else ""
    return (
        f'<event><string key="concept:name" value="{name}"><string key="concept:name" value="in"/></string>'
        f'{lifecycle}<date key="time:timestamp" value="1970-01-01T01:00:{second:02}.000+01:00"/></event>\n'
    )


XES = f"""<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="__INVALID__"/></global>
<trace><string key="concept:name" value="007"/><int key="amount" value="20"/>
{event("a", 0, "schedule")}{event("a", 1, "START")}{event("b", 2, "start")}{event("a", 3, "COMPLETE")}
{event("c", 4, "complete")}{event("b", 5, "complete")}{event("d", 6, "start")}
</trace>
<trace>{event("é &amp; f", 7)}</trace>
</log>"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log.xes").write_text(XES, "utf-8")
    return tmp_path / "log.xes"


def test_standard_attributes_go_by_short_names_or_their_own(path):
    table = to_table(path, Columns(text=("case",), all=True))
    assert table["case"].to_pylist() == ["007"] * 7 + ["trace 2"]
    assert table["activity"].to_pylist() == [*"aabacbd", "é & f"]
    assert table["case:amount"].to_pylist() == [20] * 7 + [None]
    assert to_table(path, Columns(text=("concept:name",)))["concept:name"] == table["activity"]
    assert Log(path).standard_columns() == {"key": "case", "symbol": "activity", "time": "time"}


@pytest.mark.filterwarnings("ignore::ettflow.ReadingWarning")
def test_asking_for_the_end_pairs_starts_with_completions(path):
    rows = to_table(path, Columns(text=("activity",), times=("time", "end"))).to_pylist()
    spans = [(row["activity"], row["time"].second, row["end"].second) for row in rows]
    assert spans == [("a", 1, 3), ("b", 2, 5), ("c", 4, 4), ("d", 6, 6), ("é & f", 7, 7)]
    assert Log(path, paired=True).table().num_rows == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XES[:-20], "cut short"),
        (XES.replace("01:00:02", "noon"), "column 'time', line 7"),
        (XES.replace("<log", '<!DOCTYPE log [<!ENTITY a "b">]><log'), "entity"),
        (XES.replace("</event>", "<list>" * 200, 1), "line 5: it is nested over 100 deep"),
    ],
)
def test_refusals(path, text, message):
    path.write_text(text, "utf-8")
    with pytest.raises(DataError, match=message):
        to_table(path, Columns(times=("time",)))


def test_traces_with_one_name_are_cases_of_their_own(save):
    with pytest.warns(ReadingWarning, match="several traces have the name 'order'"):
        found = events(INPUTS / "xes-same-name.xes", "case", "activity")
    assert found == ["order placed", "order paid", "order (2) placed", "order (2) paid"]
    names = ["a (2)", "a", "a ", "a (3)"]
    traces = (f'<trace><string key="concept:name" value="{name}"/>{event("x", 0)}</trace>' for name in names)
    with pytest.warns(ReadingWarning):
        assert len(set(events(save(f"<log>{''.join(traces)}</log>"), "case", "activity"))) == len(names)


def test_global_defaults_fill_all_but_the_time(save):
    found = events(INPUTS / "xes-globals.xes", "case", ["activity", "lifecycle"])
    assert found == ["1 check|start", "1 check|complete", "1 unnamed|complete", "1 send|complete"]
    path = save(
        '<log><global scope="trace"><string key="site" value="north"/></global>'
        '<global><date key="time:timestamp" value="1970-01-01T00:00:00Z"/></global>'
        f"<trace>{event('a', 1)}<event/></trace></log>"
    )
    table = to_table(path, Columns(text=("case:site",), times=("time",)))
    assert (table["case:site"].to_pylist(), table["time"].null_count) == (["north"] * 2, 1)


def test_pairing_tells_what_it_left_out():
    with pytest.warns(ReadingWarning, match="3 events.*1 'schedule', 1 'withdraw', 1 'ate_abort'"):
        found = events(INPUTS / "xes-unmatched.xes", "case", "activity", "time", end="end")
    assert found == ["1 check 08:00:00", "1 send 08:05:00"]


def test_a_real_log(real_data):
    slices = Log(real_data("bpi2012.xes.gz")).slices(Columns(key=("case",), times=("time",)))
    cases = [case for part in slices for case in part.table["case"].to_pylist()]
    assert (len(cases), len(set(cases))) == (262_200, 13_087)
