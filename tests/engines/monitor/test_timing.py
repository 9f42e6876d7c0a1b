"""Too slow, too fast, creeping, stalled and silent."""

import random

import pytest
from logs import cases, column, detector, in_turn, kinds, log, messages, timed
from plants import Plant

import ettflow


@pytest.fixture
def plant():
    return Plant(machines=3, jitter=0.02)


@pytest.fixture
def model(plant):
    model = detector()
    model.learn(plant.run(200, 0.02), complete=True)
    return model


def pressing(factor, keys=("m0", "m1", "m2")):
    def shape(steps, key, number):
        return [
            (name, time * (factor(number) if name == "press" and key in keys else 1)) for name, time in steps
        ]

    return shape


def once(factor):
    return pressing(lambda number: factor if number == 1 else 1, ["m0"])


def step(model, after, symbol):
    (row,) = (row for row in model.timings().to_pylist() if (row["after"], row["symbol"]) == (after, symbol))
    return row


def test_a_tight_step_may_be_too_fast_or_too_slow(plant, model):
    found = model.monitor(plant.run(3, shape=once(0.5)) + plant.run(3, shape=once(1.3)))
    assert kinds(found) == ["fast", "slow"]
    assert messages(found)[0].startswith("m0: open after press took only 4.")
    assert messages(found)[0].endswith("; it usually takes about 9.0 s")


def test_an_event_is_timed_from_the_one_that_foretells_it():
    chance, model = random.Random(1), detector()

    def run(key, done=10):
        return timed(key, start=0, other=chance.uniform(1, 5), done=chance.gauss(done, 0.05))

    model.learn([row for n in range(300) for row in run(f"k{n}")], complete=True)
    assert step(model, "start", "done")["least"] > 8
    (message,) = messages(model.monitor(run("k", done=7)))
    assert message.startswith("k: done after start took only 7.")


def test_timings_lists_the_limits_and_one_can_be_overridden(plant, model):
    learned = step(model, "press", "open")
    assert model.timings().column_names[:5] == ["after", "symbol", "count", "median", "limit"]
    assert learned["least"] < learned["median"] == pytest.approx(9, rel=0.01) and 9.3 < learned["limit"] < 11
    model.set_limit("press", "open", "1m")
    model = ettflow.loads(model.to_bytes())
    assert (step(model, "press", "open")["limit"], step(model, "press", "open")["least"]) == (
        60,
        pytest.approx(learned["least"], 0.01),
    )
    assert kinds(model.copy(silent_after="1h").monitor(plant.run(3, shape=once(5))[:30])) == []
    model.set_limit("press", "open", 8)
    found = model.monitor(events := plant.run(30))
    assert kinds(found).count("slow") >= sum(row["symbol"] == "open" for row in events) - 3
    assert messages(found)[0].endswith("its limit is 8.0 s")
    model.set_limit("press", "open")
    assert step(model, "press", "open") == learned
    with pytest.raises(ettflow.OptionError, match="no symbol 'pres'"):
        model.set_limit("pres", "open", 5)


def test_a_limit_holds_in_a_vetted_model_too():
    model = detector(vetted=True, limits=[{"after": "a", "symbol": "b", "limit": "1200ms", "least": "500ms"}])
    model.learn(cases((30, "abc")), complete=True)
    assert kinds(model.monitor(timed("m", a=0, b=0.2) + timed("k", a=0, b=1.3))) == ["fast", "slow"]


@pytest.mark.parametrize("keys", [["m0"], ["m0", "m1", "m2"]])
def test_a_slow_creep_is_one_change(plant, model, keys):
    found = model.monitor(plant.run(90, shape=pressing(lambda number: 1 + number / 400, keys))[:-40])
    told = [message for message in messages(found) if "changed: " in message]
    assert len(told) == 1 and len(found.anomalies) <= 4
    assert "changed: open after press takes about " in told[0] and "used to take 9.0 s (+" in told[0]
    assert column(model.changes(), "key") == [keys[0] if len(keys) == 1 else None]


def test_a_step_that_has_slowed_for_good_is_muted_but_a_delay_on_top_is_not(plant, model):
    model = model.copy(silent_after="1h")
    found = model.monitor(plant.run(30, shape=pressing(lambda _: 3)))
    assert kinds(found).count("changed") == 1 and kinds(found)[-1] == "changed"
    assert "slow" in kinds(
        model.monitor(plant.run(3, shape=pressing(lambda number: 6 if number == 1 else 3)))
    )
    assert messages(model.monitor(plant.run(30)))[-1].endswith(
        "over: open after press takes its usual time again"
    )


@pytest.mark.parametrize("factor", [0.5, 1.3])
def test_an_accepted_time_is_normal(plant, model, factor):
    model.accept(model.monitor(plant.run(3, shape=once(factor))).anomalies.to_pylist()[0])
    assert kinds(model.monitor(plant.run(3, shape=once(factor)))) == []


@pytest.mark.parametrize("vetted", [False, True])
def test_a_log_that_is_cut_off_with_all_in_one_state_teaches_no_rest(vetted):
    model = detector(vetted=vetted)
    model.learn(log(**{key: ["idle", "load", "run"] * 100 for key in "xyz"}), complete=True)
    model.monitor(log(1000, x=["idle", "load", "run"]))
    assert messages(model.advance(1010))[0].startswith("x: stalled in run")


@pytest.mark.parametrize("vetted", [False, True])
def test_a_step_that_mostly_takes_no_time_is_said_to(vetted):
    model = detector(vetted=vetted)
    model.learn(
        [row for n in range(1000) for row in timed(f"k{n}", a=0, b=31 * (n % 10 == 0))], complete=True
    )
    assert messages(model.monitor(timed(a=0, b=5000))) == [
        "k: b after a took 83 min; it usually takes no time"
    ]


@pytest.mark.parametrize("vetted", [False, True])
def test_a_few_milliseconds_are_not_slow(vetted):
    model = detector(vetted=vetted)
    model.learn([row for n in range(300) for row in timed(f"k{n}", a=0, b=0.002 + n / 1e6)], complete=True)
    assert kinds(model.monitor(timed(a=0, b=0.03))) == []
    assert kinds(model.monitor(timed("m", a=1, b=2))) == ["slow"]


def test_a_lost_heartbeat_is_silent_once_each_time():
    model = detector()
    model.learn(log(k=["beat"] * 500))
    for start in (1000, 2000):
        assert kinds(model.monitor(log(start, k=["beat"] * 50))) == []
        assert messages(model.advance(start + 500)) == [
            "k: silent for over 2.1 s after beat; it usually reports every 1016 ms"
        ]
        assert kinds(model.advance(start + 900)) == []


def test_a_device_is_silent_even_where_it_may_rest():
    chance, model = random.Random(1), detector()
    model.learn(
        log(k=[s for _ in range(200) for s in ["run"] + ["idle"] * int(chance.paretovariate(0.8) % 200 + 1)])
    )
    model.monitor(log(10**5, k=["run", "idle", "idle"]))
    assert kinds(model.advance(10**5 + 10)) == ["silent"]


@pytest.mark.parametrize(
    "options", [{"final": ["c"]}, {"decay": ettflow.Decay(time="10s")}], ids=["final", "decay"]
)
def test_a_device_is_silent_between_its_runs(options):
    model = detector(**options)
    model.learn([row for n in range(50) for row in log(60 * n, k="abc")])
    assert kinds(model.monitor(log(10_000, k="abc") + log(10_060, k="abc"))) == []
    assert kinds(model.advance(10_150)) == []
    assert kinds(model.advance(11_000)) == ["silent"]


@pytest.mark.parametrize(
    "options",
    [{}, {"final": ["c"]}, {"silent_after": "10m"}, {"silent_after": "1m", "final": ["c"]}],
    ids=str,
)
def test_a_case_that_has_simply_ended_is_not_silent(options):
    model = detector(**options)
    model.learn(in_turn(["abc"] * 50))
    assert kinds(model.monitor(in_turn(["abc"] * 20, name="new"))) == kinds(model.advance(10**6)) == []


def test_silent_after_holds_for_a_case_in_mid_run_and_with_little_learned():
    model = detector(silent_after="10m")
    model.learn(in_turn(["abc"] * 3), complete=True)
    model.monitor(log(k="ab"))
    assert kinds(model.advance(600)) == []
    (finding,) = model.advance(602).anomalies.to_pylist()
    assert (finding["kind"], finding["gap"], finding["time"].timestamp()) == ("silent", 600, 601)


def test_repeats_that_a_step_drops_show_that_a_key_is_talking():
    model = detector(silent_after="20s", preprocess=[ettflow.Changes("symbol", key="key")])
    model.learn(log(k="ababababab"))
    assert kinds(model.monitor(log(100, k="a" * 100))) == kinds(model.monitor(log(200, k="a" * 100))) == []
    assert kinds(model.monitor(log(300, k="aa") + log(400, k="aa"))) == ["silent"]
    assert kinds(model.advance(500)) == ["silent"]


def sensors(start, end, **periods):
    """Each reports every 10 s, and changes once in its period."""
    return [
        {"key": key, "symbol": "ab"[time // period % 2], "time": time}
        for time in range(start, end, 10)
        for key, period in periods.items()
    ]


def changing():
    return detector(preprocess=[ettflow.Changes("symbol", key="key")])


def silences(result):
    return [message for message in messages(result) if "silent" in message]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_repeats_that_a_step_drops_set_the_learned_silence_however_they_are_sliced(size, tmp_path):
    model, rows = changing(), sensors(0, 2000, door=200)
    for at in range(0, len(rows), size):
        model.learn(rows[at : at + size])
        model.save(tmp_path / "model")
        model = ettflow.load(tmp_path / "model")
    model.learn(sensors(2000, 4000, door=200), complete=True)
    assert messages(model.monitor(sensors(4000, 5000, door=200))) == []
    (message,) = messages(model.advance(5030))
    assert message == "door: silent for over 31 s after a; it usually reports every 10.0 s"


def test_silence_is_watched_where_most_devices_only_repeat_themselves():
    model, periods = changing(), {"door": 20} | {f"leak{n}": 10_000 for n in range(30)}
    model.learn(sensors(0, 2000, **periods), complete=True)
    assert silences(model.monitor(sensors(2000, 2500, **periods))) == []
    del periods["leak0"]
    assert len(silences(model.monitor(sensors(2500, 3000, **periods)))) == 1


def test_the_repeats_of_others_do_not_make_an_outage_of_a_lamps_night():
    def day(start):
        lamp = log(start, lamp="abab") + log(start + 3000, lamp="abab")
        return sensors(start, start + 3010, door=200) + lamp

    model = changing()
    model.learn(day(0), complete=True)
    assert silences(model.monitor(day(4000))) == []


def test_delays_in_the_history_are_suspects_and_hide_no_later_one(plant):
    model = detector()
    model.learn(plant.run(300, shape=pressing(lambda number: 4 if number % 33 == 7 else 1)), complete=True)
    assert "slow" in kinds(model.copy().monitor(events := plant.run(3, shape=once(4))))
    (suspect,) = (row for row in model.readiness().to_pylist() if row["check"] == "suspect")
    assert suspect["note"].startswith("open after press took 3") and suspect["false_alarm_rate"] > 0.025
    model.accept(suspect)
    assert kinds(model.monitor(events)) == [] and "suspect" not in column(model.readiness(), "check")


def test_nights_that_the_history_has_are_normal():
    def days(first, count):
        return [
            {**row, "time": 86_400 * day + 10 * row["time"]}
            for day in range(first, first + count)
            for row in log(k="abc" * 300)
        ]

    model = detector()
    model.learn(days(0, 5), complete=True)
    assert kinds(model.monitor(days(7, 3))) == []


def test_a_jam_that_keeps_reporting_is_told_by_its_time_alone():
    cycle, model = "l" * 5 + "c" * 3 + "p" * 9 + "oo" + "u" * 4, detector()
    model.learn(log(k=cycle * 300))
    jammed = cycle.replace("p", "p" * 400)
    assert kinds(model.monitor(log(m=cycle * 3 + jammed + cycle * 3))) == ["stalled", "slow"]


def test_a_key_is_not_silent_within_a_limit_that_was_set(plant, model):
    model.set_limit("press", "open", "10m")
    assert kinds(model.monitor(plant.run(3, shape=once(20)))) == []


def test_a_creep_that_goes_on_growing_is_recalled(plant, model):
    found = model.copy(silent_after="1d").monitor(
        plant.run(30, shape=pressing(lambda number: 1.2 * 1.05**number))
    )
    assert sum("still: open after press" in message for message in messages(found)) >= 2


def test_accepting_a_change_of_a_loose_step_leaves_it_a_limit():
    chance, model = random.Random(1), detector()
    model.learn(
        [row for n in range(500) for row in timed(f"k{n}", a=0, b=chance.uniform(10, 100))], complete=True
    )
    model.monitor(
        [row for n in range(40) for row in timed(f"m{n}", a=2000 * n, b=2000 * n + 1000)], complete=True
    )
    model.accept(model.changes().to_pylist()[0])
    assert kinds(model.monitor(timed(a=0, b=1200), complete=True)) == []
    assert kinds(model.monitor(timed(a=0, b=10**6), complete=True)) == ["slow"]


@pytest.mark.parametrize("vetted", [False, True])
def test_a_limit_that_was_set_outranks_what_was_accepted(vetted):
    model = detector(vetted=vetted)
    model.learn(cases((50, "ab")), complete=True)
    model.accept(model.monitor(timed(a=0, b=85), complete=True).anomalies.to_pylist()[0])
    model.set_limit("a", "b", "70s")
    assert kinds(model.monitor(timed(a=0, b=88), complete=True)) == ["slow"]


def test_a_long_case_that_has_ended_is_not_silent():
    model = detector(final=["c"], silent_after="1m")
    model.learn(in_turn(["axyc"] * 50))
    model.monitor(log(k="a" + "xy" * 400 + "c"))
    assert kinds(model.advance(10**6)) == []
