"""Checks of an option's value. Each gives the value in its plain type, or an error that names the option."""

import sys
from numbers import Integral, Real
from typing import cast

from ettflow.cells import quoted
from ettflow.errors import OptionError

_LARGEST = 2**63 - 1
_HUGE = sys.float_info.max


def whole_number(value: object, option: str, least: int = 0, most: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} to {most:,}" if most < _LARGEST else f"of {least} or more"
        raise OptionError(f"{option} must be a whole number {limits}, not {quoted(value)}")
    return int(value)


def finite(value: object, option: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not -_HUGE <= cast(float, value) <= _HUGE:
        raise OptionError(f"{option} must be a finite number, not {quoted(value)}")
    return float(value)


def one_of(value: object, option: str, *choices: object) -> None:
    if value not in choices:
        raise OptionError(f"{option} must be one of {', '.join(map(repr, choices))}, not {quoted(value)}")
