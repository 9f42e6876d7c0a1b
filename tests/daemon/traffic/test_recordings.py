"""Lines as releases of mosquitto_sub write them, and files as people keep them."""

import gzip

import pytest

from ettflow.daemon.traffic import recording
from ettflow.errors import DataError, ReadingWarning

NOON = 1_798_891_200 * 10**9  # 2027-01-02T12:00:00Z


def line(payload, length, topic=b"a/b", tst=b'"2027-01-02T13:00:00.000000Z+0100"'):
    return b'{"tst":%s,"topic":"%s","qos":1,"retain":0,"payloadlen":%d,"mid":2,"payload":%s}\n' % (
        (tst, topic, length, payload)
    )


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        for number, content in enumerate(contents):
            (tmp_path / str(number)).write_bytes(content)
        return list(recording.read([str(tmp_path / str(number)) for number in range(len(contents))]))

    return read


@pytest.mark.parametrize(
    "tst",
    [
        b'"2027-01-02T07:00:00.000000Z-0500"',
        b'"2027-01-02T13:00:00.000000+0100"',
        b'"2027-01-02T12:00:00Z"',
        b"1798891200",
    ],
)
def test_each_spelling_of_the_time(read, tst):
    assert read(line(b'"x"', 1, tst=tst))[0].arrival == NOON


@pytest.mark.parametrize(
    ("written", "payload"),
    [
        (b'"{\\u0022a\\u0022: 1.10}"', b'{"a": 1.10}'),
        (b"null", b""),
        (b'""', b""),
        (b'"\\u0008\x96\xff\\u0000\\u0001abc"', b"\x08\x96\xff\0\x01abc"),
        # With %J, some builds write any payload as it is.
        (b'{"a": 1.10, "t": 1768464000123456789}', None),
        (b'{\n  "a": "b"\n\n}', None),
        (b"21.50", None),
        (b"null", None),
        (b"12 kg", None),
        (b"", None),
        (b"a\nb", None),
        (b"\x08\x96\xff\0\x01abc", None),
    ],
)
def test_each_way_to_write_a_payload(read, written, payload):
    payload = written if payload is None else payload
    assert [each.payload for each in read(line(written, len(payload)) * 2)] == [payload] * 2


def test_numbers_may_be_text(read):
    heard = read(b'{"topic": "a", "payload": "x", "retain": "0", "tst": "1798891200"}')
    assert [(each.arrival, each.retained) for each in heard] == [(NOON, False)]


def test_a_topic_that_is_not_escaped(read):
    assert read(line(b'"a\\u000ab"', 3, topic=b'5" pipe'))[0][1:3] == ('5" pipe', b"a\nb")


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.decode().encode("utf-16"),
        bytes.strip,
    ],
)
def test_each_way_to_save_it(read, saved):
    content = line('"é"'.encode(), 2) + line(b'{"a":1}', 7)
    assert read(saved(content)) == read(content)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (line(b'"abc"', 3)[:-4], "1 line with no message, such as line 2: it is cut short"),
        (line(b'{"a":{"b":1}}', 13)[:-3], "line 2: it is cut short"),
        (b"Timed out\n", "line 2"),
        (line(b'"x"', 1, tst=b"1798891200000"), "line 2: its tst"),
        (b"\n", "1 empty line, which mosquitto_sub -F %J writes"),
    ],
)
def test_what_is_lost_is_told(read, damage, said):
    with pytest.warns(ReadingWarning, match=said):
        assert len(read(line(b"{}", 5) + damage)) == 1


def test_a_payload_that_was_cut_at_a_nul_is_told(read):
    with pytest.warns(ReadingWarning, match="has cut 1 binary payload short"):
        read(line(b'"\\b\x96\xff"', 8))


@pytest.mark.parametrize(
    "content", [b"device,state\nm1,run\n", b'{"device": "m1"}\n' * 100, b"[]", b"[" * 100_000]
)
def test_another_kind_of_file_is_refused(read, content):
    with pytest.raises(DataError, match="0: it is no recording"):
        read(content)


def test_files_are_joined_by_time_with_an_outage_between(read):
    def at(*seconds):
        return b"".join(line(b'"x"', 1, tst=b"%d" % each) for each in seconds)

    heard = read(at(8, 9), at(1, 3), at(2, 4))
    assert [(each.arrival // 10**9, each.after_outage) for each in heard[1:]] == [
        (2, False), (3, False), (4, False), (8, True), (9, False),
    ]  # fmt: skip
