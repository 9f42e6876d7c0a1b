"""What brokers other than Mosquitto do, and Mosquitto at its worst."""

import signal
import time

import pytest
from broker_rig import PUBLISH, SUBSCRIBE, framed
from daemon_rig import PAIRS, Daemon, events, wait_for

STREAM = '[streams.s]\ntopics = ["plant/{device}/state"]\nfields = { state = "value" }\n'
RULES = '[rules.r]\nfile = "r.siddhi"\n'
ECHO = "define stream s (state string); from s select state insert into Seen;"
SILENT = """
define stream s (device string);
partition with (device of s) begin
  from every a=s -> not s for 4 sec select a.device insert into Silent;
end;
"""
SINK = '[sinks.out]\ntype = "mqtt"\nretain = true\n'


def echoing(daemon, section, stream=STREAM):
    daemon.write("r.siddhi", ECHO)
    return daemon.start(section + stream + RULES, until="/healthz")


def seen(daemon, last="end"):
    def states():
        return [alert["data"]["state"] for alert in daemon.alerts()]

    wait_for(lambda: last in states())
    return states()[:-1]


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    ("first", "again", "taken", "ambiguous"),
    [
        ("a b c d e", "d e", "", 0),
        ("on off x y z", "on off", "on off", 0),
        ("a b c", "b c d", "d", 0),
        ("a x x", "x", "x", 1),
    ],
)
def test_a_broker_that_renumbers(scripted, daemon, first, again, taken, ambiguous, is_killed):
    echoing(daemon, scripted.section)
    scripted.next().accept(resumed=False).deliver(first.split())
    if is_killed:
        daemon.kill()
        daemon.start(until=None)
    scripted.next().accept().deliver(again.split(), dup=True).deliver(["end"], 9)
    wait_for(lambda: daemon.answers("/readyz"))
    assert seen(daemon) == f"{first} {taken}".split()
    assert daemon.metric("mqtt_ambiguous_total") == ambiguous


def test_a_redelivery_that_is_longer_than_the_window(scripted, daemon):
    echoing(daemon, scripted.section)
    sent = [f"v{number}" for number in range(50)]
    scripted.next().accept(resumed=False).deliver(sent)
    session = scripted.next().accept()
    for start in range(15, 50, 10):
        session.deliver(sent[start : start + 10], start - 14, dup=True)
    session.deliver(["end"], 36)
    assert seen(daemon) == sent


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_mosquitto_goes_back_to_its_last_save(broker, daemon, protocol):
    echoing(daemon, f'{broker.start().section}protocol = "{protocol}"\n')
    wait_for(lambda: daemon.answers("/readyz"))
    daemon.stop()
    sent = [("plant/m1/state", f"v{number}") for number in range(130)]
    broker.publish(*sent[:100])
    broker.process.send_signal(signal.SIGUSR1)
    wait_for((broker.folder / "mosquitto.db").exists)
    daemon.start()
    broker.publish(*sent[100:])
    daemon.alerts(130)
    daemon.reload()  # its checkpoint trims the journal
    broker.kill()
    broker.start().publish(("plant/m1/state", "end"))
    assert seen(daemon) == [state for _, state in sent]
    assert daemon.metric("mqtt_ignored_total", reason="redelivered") == 100


@pytest.mark.parametrize("is_saved", [True, False], ids=["the old", "new ones"])
def test_after_its_power_cut_a_cycle_is_dropped_only_if_it_had_been_queued(broker, daemon, is_saved):
    cycle = [("plant/m1/state", state) for state in "ab" * 20]
    daemon.start(broker.start().section + STREAM + PAIRS).stop()
    broker.publish(*cycle * is_saved)
    broker.process.send_signal(signal.SIGUSR1)
    wait_for((broker.folder / "mosquitto.db").exists)
    daemon.start()
    broker.publish(*cycle * (not is_saved))
    daemon.alerts(20)
    daemon.kill()
    broker.kill()
    broker.start().publish(*cycle * (not is_saved))
    daemon.start()
    wait_for(lambda: daemon.metric("mqtt_ignored_total" if is_saved else "mqtt_ambiguous_total") == 40)
    wait_for(lambda: daemon.metric("events_total") == (40 if is_saved else 80))


def test_a_late_suback_ends_no_connection(scripted, daemon):
    daemon.start(f'{scripted.section}keepalive = "1s"\n{STREAM}{PAIRS}', until="/healthz")
    session = scripted.next()
    session.grants = session.answers_pings = False
    subscription = session.accept().next(SUBSCRIBE)
    for _ in range(110):  # a backlog that takes longer than any timeout of the libraries
        session.write(session.packed(["a"] * 100, qos=0))
        time.sleep(0.1)
    assert daemon.get("/readyz").status == 503
    session.answers_pings = True
    session.grant(subscription)
    wait_for(lambda: daemon.answers("/readyz"))
    assert daemon.metric("events_total") == daemon.metric("mqtt_qos0_total") == 11_000
    assert (daemon.log.count("QoS 0"), "no connection" in daemon.log) == (1, False)


@pytest.mark.parametrize("outage", ["restart", "no answer", "long backlog"])
def test_time_in_which_we_do_not_listen_is_no_silence(scripted, daemon, outage):
    daemon.write("r.siddhi", SILENT)
    daemon.start(f'{scripted.section}keepalive = "8s"\n{STREAM}{RULES}', until="/healthz")
    session, began = scripted.next().accept(resumed=False).deliver(["a"]), time.monotonic()
    if outage == "restart":
        daemon.kill()
    elif outage == "no answer":
        wait_for(lambda: session.pings)
        session.answers_pings = False
    else:
        session = scripted.next().accept()
    while time.monotonic() < began + 7:
        if outage == "long backlog":
            session.write(session.packed(["a"] * 20, topic="plant/other/state", qos=0))
        time.sleep(0.005)
    if outage == "restart":
        daemon.start(until="/healthz")
        session = scripted.next().accept()
    else:
        assert daemon.get("/readyz").status == 503
    session.answers_pings, back = True, time.monotonic()
    session.deliver(["b"], 2)
    assert (daemon.alerts(1)[0]["output"], time.monotonic() - back > 3.5) == ("Silent", True)


def test_nor_is_the_time_before_a_dead_link_is_noticed(scripted, daemon):
    daemon.write("r.siddhi", SILENT.replace("4 sec", "1 sec"))
    daemon.start(scripted.section + STREAM + RULES, until="/healthz")
    session = scripted.next().accept(resumed=False)
    wait_for(lambda: session.pings > 1)
    session.answers_pings = False
    session.deliver(["a"])
    wait_for(lambda: b"does not answer" in daemon.get("/readyz").body)
    assert daemon.alerts() == []


def test_a_feed_that_is_never_silent_is_no_backlog(scripted, daemon):
    daemon.start(f'{scripted.section}{STREAM}time = "ts"\nlateness = "0s"\n{PAIRS}', until="/healthz")
    session = scripted.next().accept()
    session.deliver([{"value": state, "ts": time.time()} for state in "ab"])
    ids = iter(range(3, 2**16))
    wait_for(lambda: session.deliver([{"value": "c", "ts": time.time()}], next(ids)) and daemon.alerts(), 15)


def test_nor_is_one_that_comes_in_bursts(scripted, daemon):
    daemon.start(f'{scripted.section}{STREAM}time = "ts"\nlateness = "0s"\n{PAIRS}', until="/healthz")
    session = scripted.next().accept()
    session.deliver([{"value": state, "ts": time.time()} for state in "ab"])

    def burst():
        session.write(session.packed([{"value": "c", "ts": time.time(), "pad": "x" * 1000}] * 100, qos=0))
        time.sleep(0.15)

    wait_for(lambda: burst() or daemon.alerts(), 15)


def test_a_refused_filter_is_no_silence_and_is_asked_for_again(scripted, daemon):
    daemon.write("r.siddhi", SILENT.replace("4 sec", "2 sec"))
    daemon.start(scripted.section + STREAM + RULES, until="/healthz")
    scripted.next().accept(resumed=False).deliver(["a"])
    session = scripted.next()
    session.grants = False
    session.write(framed(0x90, session.accept().next(SUBSCRIBE).id + b"\0\x87"))
    wait_for(lambda: session.pings >= 6)
    assert (b"the broker refuses plant/+/state" in daemon.get("/readyz").body, daemon.alerts()) == (True, [])
    session.grants, back = True, time.monotonic()
    assert daemon.reload()
    assert (len(daemon.alerts(1)), time.monotonic() - back > 1) == (1, True)


def test_the_brokers_terms_are_kept(scripted, daemon):
    """Receive Maximum 2, Server Keep Alive 1 s, and no retained messages."""
    daemon.start(f"{scripted.section}[streams.s]\n{PAIRS}{SINK}", until="/healthz")
    terms = b"\x21\0\2" + b"\x13\0\1" + b"\x25\0"
    sessions = [scripted.next(closing=False).accept(False, terms) for _ in range(2)]
    daemon.post("s", events("m1", "ab" * 5))
    sink = wait_for(lambda: next((each for each in sessions if each.has_more()), None))
    for count in (2, 2, 1):
        packets, pings = [sink.next(PUBLISH) for _ in range(count)], sink.pings
        wait_for(lambda pings=pings: sink.pings > pings, 5)
        assert ([packet.flags for packet in packets], sink.has_more()) == ([2] * count, False)
        sink.write(b"".join(framed(0x40, packet.id) for packet in packets))
    wait_for(lambda: daemon.metric("sink_delivered_total") == 5)


def test_a_broker_with_only_qos_0_gets_alerts_at_that(scripted, daemon):
    daemon.start(f"{scripted.section}[streams.s]\n{PAIRS}{SINK}", until="/healthz")
    sessions = [scripted.next(closing=False).accept(False, b"\x24\0") for _ in range(2)]
    daemon.post("s", events("m1", "ab"))
    assert (
        wait_for(lambda: next((each for each in sessions if each.has_more()), None)).next(PUBLISH).flags == 1
    )
    wait_for(lambda: daemon.metric("sink_delivered_total") == 1)
    assert "takes only QoS 0" in daemon.log


def test_it_falls_back_for_a_broker_that_hangs_up_on_5_and_only_then(scripted, daemon):
    daemon.start(scripted.section + STREAM, until="/healthz")
    assert [scripted.next().level for _ in range(3)] == [5, 4, 5]
    scripted.next().accept().deliver(["a"])
    assert [scripted.next().level for _ in range(2)] == [4, 4]


def test_a_takeover_is_named(scripted, daemon):
    daemon.start(f'{scripted.section}client_id = "gw"\n{STREAM}', until="/healthz")
    scripted.next().accept(then=b"\xe0\1\x8e")
    wait_for(lambda: b"another client has taken over the client id 'gw'" in daemon.get("/readyz").body)


def test_two_daemons_with_one_client_id_say_so(broker, daemon, tmp_path):
    text, rival = f'{broker.start().section}client_id = "gw"\n{STREAM}', Daemon(tmp_path / "rival")
    try:
        for each in (daemon, rival):
            each.start(text, until="/healthz")
        wait_for(lambda: all(b"client id 'gw'" in each.get("/readyz").body for each in (daemon, rival)))
        assert "client id 'gw'" in daemon.log
    finally:
        rival.kill()
    wait_for(lambda: daemon.answers("/readyz"))


def test_filters_go_as_they_are_and_one_at_a_time(scripted, daemon):
    filters = ["+/b/c", "a/+/c", "a/#", *(f"z/{number}" for number in range(9))]
    echoing(daemon, scripted.section, f"[streams.s]\ntopics = {filters}\n")
    session = scripted.next().accept(resumed=False)
    wait_for(lambda: daemon.answers("/readyz"))
    assert session.filters == [[filter] for filter in sorted(filters) if filter != "a/+/c"]


def test_a_wildcard_does_not_match_the_brokers_own_topics(scripted, daemon):
    streams = '[streams.s]\ntopics = ["#"]\nfields = { state = "value" }\n[streams.t]\ntopics = ["$SYS/#"]\n'
    echoing(daemon, scripted.section, streams)
    session = scripted.next().accept(resumed=False)
    session.deliver(["x"], topic="$SYS/broker/uptime").deliver(["end"], 2)
    assert (seen(daemon), daemon.metric("events_total", stream="t")) == ([], 1)
    wait_for(lambda: session.filters == [["#"], ["$SYS/#"]])


OVERLAPPING = '[streams.s]\ntopics = ["a/+/c", "a/b/+"]\nfields = { state = "value" }\n'


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_overlapping_filters_keep_equal_messages_and_no_copies(broker, daemon, protocol):
    echoing(daemon, f'{broker.start().section}protocol = "{protocol}"\n', OVERLAPPING)
    wait_for(lambda: daemon.answers("/readyz"))
    broker.publish(*(("a/b/c", state) for state in "xxyxxx"), ("a/b/d", "end"))
    assert seen(daemon) == list("xxyxxx")


def test_a_broker_with_no_ids_is_seen_to_send_copies(scripted, daemon):
    echoing(daemon, f'{scripted.section}protocol = "3.1.1"\n', OVERLAPPING)
    scripted.next().accept(resumed=False).deliver(list("aabbccddeeeef"), topic="a/b/c")
    daemon.kill()
    daemon.start(until="/healthz")
    scripted.next().accept().deliver(["f", "end"], 14, topic="a/b/c")
    assert seen(daemon) == list("aabbccdeef")


def test_swapping_filters_in_a_flood_doubles_and_loses_nothing(broker, daemon):
    daemon.start(broker.start().section + STREAM + PAIRS)
    client, sent = broker.client(), 0
    for topic in ("plant/m1/{what}", "{site}/{device}/state", "plant/#", "plant/{device}/state") * 2:
        daemon.configure(broker.section + STREAM.replace("plant/{device}/state", topic) + PAIRS)
        before = daemon.log.count("subscribed to")
        daemon.process.send_signal(signal.SIGHUP)
        while daemon.log.count("subscribed to") == before:
            flood = [
                client.publish("plant/m1/state", f'{{"device": "m", "value": "c{n // 2}"}}', 1)
                for n in range(200)
            ]
            flood[-1].wait_for_publish()
            sent += 200
    broker.publish(("plant/m1/state", "a"), ("plant/m1/state", "b"), client=client)
    daemon.alerts(1)
    assert daemon.metric("events_total") == sent + 2
