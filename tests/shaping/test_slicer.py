import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from ettflow import DataError, ModelFileError, OptionError, Slicer, Stream
from ettflow._core import seal

S = 10**9
LIVE = Stream(lateness="2s", idle_after="10s")


def times(slices):
    return {name: table["ts"].to_pylist() for name, table in slices.items()}


def push(slicer, stream, *seconds, now=None):
    return slicer.push(stream, {"ts": list(seconds)}, now and now * S)["ts"].to_pylist()


def arrivals(rng, lateness):
    """Pushes of (stream, rows), in which no row is further behind its stream's latest than is allowed."""
    queues = {}
    for name, allowed in lateness.items():
        rows = [{"ts": rng.randrange(200), "id": f"{name}{n}"} for n in range(rng.randrange(1, 120))]
        queues[name] = sorted(rows, key=lambda row: row["ts"] + rng.randint(0, allowed))
    while queues:
        name, size = rng.choice(sorted(queues)), rng.choice([1, 1, 2, 5, 90])
        yield name, queues[name][:size]
        queues[name] = queues[name][size:]
        if not queues[name]:
            del queues[name]


@pytest.mark.parametrize("seed", range(60))
def test_output_is_sorted_and_complete_for_any_arrival_order_within_the_lateness(seed):
    rng = random.Random(seed)
    lateness = {name: rng.choice([0, 1, 7, 50]) for name in "abc"[: rng.randint(1, 3)]}
    streams = {name: Stream(f"{s}s", recorded=rng.random() < 0.5) for name, s in lateness.items()}
    slicer, sent, slices = Slicer(streams, "ts"), {name: [] for name in streams}, []
    for name, rows in arrivals(rng, lateness):
        sent[name] += rows
        assert len(slicer.push(name, rows, now=1000 * S)) == 0
        if rng.random() < 0.2:
            snapshot, slicer = slicer.snapshot(), Slicer(streams, "ts")
            slicer.restore(snapshot)
        if rng.random() < 0.7:
            slices.append(slicer.release(now=1000 * S))
            if all(sent.values()):
                assert slicer.watermark == min(max(r["ts"] for r in sent[n]) - lateness[n] for n in sent) * S
                waiting = sum(row["ts"] * S > slicer.watermark for rows in sent.values() for row in rows)
                assert slicer.buffered == waiting
    slices.append(slicer.flush())

    assert slicer.buffered == 0
    in_turn = [time for piece in slices for time in sorted(sum(times(piece).values(), []))]  # noqa: RUF017
    assert in_turn == sorted(in_turn)
    for name, rows in sent.items():
        released = [row for piece in slices if name in piece for row in piece[name].to_pylist()]
        assert released == sorted(rows, key=lambda row: row["ts"])


@pytest.mark.parametrize("seed", range(40))
def test_any_calls_lose_no_row_and_replay_alike_from_a_snapshot(seed):
    rng = random.Random(seed)
    streams = {"a": LIVE, "b": Stream("0s", "3s"), "c": Stream("5s", "4s", recorded=True)}
    slicer, twin = Slicer(streams, "ts"), Slicer(streams, "ts")
    now, sent, out, watermark = 100, 0, [], 0
    for _ in range(150):
        now += rng.choice([0, 0, 1, 1, 2, 15])
        name, rows = rng.choice("abc"), []
        for _ in range(rng.randrange(4)):
            rows.append({"ts": now + rng.randint(-8, 8), "id": sent + len(rows), rng.choice("xxy"): 1})
        call, *arguments = rng.choice(
            [
                ("push", name, rows),
                ("release",),
                ("release",),
                ("hold", name),
                ("promise", name, (now - 3) * S),
            ]
        )
        result = getattr(slicer, call)(*arguments, now=now * S)
        assert result == getattr(twin, call)(*arguments, now=now * S)
        if call == "push" and rows:
            sent += len(rows)
            out += result["id"].to_pylist()
            assert result["id"].to_pylist() == [row["id"] for row in rows if row["ts"] * S < watermark]
        elif call == "release":
            out += [id for table in result.values() for id in table["id"].to_pylist()]
            assert all(watermark <= t * S <= slicer.watermark for ts in times(result).values() for t in ts)
        assert watermark <= (slicer.watermark or 0) <= now * S
        watermark = slicer.watermark or 0
        snapshot, twin = twin.snapshot(), Slicer(streams, "ts")
        twin.restore(snapshot)
    out += [id for table in slicer.flush().values() for id in table["id"].to_pylist()]
    assert sorted(out) == list(range(sent))


def test_a_silent_stream_holds_the_others_back_until_it_is_idle():
    slicer = Slicer({"busy": LIVE, "silent": LIVE}, "ts")
    push(slicer, "busy", 100, now=100)
    assert slicer.release(100 * S) == {}
    push(slicer, "busy", 109, now=109)
    assert slicer.release(109 * S) == {}
    assert times(slicer.release(110 * S)) == {"busy": [100]}
    assert slicer.watermark == 107 * S


def test_with_all_idle_the_last_rows_go_and_time_goes_on_from_them():
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 50, now=100)  # its clock is behind
    assert slicer.release(109 * S) == {}
    assert times(slicer.release(110 * S)) == {"a": [50]}
    slicer.release(160 * S)
    assert slicer.watermark == (50 + 60 - 2) * S
    assert push(slicer, "a", 109, now=160) == []


def test_idleness_releases_the_last_rows_even_within_a_long_lateness():
    slicer = Slicer({"a": Stream("1h", "1s")}, "ts")
    push(slicer, "a", 100, now=100)
    assert times(slicer.release(101 * S)) == {"a": [100]}


def test_a_recorded_stream_moves_only_with_its_events():
    slicer = Slicer({"a": Stream("2s", "10s", recorded=True)}, "ts")
    push(slicer, "a", 5000, 5001, now=100)
    assert times(slicer.release(9000 * S)) == {"a": [5000, 5001]}
    assert slicer.watermark == 5001 * S


def test_one_fast_device_does_not_make_the_rest_late():
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 160, now=100)
    for now in (100, 105, 130):
        slicer.release(now * S)
        assert push(slicer, "a", now - 2, now=now) == []
    slicer.release(150 * S)
    assert (slicer.watermark, slicer.buffered) == (148 * S, 1)


def test_time_when_nobody_listened_is_not_silence():
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 100, now=100)
    slicer.release(130 * S)
    slicer.hold("a", 5000 * S)
    slicer.release(5009 * S)
    assert slicer.watermark == 128 * S
    slicer.release(5010 * S)
    assert slicer.watermark == 138 * S


def test_a_clock_that_is_set_back_stalls_nothing():
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 100, now=9000)
    slicer.release(100 * S)
    assert times(slicer.release(110 * S)) == {"a": [100]}


def test_a_promise_moves_the_watermark_with_no_lateness():
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 100, now=100)
    slicer.promise("a", datetime.fromtimestamp(100, UTC), now=100 * S)
    assert times(slicer.release(datetime.fromtimestamp(100, UTC))) == {"a": [100]}


def test_rows_with_no_time_come_back():
    slicer = Slicer({"a": Stream(recorded=True)}, "ts")
    assert push(slicer, "a", None) == [None]
    assert push(slicer, "a", 5, None) == [None]
    assert times(slicer.release()) == {"a": [5]}


def test_columns_may_come_and_go_and_change_type():
    slicer = Slicer({"a": Stream(recorded=True)}, "ts")
    for row in [{"ts": 3, "v": 20, "w": [1]}, {"ts": 2.5, "v": "ON"}, {"ts": 1, "w": {"x": 1}}]:
        slicer.push("a", [row])
    slicer.push("a", pa.table({"ts": [4], "v": pa.array(["view"], pa.string_view())}))
    assert slicer.flush()["a"].to_pydict() == {
        "ts": [1, 2.5, 3, 4],
        "v": [None, "ON", "20", "view"],
        "w": ['{"x":1}', None, "[1]", None],
    }


def test_a_few_waiting_rows_do_not_keep_their_whole_batch():
    slicer, before = Slicer({"a": LIVE}, "ts"), pa.total_allocated_bytes()
    slicer.push("a", pa.table({"ts": [1] * 100_000 + [999]}), 100 * S)
    slicer.release(100 * S)
    assert slicer.buffered == 1
    assert pa.total_allocated_bytes() - before < 10_000


def test_restoring_with_other_streams_keeps_every_row():
    old = Slicer({"kept": LIVE, "removed": LIVE}, "ts")
    push(old, "kept", 100, now=100)
    push(old, "removed", 99, now=100)
    new = Slicer({"kept": Stream(), "added": Stream()}, "ts")
    new.restore(old.snapshot())
    push(new, "added", 101, now=101)
    assert times(new.release(101 * S)) == {"kept": [100], "removed": [99]}


@pytest.mark.parametrize(
    "snapshot",
    [
        b"",
        seal("rules", "{}", {}),
        seal("slicer", "{}", {}),
        seal("slicer", "{}", {"state": b"not a state"}),
    ],
    ids=["empty", "kind", "section", "content"],
)
def test_a_bad_snapshot_is_refused_and_changes_nothing(snapshot):
    slicer = Slicer({"a": LIVE}, "ts")
    push(slicer, "a", 100, now=100)
    before = slicer.snapshot()
    with pytest.raises(ModelFileError):
        slicer.restore(snapshot)
    assert slicer.snapshot() == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.push("b", {"ts": [1]}, 0), OptionError, "no stream 'b'; the streams are 'a'"),
        (lambda s: s.push("a", {"ts": [1]}), OptionError, "now must be"),
        (lambda s: s.release(1.5), OptionError, "time_ns"),
        (lambda s: s.push("a", {"at": [1]}, 0), DataError, "no column 'ts'"),
        (lambda s: s.push("a", {"ts": ["noon"]}, 0), DataError, "noon"),
        (lambda s: Slicer({"a": Stream(lateness=5)}, "ts"), OptionError, "lateness must be a duration"),
        (lambda s: Slicer({"a": "5s"}, "ts"), OptionError, "must be a Stream"),
        (lambda s: Slicer({}, "ts"), OptionError, "at least one"),
    ],
)
def test_mistakes_are_named_and_change_nothing(call, error, message):
    slicer = Slicer({"a": LIVE}, "ts")
    before = slicer.snapshot()
    with pytest.raises(error, match=message):
        call(slicer)
    assert slicer.snapshot() == before
