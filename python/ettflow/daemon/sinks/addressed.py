"""The keys of a sink that has a URL, which may be a secret."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from ettflow.daemon.settings import credentials
from ettflow.daemon.settings.reading import Section
from ettflow.daemon.settings.values import File, Text, read_secret, require
from ettflow.support.wording import printable

_SHOWN_OF_ANSWER = 200
# A shorter part of a URL, such as "hook", is a common word rather than a secret.
_SHORTEST_SECRET = 6


@dataclass(kw_only=True)
class Addressed(Section):
    url: Text | None = None
    url_file: File | None = None
    url_env: Text | None = None
    target: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        secret = read_secret("url", self.url_file, self.url_env)
        require(bool(secret) != bool(self.url), "give one of url, url_file and url_env")
        self.target = secret or self.url or ""

    @property
    def is_unread(self) -> bool:
        """Only the running service can read its URL."""
        return self.target == credentials.STAND_IN

    def without_secrets(self, answer: str, *others: str | None) -> str:
        """The start of a peer's answer, on one line, less any secret of ours that it repeats."""
        parts = [part for part in re.split("[/?&=:@]", self.target) if len(part) >= _SHORTEST_SECRET]
        for secret in sorted({*parts, *map(unquote, parts), *filter(None, others)}, key=len, reverse=True):
            answer = answer.replace(secret, "…")
        return printable(" ".join(answer.split()))[:_SHOWN_OF_ANSWER]
