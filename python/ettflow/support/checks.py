"""Checks of a call's arguments. Each gives the value in its plain type, or an error that names it."""

import sys
from numbers import Integral, Real
from typing import cast

from ettflow.errors import OptionError
from ettflow.support.wording import quoted

_LARGEST = 2**63 - 1
_HUGE = sys.float_info.max


def whole_number(value: object, option: str, least: int = 0, most: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} to {most:,}" if most < _LARGEST else f"of {least} or more"
        raise OptionError(f"{option} must be a whole number {limits}, not {quoted(value)}")
    return int(value)


def some_text(value: object, option: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\n" in value:
        raise OptionError(f"{option} must be a line of text that is not blank, not {quoted(value)}")
    return value


def some_texts(value: object, option: str) -> tuple[str, ...]:
    """From none, one or a list."""
    values = () if value is None else value if isinstance(value, list | tuple) else (value,)
    return tuple(some_text(each, option) for each in values)


def finite(value: object, option: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not -_HUGE <= cast(float, value) <= _HUGE:
        raise OptionError(f"{option} must be a finite number, not {quoted(value)}")
    return float(value)
