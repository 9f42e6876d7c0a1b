"""The `template` step, by itself and as part of a model."""

import pickle

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ettflow
from ettflow import Detector, Template

# One kind of line, whose symbol is the text of whichever comes first.
ANN, BOB = "session opened for ann", "session opened for bob"
OPTIONS = {"symbol": "template", "key": "host", "preprocess": [Template()]}


def symbols(lines, step=None):
    return (step or Template())({"message": pa.array(lines, pa.string())})["template"].to_pylist()


def log(*lines):
    return {"host": ["h"] * len(lines), "message": list(lines)}


def taught(line=ANN):
    detector = Detector(**OPTIONS)
    detector.learn(log(*[line, "job 1 done"] * 50))
    return detector


def seen_as(detector, line):
    return detector.monitor(log(line)).table["template"].to_pylist()[0]


@pytest.mark.parametrize(
    ("line", "symbol"),
    [
        ("connection from 10.0.0.7:5041 closed", "connection from <*> closed"),
        ("link aa:bb:cc:00:ee:ff to fe80::abcd is up", "link <*> to <*> is up"),
        ("read /etc/hosts, C:\\Temp\\a and https://example.org/?q=a.", "read <*> and <*>."),
        ("mail to ann@example.org via relay.example.org", "mail to <*> via <*>"),
        ("sent 1.5 MB in 20 ms at Fri Jun 17 07:07:00 UTC 2005", "sent <*> in <*> at <*>"),
        ("job=a81f mask=ffffffff state=idle", "job=<*> mask=<*> state=idle"),
        ("peer 10.0.0.7 (db-1) left", "peer <*> (<*>) left"),
        ("invalid user bob", "invalid user <*>"),
        ("user logged out", "user logged out"),
        ("java.io.IOException in Server.start", "java.io.IOException in Server.start"),
        (" two\tblanks \n apart\0", "two blanks apart"),
        ("连接10.0.0.7失败", "连接 <*> 失败"),
        ("-----", "-----"),
        ("42", "<*>"),
        (" ", None),
        (None, None),
    ],
)
def test_what_varies_is_masked(line, symbol):
    assert symbols([line]) == [symbol]


def test_another_name_is_the_same_kind_of_line_but_another_outcome_is_not():
    assert symbols([ANN, BOB, "session closed for ann"]) == [ANN, ANN, "session closed for ann"]
    long = "the nightly copy of the main store to the far site has now "
    assert symbols([long + "finished", long + "failed"]) == [long + "finished", long + "failed"]


@pytest.mark.parametrize("line", ["word " * 10**5, "é" * 10**5, "(1) " * 10**5], ids=len)
def test_a_long_line_is_cut_to_fit_a_symbol(line):
    [symbol] = symbols([line])
    assert symbol.endswith("...")
    assert 500 < len(symbol.encode()) <= 512


WORDS = st.sampled_from(["for", "ann", "bob", "7", "8", "failed", "job", "a_b"])
LINES = st.text() | st.lists(WORDS, max_size=3).map(lambda words: " ".join(["job run for", *words]))


@given(st.lists(st.lists(LINES, max_size=8), max_size=6))
def test_batches_and_pickling_change_no_symbol(batches):
    step, given = Template(), []
    for batch in batches:
        given += symbols(batch, step)
        step = pickle.loads(pickle.dumps(step))
    lines = [line for batch in batches for line in batch]
    assert given == symbols(lines) == symbols(lines, step)


def test_undoing_drops_only_the_templates_of_the_latest_call():
    step = Template()
    symbols([ANN], step)
    symbols(["file sent by ann"], step)
    step.undo()
    step.forget(2**62)
    assert symbols([BOB, "file sent by bob"], step) == [ANN, "file sent by bob"]


def test_its_columns_can_be_named():
    assert Template("text", into="text")({"text": ["try 3"]}).to_pydict() == {"text": ["try <*>"]}
    with pytest.raises(ettflow.DataError, match="message"):
        Template()({"text": ["try 3"]})


def test_a_new_kind_of_line_is_a_finding_that_quotes_it():
    result = taught().monitor(log(BOB, "job 7 done", "disk 3 is on fire"))
    [finding] = result.anomalies.to_pylist()
    assert "disk <*> is on fire" in finding["message"]
    assert result.table["message"][finding["row"]].as_py() == "disk 3 is on fire"


def in_place(change):
    return lambda detector: (change(detector), detector)[1]


@pytest.mark.parametrize(
    "carried_on",
    [
        lambda detector: detector,
        lambda detector: ettflow.loads(detector.to_bytes()),
        lambda detector: Detector.from_dict(detector.to_dict()),
        lambda detector: pickle.loads(pickle.dumps(detector)),
        lambda detector: detector.copy(),
        lambda detector: detector.copy(preprocess=[ettflow.Keep("host", "h"), Template()]),
        lambda detector: Detector.combine([taught("disk 1 full"), detector]),
        in_place(Detector.reset_tokens),
        in_place(Detector.end_runs),
        in_place(lambda detector: detector.monitor(log("job 2 done"), complete=True)),
        in_place(lambda detector: detector.resume(detector.to_bytes())),
    ],
)
def test_templates_are_part_of_the_model(carried_on):
    detector = carried_on(taught())
    assert seen_as(detector, BOB) == ANN
    assert detector.detect(log(BOB)).table["template"].to_pylist() == [ANN]


def test_a_copy_learns_for_itself():
    detector = taught()
    seen_as(detector.copy(), "file sent by ann")
    assert seen_as(detector, "file sent by bob") == "file sent by bob"


def test_a_call_that_fails_learns_no_template():
    detector = Detector(**OPTIONS, time="time")
    detector.learn(log("job 1 done") | {"time": [100]})
    with pytest.raises(ettflow.LateError):
        detector.learn(log(ANN) | {"time": [1]})
    assert detector.learn(log(BOB) | {"time": [101]}).table["template"].to_pylist() == [BOB]


def test_detectors_that_name_a_line_differently_are_not_combined():
    with pytest.raises(ettflow.OptionError, match="different templates"):
        Detector.combine([taught(ANN), taught(BOB)])


def test_real_logs_are_grouped_as_they_were_labelled(real_data):
    pl = pytest.importorskip("polars")
    both = pl.len().over("symbol", "template")
    is_right = (both == pl.len().over("symbol")) & (both == pl.len().over("template"))
    logs = pl.read_parquet(real_data("log_messages.parquet")).partition_by("system")
    scores = [pl.DataFrame(Template(into="symbol")(log)).select(is_right.mean()).item() for log in logs]
    assert sum(scores) / len(scores) >= 0.85
