"""The commands that try ettflow on a broker's traffic: record, init and replay."""

import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

import typer

from ettflow._core import Topic
from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.options import option
from ettflow.errors import DataError, OptionError
from ettflow.support.atomic import flush
from ettflow.support.progress import progress
from ettflow.support.wording import counted, printable

if TYPE_CHECKING:
    from ettflow.daemon.settings.sections import Mqtt
    from ettflow.daemon.traffic.recording import Heard

app = typer.Typer()

_BROKER = "The broker"
_USUAL_URL = "mqtt://127.0.0.1:1883"
# What is likelier a host than a file: a name with a port or with no dot, an IP address, or a local name.
_ADDRESS = re.compile(
    r"[\w.-]+:\d+|\w[\w-]*|[\d.]+|\[[\da-fA-F:]+\](:\d+)?|[\w.-]+\.(local|lan|com|org|net|io)"
)
# In seconds. With no terminal, progress is a line now and then, ever more seldom.
_FIRST_LINE, _RAREST_LINE = 5, 600

Filters = Annotated[
    list[str] | None,
    option(
        None,
        "FILTER",
        "Topics to take, such as 'plant/#': all by default. It may be repeated.",
        "--topic",
        "-t",
    ),
]
Rebirth = Annotated[
    bool, option(None, None, "Ask Sparkplug nodes for their births. This publishes to them.", "--rebirth")
]
Username = Annotated[str | None, option(_BROKER, "NAME", "The user to connect as.", "--username", "-u")]
PasswordFile = Annotated[Path | None, option(_BROKER, "FILE", "A file that holds the password.")]
PasswordEnv = Annotated[
    str | None, option(_BROKER, "NAME", "An environment variable that holds the password.")
]
CaFile = Annotated[
    Path | None, option(_BROKER, "FILE", "The authority that signed the broker's certificate.")
]
CertFile = Annotated[Path | None, option(_BROKER, "FILE", "Our own certificate.")]
KeyFile = Annotated[Path | None, option(_BROKER, "FILE", "Its key.")]
Protocol = Annotated[
    Literal["5", "3.1.1"] | None, option(_BROKER, None, "By default 5, or 3.1.1 if the broker cannot.")
]


@app.command()
def record(
    url: Annotated[str, typer.Argument(metavar="mqtt://HOST", help="The broker. mqtts:// is for TLS.")],
    output: Annotated[
        Path | None, option(None, "FILE", "A new file, in place of standard output.", "--output", "-o")
    ] = None,
    filters: Filters = None,
    span: Annotated[
        str | None, option(None, "DURATION", "Stop after this long, or else at Ctrl-C.", "--for")
    ] = None,
    rebirth: Rebirth = False,
    username: Username = None,
    password_file: PasswordFile = None,
    password_env: PasswordEnv = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    protocol: Protocol = None,
) -> None:
    """Save a broker's traffic, for init and replay."""
    from ettflow.daemon.traffic.recording import line_of

    _, broker = _broker(url, username, password_file, password_env, ca_file, cert_file, key_file, protocol)
    o.refuse_other_formats(output)
    seconds = math.inf if span is None else o.seconds(span, "--for")
    with _new_recording(None if output == Path("-") else output) as file:

        def write(messages: "list[Heard]") -> None:
            file.write(b"".join(map(line_of, messages)))
            file.flush()

        count = _listen(broker, filters, seconds, write, rebirth, is_quiet=file.isatty())
    note(f"recorded {counted(count, 'message')}" + (f" in {output}" if output else ""))
    if not count:
        note(f"warning: nothing was heard. {_advice(filters)}")


@app.command()
def init(
    source: Annotated[
        str, typer.Argument(metavar="mqtt://HOST | RECORDING", help="A broker to listen to, or a recording.")
    ],
    output: Annotated[
        Path, option(None, "FILE", "The file to write: ettflow.toml by default.", "--output", "-o")
    ] = Path("ettflow.toml"),
    filters: Filters = None,
    span: Annotated[
        str | None,
        option(None, "DURATION", "How long to listen: 60s by default. Ctrl-C ends it sooner.", "--for"),
    ] = None,
    learn_for: Annotated[
        str, option(None, "DURATION", "How long the daemon is to learn before it monitors: 1d by default.")
    ] = "1d",
    rebirth: Rebirth = False,
    url: Annotated[str | None, option(_BROKER, "URL", "With a recording, the broker that it is of.")] = None,
    username: Username = None,
    password_file: PasswordFile = None,
    password_env: PasswordEnv = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    protocol: Protocol = None,
) -> None:
    """Look at a broker's traffic, and write a first configuration for the daemon."""
    from ettflow.daemon.survey.proposal import propose
    from ettflow.daemon.survey.sample import Sample

    if os.path.lexists(output):
        raise OptionError(f"{output} exists, and init never overwrites a file. Give -o another name")
    if not os.access(output.parent, os.W_OK):
        raise OptionError(f"{output} cannot be written: {output.parent} is no folder that you may write to")
    o.seconds(learn_for, "--learn-for")
    # What may be a URL is never shown as a file's name, since it may hold a password.
    is_live = "://" in source or ("@" in source and not Path(source).exists())
    if not is_live and _ADDRESS.fullmatch(source) and not os.path.lexists(source):
        raise OptionError(f"there is no file {source}. If it is a broker, give mqtt://{source}")
    if url if is_live else span or rebirth:
        raise OptionError("--url is for a recording" if is_live else "--for and --rebirth are for a broker")
    address = source if is_live else url or _USUAL_URL
    table, broker = _broker(
        address, username, password_file, password_env, ca_file, cert_file, key_file, protocol
    )
    sample = Sample()
    if is_live:
        _listen(broker, filters, o.seconds(span or "60s", "--for"), sample.add, rebirth)
    else:
        _read(source, filters, sample.add)
    if not sample.heard:
        advice = (
            _advice(filters) if is_live else f"{source} has no message{' on those topics' * bool(filters)}"
        )
        raise DataError(f"nothing was heard, so no configuration was written. {advice}")

    proposal = propose(sample, table, learn_for, "" if is_live or url else "a guess: put your broker here")
    print("\n".join(map(printable, proposal.account)), end="\n\n", flush=True)
    for warning in proposal.warnings:
        note(f"warning: {printable(warning)}")
    if proposal.text is None:
        raise DataError(
            "nothing that was heard can be watched, so no configuration was written. "
            "Listen for longer with --for, while the devices are at work"
        )
    with output.open("x", encoding="utf-8") as file:
        file.write(proposal.text)
    print(f"Wrote {output}. It learns for {learn_for}, and then prints alerts. To start it:")
    print(f"  ettflow run {shlex.quote(str(output))}")
    if not (is_live or url):
        note(f"warning: a recording does not name its broker, so check the url in {output}")


def _broker(
    url: str,
    username: str | None,
    password_file: Path | None,
    password_env: str | None,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    protocol: str | None,
) -> "tuple[dict[str, Any], Mqtt]":
    """The table `[mqtt]`, as it is written and as it is read."""
    from ettflow.daemon.settings.sections import Mqtt

    if password_env and password_env not in os.environ:  # it may be the password itself
        raise OptionError("--password-env must name an environment variable that is set")
    files = {"password_file": password_file, "ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
    given = {"url": url, "protocol": protocol, "username": username, "password_env": password_env}
    given |= {name: str(path.absolute()) for name, path in files.items() if path}
    table = {name: value for name, value in given.items() if value is not None}
    try:
        broker = Mqtt.read(table, Path())
    except ValueError as error:
        raise OptionError(_as_options(str(error))) from None
    host, port = broker.address
    # No more of the URL is kept, since the rest may hold a secret.
    place = f"{'mqtts' if broker.tls else 'mqtt'}://{f'[{host}]' if ':' in host else host}:{port}"
    return table | {"url": place}, broker


def _as_options(message: str) -> str:
    for key in ("username", "password_file", "password_env"):
        message = message.replace(f"a {key}", key).replace(key, f"--{key.replace('_', '-')}")
    return message


def _advice(filters: list[str] | None) -> str:
    narrower = "check --topic" if filters else "if the broker's access rules forbid '#', give --topic"
    return f"Listen for longer with --for; {narrower}"


def _listen(
    broker: "Mqtt",
    filters: list[str] | None,
    seconds: float,
    take: "Callable[[list[Heard]], object]",
    rebirth: bool,
    *,
    is_quiet: bool = False,
) -> int:
    from ettflow.daemon.traffic.listening import Audience, listen

    with ExitStack() as stack:
        bar = None if is_quiet or not sys.stderr.isatty() else stack.enter_context(progress("Connecting"))
        line_due = _FIRST_LINE

        def show(passed: float, count: int) -> None:
            nonlocal line_due
            text = f"{counted(count, 'message')} in {passed:.0f} s"
            if bar:
                bar.tell(text, None if math.isinf(seconds) else passed / seconds)
            elif passed >= line_due:
                note(text)
                line_due += min(line_due, _RAREST_LINE)

        return listen(broker, filters or ["#"], seconds, Audience(take, note, show), rebirth=rebirth)


def _read(path: str, filters: list[str] | None, take: "Callable[[Iterator[Heard]], object]") -> None:
    from ettflow.daemon.traffic import recording

    wanted = [Topic(filter).matches for filter in filters or ()]
    with progress("Reading") as bar:
        messages = recording.read([path], bar)
        take(each for each in messages if not wanted or any(matches(each.topic) for matches in wanted))


@contextmanager
def _new_recording(path: Path | None) -> Iterator[IO[bytes]]:
    """It grows in place, so that it outlasts a kill. A failure before the first message leaves no file."""
    if path is None:
        yield sys.stdout.buffer
        return
    if path.is_file() and path.stat().st_size:
        raise OptionError(f"{path} exists, and traffic cannot be recorded twice. Give -o another name")
    is_new = not path.exists()
    with path.open("ab") as file:
        try:
            yield file
        except BaseException:
            if is_new and not path.stat().st_size:
                path.unlink()
            raise
        if path.is_file():
            flush(file.fileno())
