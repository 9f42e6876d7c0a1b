"""The kinds of value that keys have, and the base of every section."""

import difflib
import json
import os
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import SplitResult, urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from ettflow._core import duration_nanos

SECOND = 10**9
DAY = 86_400 * SECOND
MEGABYTE = 2**20


def _name(name: str) -> str:
    if not (name.isascii() and name.replace("-", "_").replace("_", "a").isalnum() and len(name) <= 64):
        raise ValueError("a name has up to 64 letters, digits, _ and -")
    return name


def _in_folder(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["folder"], path) if info.context else path


Duration = Annotated[int, BeforeValidator(lambda text: duration_nanos(json.dumps(text, default=str), "it"))]
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
File = Annotated[Path, AfterValidator(_in_folder)]
Size = Annotated[pydantic.ByteSize, Field(gt=0)]
Limit = Annotated[int, Field(gt=0, strict=True)]


class Section(pydantic.BaseModel, extra="forbid", hide_input_in_errors=True):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if f"{key}_file" in cls.model_fields and key not in cls.model_fields:
                raise ValueError(f"{key} is a secret: give {key}_file or {key}_env")
            if key not in cls.model_fields:
                near = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}. {hint}")
        return given


def read_secret(name: str, file: Path | None, variable: str | None) -> str | None:
    if file and variable:
        raise ValueError(f"give {name}_file or {name}_env, not both")
    if not (file or variable):
        return None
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
    return secret


class Tokened(Section):
    token_file: File | None = None
    token_env: str | None = None
    _token: str | None = None

    @model_validator(mode="after")
    def _read_token(self) -> Self:
        self._token = read_secret("token", self.token_file, self.token_env)
        return self

    @property
    def token(self) -> str | None:
        return self._token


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
