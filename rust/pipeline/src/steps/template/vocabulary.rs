//! The English words that mean the same in any log.

const CALENDAR: [&str; 37] = [
    "Jan",
    "Feb",
    "Mar",
    "Apr",
    "May",
    "Jun",
    "Jul",
    "Aug",
    "Sep",
    "Oct",
    "Nov",
    "Dec",
    "Mon",
    "Tue",
    "Wed",
    "Thu",
    "Fri",
    "Sat",
    "Sun",
    "January",
    "February",
    "March",
    "April",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
const UNITS: [&str; 41] = [
    "b",
    "kb",
    "mb",
    "gb",
    "tb",
    "kib",
    "mib",
    "gib",
    "tib",
    "byte",
    "bytes",
    "ns",
    "us",
    "ms",
    "s",
    "sec",
    "secs",
    "second",
    "seconds",
    "millisecond",
    "milliseconds",
    "min",
    "mins",
    "minute",
    "minutes",
    "h",
    "hour",
    "hours",
    "day",
    "days",
    "am",
    "pm",
    "utc",
    "gmt",
    "cet",
    "cest",
    "est",
    "edt",
    "cst",
    "pst",
    "pdt",
];
const OUTCOMES: [&str; 49] = [
    "allow",
    "block",
    "drop",
    "deny",
    "accept",
    "reject",
    "pass",
    "not",
    "no",
    "is",
    "was",
    "has",
    "ok",
    "error",
    "fail",
    "failure",
    "success",
    "successful",
    "unknown",
    "timeout",
    "invalid",
    "lost",
    "up",
    "down",
    "on",
    "off",
    "in",
    "out",
    "open",
    "close",
    "start",
    "stop",
    "begin",
    "end",
    "login",
    "logout",
    "get",
    "put",
    "post",
    "delete",
    "read",
    "write",
    "high",
    "low",
    "debug",
    "info",
    "warn",
    "critical",
    "fatal",
];
/// The keys whose values tell what happened.
const TELLING: [&str; 11] =
    ["action", "event", "level", "message", "mode", "msg", "reason", "result", "role", "state", "status"];
const PREPOSITIONS: [&str; 7] = ["for", "from", "by", "at", "on", "of", "as"];

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

pub fn is_of_calendar(word: &str) -> bool {
    CALENDAR.contains(&word)
}

/// Of a size, a duration, a rate or a time of day.
pub fn is_unit(word: &str) -> bool {
    is_among(word.strip_suffix("/s").unwrap_or(word), &UNITS)
}

/// Whether it tells what happened, as "failed" and "LINK_DOWN" do.
pub fn is_outcome(word: &str) -> bool {
    let word = word.rsplit('_').next().unwrap_or(word);
    let ends_in = |end: &[u8]| word.as_bytes()[word.len() - end.len()..].eq_ignore_ascii_case(end);
    (word.len() > 4 && (ends_in(b"ed") || ends_in(b"ing"))) || is_among(word, &OUTCOMES)
}

/// Whether what follows is an outcome, as in `action=drop`.
pub fn introduces_outcome(before: &str, gap: &str) -> bool {
    gap.contains('=') && is_among(before, &TELLING)
}

/// Whether it may well name a thing, given the word `before` it and the `gap` between the two.
pub fn is_name(word: &str, before: &str, gap: &str) -> bool {
    let is_introduced =
        gap.ends_with(['=', '"', '\'']) || gap == " = " || (gap == " " && PREPOSITIONS.contains(&before));
    (is_introduced || word.contains(['_', '-', '.'])) && !is_among(word, &["true", "false"])
}
