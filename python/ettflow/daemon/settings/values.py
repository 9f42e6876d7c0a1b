"""The kinds of value that keys have. Each is a type, with the function that reads it from TOML."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit
from zoneinfo import ZoneInfo

from ettflow._core import duration_nanos
from ettflow.daemon.settings import credentials

SECOND = 10**9
DAY = 86_400 * SECOND
MEGABYTE = 2**20

# systemd never changes a running service's credentials, but some versions take them away at a reload.
_secrets_read: dict[Path, str] = {}


def require(holds: object, otherwise: str) -> None:
    """No message quotes a value, which may be a secret."""
    if not holds:
        raise ValueError(otherwise)


def _text(given: object) -> str:
    require(isinstance(given, str) and given, "it must be text")
    return str(given)


def _flag(given: object) -> bool:
    require(isinstance(given, bool), "it must be true or false")
    return bool(given)


def _limit(given: object) -> object:
    require(type(given) is int and given > 0, "it must be a whole number above 0")
    return given


def _size(given: object) -> int:
    """
    >>> _size(512), _size("1.5 kB"), _size("8MiB")
    (512, 1500, 8388608)
    """
    if not (found := re.fullmatch(r"(\d*\.?\d+) *(?:([kmgt])(i?))?b?", str(given).strip().lower())):
        raise ValueError('it must be a number of bytes, or text such as "8MiB"')
    size = int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
    require(size, "it must be above 0")
    return size


def _zone(given: object) -> ZoneInfo:
    try:
        return ZoneInfo(_text(given))
    except (ValueError, KeyError, OSError):
        raise ValueError("it must be a zone such as 'Europe/Berlin'") from None


def one_of(*words: str) -> Callable[[object], str]:
    def read(given: object) -> str:
        require(str(given) in words, f"it must be one of {', '.join(map(repr, words))}")
        return str(given)

    return read


Text = Annotated[str, _text]
Texts = Annotated[list[str], lambda given: list(map(_text, given if isinstance(given, list) else [given]))]
Flag = Annotated[bool, _flag]
Limit = Annotated[int, _limit]
Size = Annotated[int, _size]
Duration = Annotated[int, lambda given: duration_nanos(json.dumps(given, default=str), "it")]
Zone = Annotated[ZoneInfo, _zone]
File = Annotated[Path, lambda given: credentials.located(_text(given))]


def read_secret(name: str, file: Path | None, variable: str | None) -> str | None:
    if file and variable:
        raise ValueError(f"give {name}_file or {name}_env, not both")
    if not (file or variable):
        return None
    if credentials.is_excused(file):
        return credentials.STAND_IN
    if file in _secrets_read and credentials.is_out_of_reach(file):
        return _secrets_read[file]
    try:
        secret = (file.read_text("utf-8-sig") if file else os.environ.get(variable or "", "")).strip()
    except OSError as error:
        raise ValueError(f"{name}_file {file} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{name}_file {file} is not text in UTF-8") from None
    if not secret or not secret.isprintable():
        raise ValueError(
            f"{file or f'the environment variable {variable}'} must hold the {name}, on one line"
        )
    if file:
        _secrets_read[file] = secret
    return secret


def split_url(text: str, *schemes: str) -> SplitResult:
    """No message quotes the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        sound = url.scheme in schemes and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(f"url must be like {' or '.join(f'{scheme}://host:port' for scheme in schemes)}")
    return url
