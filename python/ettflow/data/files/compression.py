"""Opening what may be compressed, or a pipe. It needs no large package, so a gateway can read recordings."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from ettflow.errors import DataError

# Logs pack some 5 to 50 times. Any packing is harmless in a file that stays small.
MOST_PACKING = 200
HARMLESS_BYTES = 2**26

_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError)


def copied(stream: IO[bytes]) -> IO[bytes]:
    """The rest of a stream in a temporary file, which can be read more than once."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        shutil.copyfileobj(stream, copy)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy


@contextmanager
def decompressed(file: IO[bytes], name: str, *damage: type[Exception], check: bool) -> Iterator[IO[bytes]]:
    """The file's content. Whatever goes wrong in reading it, `damage` included, is told with its name."""
    try:
        with ExitStack() as stack:
            start = head(stream := file)
            for magic, decompress in _COMPRESSIONS.items():
                if start.startswith(magic):
                    stream = stack.enter_context(decompress(file))
                    if check:
                        _check(stream, file)
            yield stream
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    except _DAMAGE + damage as error:
        raise DataError(f"{name}: it is cut short, damaged or unreadable: {error}") from error


def head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(4096)
    stream.seek(0)
    return start


def _check(content: IO[bytes], file: IO[bytes]) -> None:
    """Unpacks `file` through `content`, keeping nothing, until its end or the limit."""
    while content.read(2**20):
        if content.tell() > HARMLESS_BYTES + MOST_PACKING * file.tell():
            raise DataError(
                f"it unpacks to over {MOST_PACKING} times its size. If it should, unpack it first"
            )
