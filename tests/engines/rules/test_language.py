"""The text of rules: both spellings, expressions, and what is refused."""

import random
import re
import threading

import pytest
from rules_rig import STREAMS, feed, parse, run

from ettflow import Error, RuleError, Rules

NUMBERS = "define stream N (i int, l long, f float, d double, s string, b bool, none int);"
ROW = {"i": 7, "l": 2**40, "f": 0.5, "d": -2.5, "s": "pump 3", "b": True, "none": None, "ts": 86_400}

EXPRESSIONS = [
    ("1 + 2 * 3 - -4", 11, "int32"),
    ("10 - 4 - 3", 3, "int32"),
    ("-i / 2", -3, "int32"),
    ("-i % 4", -3, "int32"),
    ("i + l", 2**40 + 7, "int64"),
    ("l * f", 2.0**39, "float"),
    ("f * d", -1.25, "double"),
    ("i / 0", None, "int32"),
    ("d / 0", None, "double"),
    ("i * 2147483647", None, "int32"),
    ("i * 2147483647L", 7 * 2147483647, "int64"),
    ("1.5e2d + .5", 150.5, "double"),
    ("1 min 30 sec + 2 Milliseconds", 90_002, "int64"),
    ("none + 1", None, "int32"),
    ("none == none or none < 1 or none >= 1", False, "bool"),
    ("none != 1 and none is null and i is not null", True, "bool"),
    ('not b or not (i > 9) AND s == "pump 3"', True, "bool"),
    ("N.i > 6.5", True, "bool"),
    ("ifThenElse(none > 0, i, d)", -2.5, "double"),
    ("coalesce(none, l)", 2**40, "int64"),
    ("maximum(none, i, 3)", 7, "int32"),
    ("minimum(i, d)", -2.5, "double"),
    ("convert(d, 'int')", -2, "int32"),
    ("convert(l, 'int')", None, "int32"),
    ("convert(s, 'double')", None, "double"),
    ("convert('12', 'LONG')", 12, "int64"),
    ("convert(0.1f, 'string')", "0.1", "string"),
    ("convert('True', 'bool')", True, "bool"),
    ("instanceOfFloat(f) and not instanceOfFloat(d) and not instanceOfInteger(none)", True, "bool"),
    ("eventTimestamp()", 86_400_000, "int64"),
    ("math:abs(-i) / 2", 3.5, "double"),
    ("str:contains(s, 'ump')", True, "bool"),
    ("time:dateDiff(0L, 2 days - 1)", -1, "int32"),
    ("sum(i)", 7, "int64"),
    ("sum(none)", None, "int64"),
    ("avg(i) + count() + count(none)", 8.0, "double"),
    ("stdDev(f)", 0.0, "double"),
    ("stdDevSample(f)", None, "double"),
    ("collect(none)", [None], "list<item: int32>"),
]


@pytest.mark.parametrize(("expression", "value", "kind"), EXPRESSIONS)
def test_expressions(expression, value, kind):
    column = Rules(f"{NUMBERS} from N select {expression} as x insert into O").process([ROW], "ts")["O"]["x"]
    assert (column.to_pylist(), str(column.type)) == ([value], kind)


@pytest.mark.parametrize(
    "text",
    [
        "from A[v > 1] select t insert into Out;",
        "\ufeff@App:name('x')\r\n-- note\r\n@info(name = 'q') FROM A#[v > 1] /* ; */ "
        "SELECT t\rINSERT INTO Out",
        "from A[v > 1][true] select `t` insert current events into Out",
        "CREATE SINK Out WITH (sink.type='logger') (t int); @name('q') INSERT INTO Out SELECT t FROM A[v>1]",
        "from A[v > 1] select t insert all events into Out",
        "INSERT INTO Out SELECT t FROM A[v > 1];",
        "CREATE SINK STREAM Out (t long); INSERT INTO Out SELECT t FROM A WHERE v > 1",
        "create sink Out with (type='log', prefix='x') (t int); insert into Out select t from A having v > 1",
        "PARTITION WITH (k OF A) BEGIN INSERT INTO Out SELECT e.t FROM EVERY e=A[v > 1] END",
        "insert into Out select max(t) as t from A[v > 1] window sliding_length(1)",
    ],
)
def test_spellings(text):
    assert run(text, "A1:1 A2:2") == [(2, 2)]


def test_outputs_are_the_marked_streams_or_else_those_that_nobody_reads():
    chain = "from A insert into Middle; from Middle insert into Last;"
    assert Rules(STREAMS + chain).outputs == ("Last",)
    marked = Rules(
        f"{STREAMS} @sink(type='log', @map(type='json')) define stream Middle (a int, b "
        f"int, c string); {chain}"
    )
    assert (marked.outputs, list(marked.inputs)) == (("Middle",), ["A"])
    assert feed(marked, parse("A1:2"))["Middle"].column_names == ["a", "b", "c", "_time"]


def test_windows_feed_each_group():
    text = (
        "from A#window.length(2)[v > 0] select k, sum(v) as total, collect(t) as times "
        "group by k insert into Out"
    )
    assert run(text, "A1:1@x A2:2@y A3:3@y A4:0@y A5:5@y") == [
        ("x", 1, [1], 1),
        ("y", 2, [2], 2),
        ("y", 5, [2, 3], 3),
        ("y", 5, [5], 5),
    ]


def test_a_mistake_is_shown_in_its_line():
    with pytest.raises(RuleError) as raised:
        Rules("define stream Temp (celsius double);\r\nfrom Temp[celcius > 3]\r\ninsert into Out;")
    assert str(raised.value).splitlines() == [
        "line 2, column 11: unknown field `celcius`; did you mean `celsius`?",
        "    from Temp[celcius > 3]",
        "              ^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a query"),
        ("from a insert into O", "did you mean `A`"),
        ("from A select v", "expected `insert into`, found the end"),
        ("from A[v = 1] insert into O", "`==`"),
        ("from A[v] insert into O", "expected a condition, but this has the type int"),
        ("from A[k > 1] insert into O", "cannot compare string with int"),
        ("from A[k == 'x] insert into O", "quote is not closed"),
        ("from A[sum(v) > 1] insert into O", "only in `select` and `having`"),
        ("from A select v + 1 insert into O", "needs a name"),
        ("from A select v, v insert into O", "already has a field named `v`"),
        ("from A select v as _time insert into O", "`_time` is kept"),
        ("from A select t, v insert into B", "`B` has 3 fields"),
        ("from A select t, 1.5, k insert into B", "fills `v` of `B`"),
        ("from A select math:sqrt(v) as x insert into O", "`math:sqrt` is not supported"),
        ("from A insert into B; from B insert into A", "loop"),
        ("from A insert into #T", "only inside a partition"),
        ("from a=A -> b=B select v insert into O", "two steps have `v`"),
        ("from a=A[v > b.v] -> b=B insert into O", "later step"),
        ("from a=A -> a=B insert into O", "two steps are named"),
        ("from a=A+ -> B select a.v + 1 as x insert into O", "e[last].x"),
        ("from A -> B, C insert into O", "not both"),
        ("from A and B or C insert into O", "not both"),
        ("from A+ and B insert into O", "count cannot stand beside"),
        ("from A<3:2> insert into O", "at least its minimum"),
        ("from A, every B insert into O", "only in front"),
        ("from A -> not B insert into O", "`not` needs `for`"),
        ("from A -> not B or C insert into O", "`not` needs `for`"),
        ("from A -> not B for 0 sec insert into O", "at least 1 millisecond"),
        ("from A -> B within 5 insert into O", "expected a unit"),
        ("from A -> B within 5 sec -> C insert into O", "comes last"),
        ("from A#window.length(2) as a join B on true insert into O", "joins are not supported"),
        ("from A#window.timeBatch(1 sec) insert into O", "`#window.timeBatch` is not supported"),
        ("from A#window.length(0) insert into O", "the window's length"),
        ("from A#timeseries:regress(0, 10, 0.9, v, t) insert into O", "the calculation interval"),
        ("from A#timeseries:regress(1, 10, 95, v, t) insert into O", "confidence must be between"),
        ("from A#timeseries:outlier(1, 10, 2, v, t) insert into O", "(interval, window, confidence, range"),
        ("from A select v output last every 1 sec insert into O", "rate limits are not supported"),
        ("from A#window.time(1 sec) insert all events into O", "expired events"),
        ("define table T (v int);", "tables are not supported"),
        ("define trigger T at every 5 sec;", "triggers are not supported"),
        ("@source(type='mqtt') define stream S (v int);", "[streams] in the daemon's configuration"),
        ("@sink(type='http') define stream S (v int);", "[sinks] in the daemon's configuration"),
        ("CREATE SINK S WITH (type='kafka') (v int);", "[sinks] in the daemon's configuration"),
        ("@purge(enable='true') partition with (k of A) begin from A insert into O; end", "`@purge`"),
        pytest.param("-- " + "x" * 2**20, "the limit is 1048576", id="long"),
        pytest.param(f"from {' -> '.join('A' * 65)} select 1 as n insert into O", "at most 64", id="steps"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(RuleError, match=r"(?s)^line \d+, column \d+: .*" + re.escape(message)):
        Rules(STREAMS + text)


@pytest.mark.parametrize(
    "nested",
    [
        lambda n: f"from A[{'(' * n}true{')' * n}] insert into O",
        lambda n: f"from A[{'not ' * n}true] insert into O",
        lambda n: f"from A[{'- ' * n}v > 0] insert into O",
        lambda n: f"from A[v{' + v' * n} > 0] insert into O",
        lambda n: f"from A[{'coalesce(' * n}v{')' * n} > 0] insert into O",
        lambda n: f"from {'(' * n}A{')' * n} insert into O",
        lambda n: f"from {'every ' * n}A insert into O",
        lambda n: f"@App:x({'@a(' * n}{')' * n}) from A insert into O",
    ],
)
def test_nesting_is_bounded_and_fits_a_small_stack(nested):
    with pytest.raises(RuleError, match="nested too deeply"):
        Rules(STREAMS + nested(50_000))
    counts = []
    previous = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=lambda: counts.append(len(run(nested(60), "A1:1", stream="O"))))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(previous)
    assert counts == [1]


@pytest.mark.parametrize(
    ("pattern", "warns"),
    [
        ("every A -> B", True),
        ("every A -> B within 1 min", False),
        ("every A -> not B for 1 min", False),
        ("every A -> not B for 1 min or C", True),
        ("every A -> every not B for 1 min", True),
        ("every not A for 1 sec -> B within 1 min", True),
        ("every (A -> B)", False),
        ("every A, B", False),
    ],
)
def test_an_every_with_no_time_bound_is_pointed_out(pattern, warns):
    rules = Rules(f"{STREAMS}\n@info(name='piles')\nfrom {pattern} select 1 as n insert into O")
    assert [message.startswith("line 3") and "'piles'" in message for message in rules.warnings] == [
        True
    ] * warns


APPS = [
    "@info(name='q') from every (a=A[v > 1]<1:3> -> not B[k == a[0].k] for 2 sec or "
    "c=C) -> d=D* within 1 min "
    "select a[last-1].v as x, d.v, ifThenElse(c is null, 1.5f, -c.v % 2) as y insert into O;",
    "partition with (k of A, v of B) begin from A#window.predicate(3 sec, v >= 1)[not (k == 'é')] "
    "select k, stdDev(v) as s, collect(t) as c group by k having s < 9L insert into #I; "
    "from every i=#I, B+, not C and j=#I select i.c, convert(j.s, 'string') as s insert into O; end;",
    "CREATE SINK O WITH (type='log') (a double, b bool); INSERT INTO O SELECT beta1, outlier "
    "FROM A#timeseries:outlier(1, 5, 0.9, 2, v, t)#timeseries:forecast(t + 1, stderr, t);",
]
TOKEN = re.compile(r"->|[<>=!]=|'[^']*'|[\w.]+|\S")
ODD_TOKENS = [
    "0",
    "4294967295",
    "9223372036854775807",
    "1e308",
    "/*",
    "--",
    "`",
    '"""',
    "\0",
    "\r",
    "€",
    "\ud800",
]


@pytest.mark.parametrize("seed", range(8))
def test_mangled_text_runs_or_is_refused(seed):
    rng = random.Random(seed)
    vocabulary = [token for app in APPS for token in TOKEN.findall(app)] + ODD_TOKENS * 3
    events = parse("A1:2 A2:3@y B3:2 C4 A5:1 D6 A7:9 B8 A9:4")
    accepted = 0
    for _ in range(2500):
        tokens = TOKEN.findall(rng.choice(APPS))
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randint(0, 2)] = rng.choices(vocabulary, k=rng.randint(0, 2))
        try:
            rules = Rules(STREAMS + " ".join(tokens), max_burst=10_000)
        except RuleError:
            continue
        accepted += 1
        try:
            dict(feed(rules, events))
            rules.advance(100)
        except Error as error:
            assert "max_burst" in str(error)
    assert accepted > 50
