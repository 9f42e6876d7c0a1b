"""What commands say on standard error, which leaves standard output to results."""

import sys

from ettflow.support.wording import printable


def note(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)
