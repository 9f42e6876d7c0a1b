"""What looks the same to a person is one key or symbol, wherever it is given."""

import json
import math

import pyarrow as pa
import pytest
from engine_rig import T

import ettflow

SPELLINGS = {
    "RUN": ["RUN", "RUN ", "\tRUN\0\0\0"],
    "geöffnet": ["geöffnet", "geo\u0308ffnet"],
    "a b": ["a b", "a\xa0b"],
    "1": [1, 1.0, "1", "1.0", "1.000"],
    "0": [0, -0.0, "0.0", "-0.0"],
    "1.1": [1.1, "1.1"],
    "true": [True, "True", "TRUE"],
    "12000": [12000, 12e3],
    **{code: [code] for code in ("007", "12E3", "120E2", "1.10", "NA", "nan", "run")},
}
CASES = [(name, value) for name, values in SPELLINGS.items() for value in values]
each_spelling = pytest.mark.parametrize(("name", "value"), CASES, ids=ascii)


def read(data):
    return ettflow.Detector("state", "device").learn(data).events.select(["key", "symbol"]).to_pylist()


@each_spelling
def test_in_frames_and_files(name, value, tmp_path):
    event = {"Device": value, "STATE": value}
    (tmp_path / "log.csv").write_text(f"Device,STATE\n{value},{value}\n")
    (tmp_path / "log.json").write_text(json.dumps([event]))
    for data in (
        [event],
        [event, {"device": "x", "State": "x"}],
        tmp_path / "log.csv",
        tmp_path / "log.json",
    ):
        assert read(data)[0] == {"key": name, "symbol": name}


@each_spelling
def test_in_options_and_calls(name, value):
    steps = [ettflow.Keep("state", [value]), ettflow.Lookup("state", {value: "found"}, into="device")]
    detector = ettflow.Detector("state", "device", final=[value], preprocess=steps)
    detector.teach([value], value)
    detector.set_output("set", symbol=value)
    [event] = detector.detect({"state": [name]}).events.to_pylist()
    assert (event["key"], event["outputs"]) == ("found", sorted([name, "set"]))


@each_spelling
def test_in_the_daemon(name, value, bench):
    lessons = ", ".join(f'{{ sequence = ["{each}"], output = "{each}" }}' for each in SPELLINGS)
    engine = bench(f'[streams.s]\n[detectors.d]\nstreams = ["s"]\nsymbol = "value"\nteach = [{lessons}]')
    assert engine.turn(s={"Value": value}) == [(None, name)]
    assert engine.turn(s=str(value)) == [(None, name)]
    assert engine.turn(s=json.dumps({"value": value}) + "\0" * 9) == [(None, name)]


@pytest.mark.parametrize("value", [None, "", " ", "\0", math.nan], ids=ascii)
def test_what_is_missing(value):
    with pytest.warns(ettflow.SkippedRowsWarning):
        assert read([{"device": "a", "state": value}]) == [{"key": "a", "symbol": None}]
    with pytest.raises(ettflow.OptionError, match="null or blank"):
        ettflow.Detector("state").teach(["a", value], "x")


def test_a_lookup_finds_codes_and_keeps_what_it_adds_as_written(tmp_path, bench):
    (tmp_path / "codes.csv").write_text("code,firmware,limit\n1.0,1.10,80\n2.0,1.1,90.5\n3.0,12E3,\n")
    found = ettflow.Lookup("code", tmp_path / "codes.csv")({"code": [1, 2, 3]}).to_pydict()
    assert (found["firmware"], found["limit"]) == (["1.10", "1.1", "12E3"], [80, 90.5, None])
    engine = bench("""
        [streams.s]
        preprocess = [{ type = "lookup", column = "code", table = "codes.csv" }]
        [detectors.d]
        streams = ["s"]
        symbol = "firmware"
        teach = [{ sequence = ["1.10", "1.1", "12E3"], output = "all" }]
    """)
    assert engine.turn(s=[{"code": 1}, {"code": "2"}, {"code": 3.0}]) == [(None, "all")]


@pytest.mark.parametrize(
    ("time", "options"),
    [
        ("20270115T080000Z", {}),
        ("15.01.2027 09:00", {"timezone": "Europe/Berlin"}),
        (T, {"time_format": "epoch"}),
        (str(T * 1000), {"time_format": "epoch", "time_unit": "ms"}),
        (46402 + 1 / 3, {"time_format": "excel"}),
    ],
)
def test_a_time_is_the_same_in_the_library_and_the_daemon(time, options, bench):
    times = ettflow.Detector("state", time="ts", **options).learn([{"state": "a", "ts": time}]).events["time"]
    assert times.cast(pa.int64()).to_pylist() == [T * 10**9]
    keys = "".join(f'{name} = "{value}"\n' for name, value in options.items())
    engine = bench(f"""
        [streams.s]
        time = "ts"
        {keys}
        [detectors.d]
        streams = ["s"]
        symbol = "state"
        teach = [{{ sequence = ["a"], output = "a" }}]
    """)
    engine.turn(3, s={"state": "a", "ts": time})
    engine.turn(30)
    assert engine.times() == [(None, 0)]
