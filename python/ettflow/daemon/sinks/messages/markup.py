"""Text from devices, made safe for chats and mail."""

import re

from ettflow.support.wording import printable

# Each service escapes in its own way, and some not at all. So what might act is replaced by a look-alike.
_LOOK_ALIKES = dict(zip("@<>*`[]_~|&#:.?", "＠‹›∗ˋ［］＿∼∣＆＃∶․？", strict=True))  # noqa: RUF001
_ACTIVE = re.compile(
    r"""[@*`\[\]~]
    | <(?![\d= ]) | (?<![( ])> | ^>     # but for such as "(<1%)", "(>99%)" and "a > b"
    | (?<![^\W_])_ | _(?![^\W_])        # but within a word, as in press_7
    | \|(?=\|) | &(?=\#?\w+;) | ^\# | :(?=//) | (?<=[wW]{3})\.
    | (?<==)\?                          # it would begin an encoded word in a header
    """,
    re.VERBOSE,
)


def inert(text: str) -> str:
    """It mentions nobody, and holds no markup, link or second line.

    >>> inert("press_7: run|hot after clamp (>99%) or a < b")
    'press_7: run|hot after clamp (>99%) or a < b'
    >>> set(inert("@everyone <!channel> <b>*x*</b> [a](http://b) _x_ ``")) & set("@<>*[]_`:")
    set()
    """
    return _ACTIVE.sub(lambda found: _LOOK_ALIKES[found[0]], printable(text))
