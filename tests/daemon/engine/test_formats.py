"""Payloads and times as devices really send them."""

import json

import pytest
from daemon_rig import PAIRS
from inputs import INPUTS
from seeing import RECORDED, seen, watching

import ettflow

LOGIN = r"^(?P<time>\S+) (?P<host>\S+) (?P<program>\w+)\[\d+\]: (?P<word>\w+) for (?P<user>\w+)"
BERLIN = 'time = "ts"\ntimezone = "Europe/Berlin"\n'


@pytest.fixture
def watch(bench, tmp_path):
    return lambda options, fields: watching(bench, tmp_path, options, *fields.split())


@pytest.mark.parametrize(
    ("name", "options", "fields", "expected"),
    [
        (
            "payload-kepware.json",
            'explode = "values"\ntime = "t"\ntime_unit = "ms"',
            "id v q",
            "Line1.Press1.State run true 08:00:00; Line1.Press2.State run true 08:00:01; "
            "Line1.Press1.State stop true 08:00:02; Line1.Press2.State 0 false 08:00:03",
        ),
        (
            "payload-opcua-pubsub.json",
            'explode = "Messages"\ntime = "Timestamp"',
            "PublisherId DataSetWriterId Payload.State.Value",
            "cell-3 1 run 08:00:00; cell-3 2 run 08:00:01; cell-3 1 stop 08:00:02",
        ),
        (
            "payload-telegraf-batch.json",
            'explode = "metrics"\ntime = "timestamp"',
            "tags.device fields.state",
            "press-1 run 08:00:00; press-1 stop 08:00:01",
        ),
        (
            "payload-shelly-events.json",
            'explode = "params.events"\ntime = "ts"',
            "src event",
            "wall-switch-1 btn_up 08:00:00; wall-switch-1 double_push 08:00:00",
        ),
        (
            "payload-line-protocol.txt",
            'format = "influx"',
            "measurement device state cycles ok",
            "machine press 1 run 12 08:00:00; machine press 1 stop 13 false 08:00:01",
        ),
        (
            "payload-log-lines.log",
            f"pattern = '{LOGIN}'\ntime = 'time'",
            "host user word",
            "gw-1 operator failed 08:00:00; gw-1 operator failed 08:00:02; gw-1 operator accepted 08:00:05",
        ),
        ("time-basic-iso.jsonl", 'time = "ts"', "state", "run 08:00:00; stop 08:00:01"),
        (
            "time-format-excel.jsonl",
            'time = "ts"\ntime_format = "excel"',
            "state",
            "run 06:00:00; stop 12:00:00",
        ),
        (
            "time-repeated-hour.jsonl",
            BERLIN,
            "state",
            "run 23:50:00; run 23:55:00; stop 00:40:00; stop 00:45:00; "
            "idle 01:10:00; idle 01:15:00; run 02:05:00; run 02:10:00",
        ),
    ],
)
def test_each_input_gives_its_events(watch, name, options, fields, expected):
    engine = watch(RECORDED + options, fields)
    engine.turn(s=(INPUTS / name).read_bytes())
    assert ("; ".join(seen(engine)), engine.dead_letters) == (expected, [])


def test_the_year_one_is_no_end(bench):
    engine = bench(
        f'[streams.s]\nexplode = "alerts"\ntime = "startsAt"\n{RECORDED}[detectors.d]\nstreams = ["s"]\n'
        'key = "labels.instance"\nsymbol = "labels.alertname"\nend = "endsAt"\n'
        'teach = [{ sequence = ["DiskSlow", "ReplicaLag"], output = "both" }]'
    )
    assert engine.turn(s=(INPUTS / "payload-alertmanager.json").read_bytes()) == [("db-1", "both")]


def test_a_reject_names_the_list_and_is_replayed_once_that_is_exploded(bench):
    text = '[detectors.d]\nstreams = ["s"]\nkey = "id"\nsymbol = "v"\n'
    text += 'teach = [{ sequence = ["run", "stop"], output = "o" }]\n[streams.s]\n'
    engine = bench(text)
    engine.turn(s=(INPUTS / "payload-kepware.json").read_bytes())
    assert engine.dead_letters[0].detail.endswith("'v': give the stream explode = \"values\"")
    engine.configure(text + 'explode = "values"')
    assert engine.replay() == [("Line1.Press1.State", "o")]


def test_a_line_that_was_decoded_is_replayed_as_its_event(bench):
    text = (
        '[streams.s]\nformat = "influx"\nlateness = "0s"\n[detectors.d]\nstreams = ["s"]\nsymbol = "state"\n'
    )
    text += 'teach = [{ sequence = ["run", "stop"], output = "o" }]\n'
    engine = bench(text + 'key = "devise"')
    engine.turn(s=(INPUTS / "payload-line-protocol.txt").read_bytes() + b"# a comment\nno fields\n")
    assert sorted(engine.reasons()) == ["bad_payload", "no_key", "no_key"]
    engine.configure(text + 'key = "device"')
    assert (engine.replay(), engine.reasons()) == ([("press 1", "o")], ["bad_payload"])


@pytest.mark.parametrize("digits", [0, 3, 6, 9])
def test_influx_times_may_be_of_any_precision(watch, digits):
    engine = watch(RECORDED + 'format = "influx"', "f")
    engine.turn(s=f"m f=1 1768464007{'0' * digits}")
    assert seen(engine, 0) == ["1 2026-01-15T08:00:07"]


def test_a_line_that_does_not_match_joins_the_one_before_or_is_a_dead_letter(watch):
    engine = watch("pattern = '^(?P<level>[A-Z]+) '", "level value")
    engine.turn(s="  at first\nERROR boom\n  at main\nINFO well")
    assert seen(engine, 0, 0) == ["ERROR ERROR boom\n  at main", "INFO INFO well"]
    assert [letter.payload for letter in engine.dead_letters] == [b"  at first"]


@pytest.mark.parametrize("options", ["", 'format = "text"'])
def test_bare_lines_are_an_event_each(watch, options):
    engine = watch(options, "value")
    engine.turn(s=(INPUTS / "payload-bare-lines.txt").read_bytes())
    engine.turn(s="[warn] door open")
    assert seen(engine, 0, 0) == ["run", "stop", "run", "stop", "[warn] door open"]


def test_each_format_is_checked_and_counted_over_http(daemon):
    daemon.start(
        f'[streams.s]\nexplode = "all"\n[streams.lines]\nformat = "text"\n'
        f'[streams.points]\nformat = "influx"\n[streams.edge]\nformat = "sparkplug"\n{PAIRS}'
    )
    bodies = {"s": '{"all": [1, 2, 3]}', "lines": "{ not JSON\nat all", "points": "m f=1\nm"}
    assert [tuple(daemon.offer(stream, body).json().values()) for stream, body in bodies.items()] == [
        (3, 0),
        (2, 0),
        (1, 1),
    ]
    assert [daemon.offer(stream, "{}").status for stream in ("points", "edge")] == [400, 400]


def test_senml_that_must_not_be_read_is_refused(watch):
    engine = watch("", "n value")
    for pack in (INPUTS / "payload-senml-unknown.jsonl").read_text().splitlines():
        engine.turn(s=pack)
    engine.turn(s=[{"bn": "a:", "bver": 10, "n": "t", "v": 1}])
    assert seen(engine, 0, 0) == ["a:t 1"]
    assert ["bver is 99" in engine.dead_letters[0].detail, "'scale_'" in engine.dead_letters[1].detail] == [
        True
    ] * 2


def publish(engine, name):
    for line in (INPUTS / name).read_text().splitlines():
        topic, payload = line.split("\t")
        engine.turn(topic=topic, s=payload)


def test_a_last_level_may_span_slashes(watch):
    engine = watch('topics = ["zigbee2mqtt/{device#}"]', "device")
    publish(engine, "payload-names-with-slashes.tsv")
    assert seen(engine, 0, 0) == ["porch door", "cellar/door", "upstairs/bath/window"]
    with pytest.raises(ettflow.OptionError, match="the last"):
        watch('topics = ["{device#}/state"]', "device")


def test_a_topic_for_each_tag_is_pivoted(bench, tmp_path):
    rule = "define stream s (device string, state string, celsius int); from s select * insert into Seen;"
    (tmp_path / "r.siddhi").write_text(rule)
    engine = bench(
        '[rules.r]\nfile = "r.siddhi"\n[streams.s]\ntopics = ["plant/{device}/{tag}"]\n'
        'preprocess = [{ type = "pivot", column = "tag", into = ["state", "celsius"], key = "device" }]'
    )
    publish(engine, "payload-topic-per-tag.tsv")
    assert (
        "; ".join(seen(engine, 0, 0))
        == "press-1 run; press-1 run 71; press-2 stop; press-1 run 88; press-1 stop 88"
    )
    assert json.loads(engine.pipeline.missing_fields()) == []


def shaping(bench, stream, detector):
    return bench(f'[streams.s]\ntime = "ts"\n{RECORDED}{stream}\n[detectors.d]\nstreams = ["s"]\n{detector}')


def test_a_wide_message_is_unpivoted(bench):
    engine = shaping(
        bench,
        'preprocess = [{ type = "unpivot" }]',
        'key = "name"\nsymbol = "value"\nteach = [{ sequence = [1, 2], output = "o" }]',
    )
    assert engine.turn(s=[{"ts": 1, "a": 1, "b": 2}, {"ts": 2, "a": 2, "b": 1}]) == [("a", "o")]


def test_runs_and_the_time_of_day_go_by_the_streams_times(bench):
    engine = shaping(
        bench,
        'preprocess = [{ type = "runs", key = "device", after = "1h" }]',
        'key = "run"\nsymbol = ["state", { type = "time_of_day", timezone = "Asia/Tokyo" }]\n'
        'teach = [{ sequence = ["door|night", "lamp|night"], output = "o" }]',
    )
    for clock, state in [("03:00", "door"), ("03:01", "lamp"), ("14:00", "door"), ("16:00", "lamp")]:
        assert engine.turn(s={"device": "a", "state": state, "ts": f"2026-01-15T{clock}Z"}) == []
    late = [{"device": "a", "state": state, "ts": "2026-01-15T16:30Z"} for state in ("door", "lamp")]
    assert engine.turn(s=late) == [("a#3", "o")]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (["20260115"], ["2026-01-14T23:00"]),
        (["Thu, 15 Jan 2026 08:00:00 GMT"], ["2026-01-15T08:00"]),
        (["2025-10-26 02:40:00 CEST", "2025-10-26 02:10:00 CET"], ["2025-10-26T00:40", "2025-10-26T01:10"]),
        (["Dec 31 23:59:58", "Jan  1 00:00:03"], ["2026-12-31T22:59", "2026-12-31T23:00"]),
    ],
)
def test_a_recorded_stream_reads_what_a_file_does(watch, sent, expected):
    engine = watch(RECORDED + BERLIN, "state")
    engine.turn(s=[{"ts": time} for time in sent])
    assert seen(engine, 0, 16) == expected


def test_devices_that_take_turns_through_the_repeated_hour_keep_their_order_across_restarts(watch):
    engine = watch(RECORDED + BERLIN + 'id = ["device"]', "device")
    for device, clock in zip(
        "ababcab", ["02:10", "02:50", "02:03", "02:06", "02:20", "02:55", "03:00"], strict=True
    ):
        engine.turn(s={"device": device, "ts": f"2025-10-26 {clock}"})
    assert seen(engine, 11, 16) == [
        "a 00:10",
        "b 00:50",
        "a 01:03",
        "b 01:06",
        "c 01:20",
        "a 01:55",
        "b 02:00",
    ]


@pytest.mark.parametrize(
    ("options", "time", "words"),
    [
        ("", 1768464000000, "set time_unit"),
        ("", "2026-01-15 08:00 CST", "letters CST"),
        ('time_format = "%H:%M"', "08:00", "no date"),
    ],
)
def test_a_time_that_cannot_be_placed_says_why(watch, options, time, words):
    engine = watch(RECORDED + BERLIN + options, "state")
    engine.turn(s={"ts": time})
    assert [words in letter.detail for letter in engine.dead_letters] == [True]


def test_a_status_in_place_of_a_number_is_counted_and_a_stranger_is_a_dead_letter(bench):
    engine = bench(
        '[streams.s]\n[detectors.d]\nstreams = ["s"]\nteach = [{ sequence = [1, 2], output = "o" }]\n'
        'classifier = { type = "bins", column = "value", edges = [80] }'
    )
    assert engine.turn(s=["20", "Bad", "I/O Timeout", "unavailable", "12 kg", "90"]) == [(None, "o")]
    assert (engine.figures["skipped_events", "d"], engine.reasons()) == (3, ["bad_value"])


def test_an_event_that_is_only_out_of_order_is_of_the_same_pass(watch):
    engine = watch(BERLIN + 'clock = "recorded"\nlateness = "10m"', "state")
    clocks = ["02:10", "02:17", "02:11", "02:50", "02:05", "03:30"]
    engine.turn(s=[{"ts": f"2025-10-26 {clock}"} for clock in clocks])
    assert seen(engine, 11, 16) == ["00:10", "00:11", "00:17", "00:50", "01:05"]


def test_a_recording_with_no_years_may_pass_today(watch):
    engine = watch(RECORDED + 'time = "ts"', "state")
    engine.turn(s=[{"ts": f"Jan {day} 08:00:00"} for day in (16, 19, 25)])
    assert seen(engine, 0, 10) == ["2027-01-16", "2027-01-19", "2027-01-25"]


def test_a_mended_pattern_matches_its_dead_letters_again(bench):
    text = '[detectors.d]\nstreams = ["s"]\nkey = "user"\nsymbol = "value"\n'
    text += "teach = [{ sequence = ['in'], output = 'o' }]\n[streams.s]\n"
    text += "pattern = '(?P<usr>\\w+) (?P<value>\\w+)'"
    engine = bench(text)
    engine.turn(s="ops in")
    engine.configure(text.replace("<usr>", "<user>"))
    assert engine.replay() == [("ops", "o")]


def test_an_influx_field_named_time_is_kept(watch):
    engine = watch('format = "influx"', "time_1")
    engine.turn(s="m time=12.5")
    assert seen(engine, 0, 0) == ["12.5"]


def test_states_that_sound_like_missing_readings_are_carried_to_rules(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text("define stream s (state string); from s select * insert into Seen;")
    carry = 'preprocess = [{ type = "carry", column = "state", key = [] }]'
    engine = bench(f'[rules.r]\nfile = "r.siddhi"\n[streams.s]\n{carry}')
    engine.turn(s=[{"state": state} for state in ("run", "fault", "unknown", None)])
    assert seen(engine, 0, 0) == ["run", "fault", "unknown", "unknown"]


def test_a_detector_whose_steps_drop_everything_says_so_and_goes_on_learning(bench):
    keep = 'preprocess = [{ type = "keep", column = "name", values = ["State"] }]'
    engine = shaping(bench, keep, 'symbol = "value"\nlearn_for = "10s"')
    engine.restarts = False
    engine.turn(s=[{"ts": at, "name": "Line1/State", "value": "run"} for at in range(30)])
    assert "has learned nothing" in engine.log
    assert (engine.summary("d")["mode"], len(engine.pipeline.warnings())) == ("learn", 1)
    engine.turn(s={"ts": 30, "name": "State", "value": "run"})
    assert engine.pipeline.warnings() == []


def test_a_step_of_the_clock_is_no_pause_between_runs(bench):
    engine = bench(
        '[streams.s]\npreprocess = [{ type = "runs", key = [], after = "1m" }]\n[detectors.d]\n'
        'streams = ["s"]\nkey = "run"\nsymbol = "value"\nteach = [{ sequence = ["a", "b"], output = "o" }]'
    )
    engine.turn(1, s="a")
    engine.step(3600)
    engine.turn(3)
    assert engine.turn(5, s="b") == [("#1", "o")]
