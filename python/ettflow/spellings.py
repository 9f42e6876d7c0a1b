"""Dates as people spell them. A spelling is a regular expression whose named groups are a time's fields."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow.errors import OptionError

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?P<year>\d{4})"
_SHORT_YEAR = r"(?P<short_year>\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_MONTH_NAME = rf"(?P<month_name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<day>\d\d?)"
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_FRACTION = r"(?P<fraction>\d{1,9})\d*"
_HALF = r"(?P<half>[ap])\.?m\.?"
_ZONE = r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)"
_SPACE = "[ \t\u00a0\u202f]"
_TIME = rf"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:]{_FRACTION})?)?)?"
_CLOCK = rf"(?:(?:[t_:]|,?{_SPACE}+(?:at |- )?){_TIME}(?:{_SPACE}*{_HALF})?(?:{_SPACE}*{_ZONE})?|z)?"
_PACKED_CLOCK = (
    rf"(?:[t _-]?(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]{_FRACTION})?)? ?{_ZONE}?)?"
)
_GAP = r"(?:[-/]|\. ?)"
_EITHER_YEAR = rf"(?:{_YEAR}|{_SHORT_YEAR})"
_DIRECTIVES = {
    "Y": _YEAR,
    "y": _SHORT_YEAR,
    "m": _MONTH,
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "d": _DAY,
    "e": _DAY,
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "p": _HALF,
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": _FRACTION,
    "z": _ZONE,
    "Z": _ZONE,
    "%": "%",
}


@dataclass(frozen=True)
class Fields:
    """What a spelling makes of each row. The rest means nothing where `fits` is false."""

    fits: Mask
    seconds: Ints  # since 1970: in UTC where `zoned`, and otherwise on the wall clock
    nanos: Ints
    zoned: Mask


@dataclass(frozen=True)
class Spelling:
    """One way to write times. `name` is how messages speak of it."""

    name: str
    pattern: str

    def resembles(self, text: str) -> bool:
        """A quick first look. Python keeps its compiled patterns, and Arrow takes a millisecond over each."""
        return re.fullmatch(self.pattern, text, re.IGNORECASE | re.ASCII) is not None

    def read(self, text: pa.Array) -> Fields:
        groups = _Groups(pc.extract_regex(text, f"(?i)^{self.pattern}$"))
        days, is_date = _days(groups)
        seconds, is_time = _seconds(groups)
        zone_hour, zone_minute = groups.number("zone_hour"), groups.number("zone_minute")
        offset = (zone_hour * 3600 + zone_minute * 60) * np.where(groups.equal("sign", "-"), -1, 1)
        return Fields(
            fits=groups.matched & is_date & is_time & (zone_hour < 24) & (zone_minute < 60),
            seconds=days * 86400 + seconds - offset,
            nanos=groups.number("fraction") * 10 ** (9 - groups.width("fraction")),
            zoned=groups.width("zone") > 0,
        )


def _dated(name: str, date: str) -> Spelling:
    return Spelling(name, rf"(?:{_WEEKDAY},? +)?{date}{_CLOCK}")


# Only the order of year, month and day has to hold for a whole column. Programs drop a clock's zero
# seconds or fraction row by row, and no misreading can come of that.
KNOWN = (
    _dated("%Y-%m-%d", rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}\.?"),
    # Every country that ends a date with a full stop puts the day before the month.
    _dated("%d/%m/%Y", rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_EITHER_YEAR}\.?"),
    _dated("%m/%d/%Y", rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_EITHER_YEAR}"),
    _dated("%y-%m-%d", rf"{_SHORT_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)"),
    _dated("%d %b %Y", rf"{_ORDINAL}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_EITHER_YEAR}"),
    _dated("%b %d, %Y", rf"{_MONTH_NAME}[-/ ]+{_ORDINAL},?[-/ ]{_YEAR}"),
    _dated("%Y-%b-%d", rf"{_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}"),
    Spelling("%a %b %d %H:%M:%S %Y", rf"(?:{_WEEKDAY} )?{_MONTH_NAME} +{_DAY} {_TIME}(?: {_ZONE})? {_YEAR}"),
)
PACKED = Spelling("%Y%m%d", rf"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d){_PACKED_CLOCK}")


@cache
def from_format(format: str) -> Spelling:
    """The spelling that a `strptime` format describes. Arrow's own `strptime` drops fractions of a second."""

    def translate(piece: re.Match[str]) -> str:
        if not piece[0].startswith("%"):
            return f"{_SPACE}+" if piece[0].isspace() else re.escape(piece[0])
        if piece[1] not in _DIRECTIVES:
            known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
            raise OptionError(f"time_format {format!r} has {piece[0]!r}, which is none of {known}")
        return _DIRECTIVES[piece[1]]

    spelled_out = format.strip().replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    pattern = re.sub(r"%[-:]?(.?)|\s+|.", translate, spelled_out)
    fields = re.findall(r"\(\?P<(\w+)>", pattern)
    if not fields or len(set(fields)) < len(fields):
        raise OptionError(f"time_format {format!r} must name each field once, as in '%d/%m/%Y %H:%M:%S'")
    return Spelling(format, pattern)


class _Groups:
    """The named groups of each row. One that a pattern lacks reads as one that matched nothing."""

    def __init__(self, matches: pa.StructArray) -> None:
        self._text = dict(zip(matches.type.names, matches.flatten(), strict=True))
        self.matched: Mask = matches.is_valid().to_numpy(zero_copy_only=False)

    def width(self, name: str) -> Ints:
        return self._ints(pc.binary_length(self._text[name]) if name in self._text else None, 0)

    def number(self, name: str, default: int = 0) -> Ints:
        text = self._text.get(name)
        return self._ints(None if text is None else pc.if_else(pc.equal(text, ""), None, text), default)

    def position(self, name: str, choices: tuple[str, ...]) -> Ints:
        """Which of the choices each row has, or -1."""
        text = self._text.get(name)
        return self._ints(None if text is None else pc.index_in(pc.ascii_lower(text), pa.array(choices)), -1)

    def equal(self, name: str, value: str) -> Mask:
        return np.equal(self.position(name, (value,)), 0)

    def _ints(self, values: pa.Array | None, default: int) -> Ints:
        if values is None:
            return np.full(len(self.matched), default, np.int64)
        return np.asarray(values.cast(pa.int64()).fill_null(default))


def _days(groups: _Groups) -> tuple[Ints, Mask]:
    """Days since 1970, and whether the calendar has such a date."""
    short = groups.number("short_year", -1)
    year = np.where(short < 0, groups.number("year", 1970), short + np.where(short < 69, 2000, 1900))
    named = groups.position("month_name", _MONTHS)
    month = np.where(named < 0, groups.number("month", 1), named + 1)
    of_year = groups.number("day_of_year", -1)
    day = np.where(of_year < 0, groups.number("day", 1), of_year)
    months = (year - 1970) * 12 + month - 1
    first, following = (
        start.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for start in (months, months + np.where(of_year < 0, 1, 12))
    )
    return first + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)


def _seconds(groups: _Groups) -> tuple[Ints, Mask]:
    """Seconds since midnight, and whether a clock can show them. 24:00:00 and leap seconds run over."""
    hour, minute, second = groups.number("hour"), groups.number("minute"), groups.number("second")
    half = groups.position("half", ("a", "p"))
    seconds = np.where(half < 0, hour, hour % 12 + 12 * half) * 3600 + minute * 60 + second
    return seconds, (seconds <= 86400) & (minute < 60) & (second <= 60) & ((half < 0) | (hour <= 12))
