"""Times and durations of any form, as nanoseconds."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow import spellings, zones
from ettflow.cells import NO_VALUE, CellError, Column, chunked, is_text, plain, quoted, refuse
from ettflow.errors import DataError, OptionError
from ettflow.spellings import Fields, Ints, Mask, Spelling
from ettflow.values import to_array

TIMESTAMP = pa.timestamp("ns", "UTC")
"""The type of every time in a result."""

_NANOS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DURATION_UNITS = {
    spelled: nanos
    for names, nanos in {
        "ns nanosecond nanoseconds": 1,
        "us µs microsecond microseconds": 10**3,
        "ms millisecond milliseconds": 10**6,
        "s sec secs second seconds": 10**9,
        "m min mins minute minutes": 60 * 10**9,
        "h hr hrs hour hours": 3600 * 10**9,
        "d day days": 86_400 * 10**9,
        "w week weeks": 7 * 86_400 * 10**9,
    }.items()
    for spelled in names.split()
}
_DURATION_PART = r"(\d{1,20}(?:\.\d{1,20})?) *([a-zµ]+) *"
# Two days short of what 64 bits hold, so that no zone's offset can overflow.
_MAX_NANOS = 2**63 - 2 * 86_400 * 10**9
_OUT_OF_RANGE = "is outside the years 1678 to 2261"
_FORMAT_OPTION = "time_format (--time-format)"
_NUMBER_FORMATS = ("epoch", "excel")
_LIKELY_DAYS = range(32_874, 54_789)  # 1990 to 2049, as a spreadsheet counts
_EXCEL_1970 = 25_569
_NUMBERS = Spelling("a number", r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?$")


@dataclass(frozen=True)
class TimeReader:
    """Reads timestamps, dates, text, and numbers of `unit` since 1970. Times with no zone are in `timezone`.

    Text follows `format`, as in `strptime`. With none, one spelling must fit the whole column.
    The format "epoch" means numbers of `unit`, and "excel" a spreadsheet's day numbers.

    >>> TimeReader(timezone="Europe/Berlin").instant("01.01.1970. 01:00:02.5")
    2500000000
    """

    unit: str = "s"
    format: str | None = None
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        if not isinstance(self.unit, str) or self.unit not in _NANOS_IN:
            raise OptionError(f"time_unit must be one of {', '.join(_NANOS_IN)}, not {self.unit!r}")
        if self.format not in (None, *_NUMBER_FORMATS):
            spellings.from_format(str(self.format))
        zones.check(self.timezone)

    def nanos(self, column: Column, name: str, *, near: int | None = None) -> pa.ChunkedArray:
        """A column as int64 nanoseconds since 1970 in UTC, with its nulls.

        A time in the hour that repeats when clocks go back is settled by `near`, such as the time of its
        arrival, or else by the order of the rows.
        """
        if column.type == TIMESTAMP:  # as the daemon gives them, hundreds of times a second
            return pa.chunked_array([piece.view(pa.int64()) for piece in chunked(column).chunks], pa.int64())
        reading = ColumnReading(self, name)
        return reading.nanos(column, near=near, whole=True)

    def instant(self, value: object) -> int:
        """One time as nanoseconds since 1970 in UTC."""
        if isinstance(value, pa.TimestampScalar) and value.type == TIMESTAMP and value.is_valid:
            return int(value.value)
        try:
            nanos: int | None = self.nanos(to_array([value]), "time")[0].as_py()
        except CellError as error:
            raise DataError(f"the time {quoted(error.value)} {error.problem}") from None
        if nanos is None:
            raise DataError(f"{value!r} is not a time")
        return nanos


class ColumnReading:
    """Reads one column that comes in pieces: `survey` every piece, then take the `nanos` of each."""

    def __init__(self, reader: TimeReader, name: str) -> None:
        self._reader, self._name = reader, name
        if reader.format in _NUMBER_FORMATS:
            self._spellings = [_NUMBERS]
        elif reader.format is not None:
            self._spellings = [spellings.from_format(reader.format)]
        elif reader.unit == "s":  # 20240105 is likelier to be a date than a second in August 1970
            self._spellings = [*spellings.KNOWN, spellings.PACKED, _NUMBERS]
        else:
            self._spellings = [*spellings.KNOWN, _NUMBERS, spellings.PACKED]
        self._example: str | None = None
        self._may_be_days = None if reader.format is None and reader.unit == "s" else False

    def survey(self, column: Column) -> None:
        """Rules out the spellings that do not fit this piece."""
        if not is_text((column := self._prepared(column)).type) or column.null_count == len(column):
            return
        if self._reader.format is None and _iso(column) is not None:
            column = column[: pc.index(column.is_valid(), True).as_py() + 1]  # the rest are spelled like it
        self._narrow(text := _cleaned(column))
        if self._spellings == [_NUMBERS] and self._may_be_days is not False and text.null_count < len(text):
            numbers = pc.replace_substring(text, ",", ".").drop_null().cast(pa.float64()).to_numpy()
            self._may_be_days = bool(((numbers >= _LIKELY_DAYS.start) & (numbers < _LIKELY_DAYS.stop)).all())

    @staticmethod
    def agree(readings: "list[ColumnReading]") -> None:
        """Lets the files of one log that tell day from month do so for those that cannot."""
        settled = {reading._spellings[0] for reading in readings if len(reading._spellings) == 1}
        counts_seconds = any(reading._may_be_days is False for reading in readings)
        for reading in readings:
            reading._spellings = [
                each for each in reading._spellings if each in settled
            ] or reading._spellings
            if counts_seconds:
                reading._may_be_days = False

    def ends_unsettled(self, column: Column) -> bool:
        """Whether this piece ends in an hour that repeats, so that it must be read with the next."""
        last = plain(column).drop_null()[-1:]
        with suppress(CellError):  # to be told when the piece is read
            return not self.nanos(last, near=0).equals(self.nanos(last, near=2**62))
        return False

    def nanos(self, column: Column, *, near: int | None = None, whole: bool = False) -> pa.ChunkedArray:
        """As `TimeReader.nanos`. With `whole`, this piece is the whole column and needs no survey."""
        source = column = self._prepared(column)
        if column.null_count == len(column):
            return chunked(pa.nulls(len(column), pa.int64()))
        if is_text(column.type):
            if self._reader.format or (column := _iso(source)) is None:
                return self._from_text(_cleaned(source), near, whole)
        elif pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("ms"))
        kind = column.type
        if pa.types.is_timestamp(kind):
            nanos = self._scaled(column.cast(pa.int64()), _NANOS_IN[kind.unit], source, _OUT_OF_RANGE)
            return nanos if kind.tz else zones.to_utc(nanos, self._reader.timezone, source, self._name, near)
        if pa.types.is_duration(kind):
            return self._scaled(column.cast(pa.int64()), _NANOS_IN[kind.unit], source, _OUT_OF_RANGE)
        return self._from_numbers(column)

    def _prepared(self, column: Column) -> pa.ChunkedArray:
        column = plain(column)
        kind, format = column.type, self._reader.format
        if (pa.types.is_integer(kind) and format not in (None, "epoch")) or (
            pa.types.is_floating(kind) and format == "excel"
        ):
            return column.cast(pa.string())
        return column

    def _from_numbers(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        kind, scale = column.type, _NANOS_IN[self._reader.unit]
        if pa.types.is_integer(kind):
            return self._scaled(column, scale, column, self._wrong_unit)
        if pa.types.is_decimal(kind):
            return self._from_digits(column.cast(pa.string()))
        if not pa.types.is_floating(kind):
            refuse(column.is_valid(), column, self._name, f"is a {kind}, not a time")
        values = column.cast(pa.float64()).to_numpy()
        if (beyond := np.abs(values) > _MAX_NANOS / scale).any():
            refuse(beyond, column, self._name, self._wrong_unit)
        missing = np.isnan(values)
        return chunked(pa.array(_float_nanos(np.where(missing, 0, values), scale), mask=missing))

    def _from_digits(self, text: Column) -> pa.ChunkedArray:
        """Numbers in text, read exactly: a float cannot hold today's time to the nanosecond."""
        scale = _NANOS_IN[self._reader.unit]
        with suppress(pa.ArrowInvalid):
            return self._scaled(chunked(text).cast(pa.int64()), scale, text, self._wrong_unit)
        grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2},\d{3}$")
        refuse(grouped, text, self._name, "may have a decimal comma or a thousands separator: write a point")
        digits = pc.replace_substring(text, ",", ".")
        size = pc.abs(digits.cast(pa.float64()))
        refuse(pc.greater(size, _MAX_NANOS / scale), text, self._name, self._wrong_unit)
        digits = pc.if_else(pc.less(size, 1 / scale), "0", digits)
        exact = digits.cast(pa.decimal128(38, len(str(scale)) - 1), safe=False)
        return chunked(chunked(exact).combine_chunks().view(pa.decimal128(38, 0)).cast(pa.int64()))

    def _from_days(self, text: pa.Array, near: int | None) -> pa.ChunkedArray:
        """A spreadsheet keeps times on the wall clock, to the millisecond."""
        days = pc.subtract(pc.replace_substring(text, ",", ".").cast(pa.float64()), _EXCEL_1970)
        millis = pc.round(pc.multiply(days, 86_400_000))
        refuse(pc.greater(pc.abs(millis), _MAX_NANOS / 10**6), text, self._name, _OUT_OF_RANGE)
        wall = chunked(pc.multiply(millis.cast(pa.int64()), 10**6))
        return zones.to_utc(wall, self._reader.timezone, text, self._name, near)

    def _from_text(self, text: pa.Array, near: int | None, whole: bool) -> pa.ChunkedArray:
        known = self._narrow(text) if whole else {}
        if text.null_count == len(text):
            return chunked(pa.nulls(len(text), pa.int64()))
        spelling, *rivals = self._spellings
        if spelling is _NUMBERS:
            if self._may_be_days:
                problem = (
                    f"may be a spreadsheet's day number or seconds: give {_FORMAT_OPTION} 'excel' or 'epoch'"
                )
                refuse(text.is_valid(), text, self._name, problem)
            return self._from_days(text, near) if self._reader.format == "excel" else self._from_digits(text)
        fields = known.get(spelling) or spelling.read(text)
        for rival in rivals:
            if rival is not _NUMBERS:
                problem = (
                    f"is ambiguous: day and month cannot be told apart, as both {spelling.name} and "
                    f"{rival.name} fit the whole column. Give {_FORMAT_OPTION}, such as "
                    f"{_format_like(spelling, text)!r}"
                )
                other = known.get(rival) or rival.read(text)
                refuse(fields.fits & (fields.seconds != other.seconds), text, self._name, problem)
        refuse(fields.fits & (np.abs(fields.seconds) > _MAX_NANOS // 10**9), text, self._name, _OUT_OF_RANGE)
        nanos = fields.seconds * 10**9 + fields.nanos
        wall = chunked(pa.array(nanos, mask=~fields.fits | fields.zoned))
        local = zones.to_utc(wall, self._reader.timezone, text, self._name, near)
        return pc.coalesce(local, pa.array(nanos, mask=~fields.fits))

    def _narrow(self, text: pa.Array) -> dict[Spelling, Fields]:
        """Keeps the spellings that fit `text`, and gives what they read."""
        present = np.asarray(text.is_valid())
        if not present.any():
            return {}
        first = int(present.argmax())
        likely = [spelling for spelling in self._spellings if spelling.resembles(text[first].as_py()[:200])]
        read = {spelling: spelling.read(text) for spelling in likely if spelling is not _NUMBERS}
        fits = {
            spelling: read[spelling].fits if spelling in read else _is_number(text) for spelling in likely
        }
        # The spelling that fails least is the likeliest to be meant, so its first failure is the fault.
        best = max(fits.values(), key=np.count_nonzero, default=np.zeros_like(present))
        if self._example is None and best.any():
            self._example = text[int(best.argmax())].as_py()
        if (misfits := present & ~best).any():
            refuse(misfits, text, self._name, self._misfit)
        self._spellings = [spelling for spelling in likely if np.array_equal(fits[spelling], present)]
        return read

    def _scaled(self, counts: pa.ChunkedArray, scale: int, source: Column, problem: str) -> pa.ChunkedArray:
        limit = _MAX_NANOS // scale
        present = counts.drop_null() if counts.null_count else counts
        pieces = [chunk.to_numpy() for chunk in present.chunks if len(chunk)]
        if any(int(piece.min()) < -limit or int(piece.max()) > limit for piece in pieces):
            values = counts.fill_null(0).to_numpy()
            refuse((values < -limit) | (values > limit), source, self._name, problem)
        counts = counts if counts.type == pa.int64() else counts.cast(pa.int64())
        return counts if scale == 1 else pc.multiply(counts, _factor(scale))

    @property
    def _wrong_unit(self) -> str:
        return (
            f"{_OUT_OF_RANGE} with time_unit={self._reader.unit!r}: "
            f"set time_unit (--time-unit) to the column's unit, one of {', '.join(_NANOS_IN)}"
        )

    @property
    def _misfit(self) -> str:
        if self._reader.format is not None:
            return f"is not a time in the {_FORMAT_OPTION} {self._reader.format!r}"
        if self._example is None:
            return f"is not a time in a known spelling. If it is one, give {_FORMAT_OPTION}"
        return (
            f"is not a time spelled like the column's others, such as {quoted(self._example)}. "
            f"One {_FORMAT_OPTION} must fit the whole column"
        )


def duration_nanos(value: timedelta | str, name: str) -> int:
    """A `timedelta`, or text such as "1h10m" or "1.5 s", as nanoseconds.

    >>> duration_nanos("1m 30s", "lateness")
    90000000000
    """
    nanos = None
    if isinstance(value, timedelta):
        nanos = (value.days * 86_400 + value.seconds) * 10**9 + value.microseconds * 1000
        nanos += getattr(value, "nanoseconds", 0)  # a pandas Timedelta
    elif isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value.strip()):
        parts = re.findall(_DURATION_PART, value)
        if all(unit in _DURATION_UNITS for _, unit in parts):
            nanos = round(sum(Fraction(count) * _DURATION_UNITS[unit] for count, unit in parts))
    if nanos is None:
        raise OptionError(
            f"{name} must be a duration such as '30s' or '1h10m' (in ns, us, ms, s, m, h, d or w), "
            f"not {quoted(value)}"
        )
    if not 0 <= nanos <= _MAX_NANOS:
        raise OptionError(f"{name} must be between zero and 292 years, not {quoted(value)}")
    return nanos


@cache
def _factor(scale: int) -> pa.Scalar:
    """Arrow takes longer to convert a Python number than to multiply a small column by it."""
    return pa.scalar(scale, pa.int64())


def _iso(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Timestamps, if all the text is ISO 8601 as Arrow reads it, which is far quicker than a spelling."""
    first = text.slice(max(pc.index(text.is_valid(), True).as_py(), 0), 1)
    for kind in (TIMESTAMP, pa.timestamp("ns")):
        with suppress(pa.ArrowInvalid):
            first.cast(kind)  # a cast that fails is slow, as it words an error for every row
            return text.cast(kind)
    return None


def _is_number(text: pa.Array) -> Mask:
    return np.asarray(pc.match_substring_regex(text, _NUMBERS.pattern).fill_null(False))


def _cleaned(text: pa.ChunkedArray) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
    return pc.if_else(pc.is_in(trimmed, pa.array(NO_VALUE)), None, trimmed).combine_chunks()


def _format_like(spelling: Spelling, text: pa.Array) -> str:
    """A format to suggest: the spelling's order, with the punctuation and the clock of the first value."""
    example = text.drop_null()[0].as_py()
    fields = iter([*re.findall("%.", spelling.name), "%H", "%M", "%S", "%f"])
    suggestion = re.sub(
        r"(?<=:\d\d)[+-]\d\d:?\d\d$|Z$|\d+", lambda m: _directive(m[0], next(fields, "")), example
    )
    return re.sub("(?i)%H(.*)[ap]m", r"%I\1%p", suggestion)


def _directive(digits: str, field: str) -> str:
    if not digits.isdigit():
        return "%z"
    return "%y" if field == "%Y" and len(digits) == 2 else field


def _float_nanos(values: NDArray[np.float64], scale: int) -> Ints:
    """A float that is the nearest to some whole microsecond stands for it: 1700000000.1 ends in zeros."""
    whole = np.trunc(values)
    fraction = (values - whole) * scale
    micros = np.rint(fraction / 1000) * 1000
    fraction = np.where(whole + micros / scale == values, micros, np.rint(fraction))
    return whole.astype(np.int64) * scale + fraction.astype(np.int64)
