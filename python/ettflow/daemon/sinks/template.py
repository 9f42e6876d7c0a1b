"""A webhook's own body and headers, with fields put in. A field stays text, whatever it holds."""

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode

from ettflow.daemon.settings.values import require
from ettflow.daemon.sinks.messages.markup import inert

_FIELD = re.compile(r"\{([A-Za-z_][\w.]*)\}", re.ASCII)
_OF_AN_ALERT = ("id", "source", "kind", "key", "time", "output", "message")
_OF_A_MESSAGE = (*_OF_AN_ALERT, "state", "severity", "count", "title")
JSON = "application/json"


def check_fields(template: object, gets_alarms: bool) -> None:
    known = _OF_A_MESSAGE if gets_alarms else _OF_AN_ALERT
    for name in _FIELD.findall(json.dumps(template, default=str)):
        if name not in known and (gets_alarms or not name.startswith("data.")):
            raise ValueError(f"there is no field {{{name}}}. The fields are {', '.join(known)}")


def fill(text: str, fields: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    return _FIELD.sub(lambda found: escape(_text_of(found[1], fields)), text)


def _text_of(name: str, fields: Mapping[str, Any]) -> str:
    if name == "message" and "state" in fields:
        return str(fields[name])  # it is inert already, and its lines are our own
    value = fields["data"].get(name.removeprefix("data.")) if name.startswith("data.") else fields.get(name)
    if value is None:
        return ""
    return inert(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _filled_in(part: Any, fields: Mapping[str, Any]) -> Any:
    match part:
        case dict():
            return {name: _filled_in(value, fields) for name, value in part.items()}
        case list():
            return [_filled_in(value, fields) for value in part]
        case str():
            return fill(part, fields)
    return part


class Body:
    """
    >>> Body('{"text": "{key}!", "n": [1]}', None).filled({"key": 'a "b" {id}'})
    '{"text": "a \\\\"b\\\\" {id}!", "n": [1]}'
    >>> Body("to=1&text={key}", "application/x-www-form-urlencoded").filled({"key": "a&to=2"})
    'to=1&text=a%26to%3D2'
    """

    def __init__(self, template: object, content_type: str | None) -> None:
        require(isinstance(template, str | dict), "it must be a table or text")
        is_text = isinstance(template, str) and not re.match(r'\s*(\{\s*"|\[\s*[{"])', template)
        self.content_type = content_type or ("text/plain; charset=utf-8" if is_text else JSON)
        self._template = template
        if isinstance(template, str) and "json" in self.content_type:
            try:
                self._template = json.loads(template)
            except ValueError as error:
                raise ValueError(
                    f'it is not JSON, in which a field goes within quotes, as "{{key}}": {error}'
                ) from None
        elif not (isinstance(template, str) or "json" in self.content_type or self._is_form):
            raise ValueError("with this Content-Type, it must be text")

    @property
    def _is_form(self) -> bool:
        return "x-www-form-urlencoded" in self.content_type

    def filled(self, fields: Mapping[str, Any]) -> str:
        if "json" in self.content_type:
            return json.dumps(_filled_in(self._template, fields), default=str)
        if not isinstance(self._template, str):
            return urlencode(_filled_in(self._template, fields))
        is_markup = "xml" in self.content_type or "html" in self.content_type
        return fill(
            self._template, fields, quote_plus if self._is_form else html.escape if is_markup else str
        )
