"""What every command shares: running it, its failure as one sentence, and harmless output."""

import asyncio
import getpass
import signal
import unicodedata
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import click
from pydantic_core import to_json
from rich.console import Console
from temporalio.service import RPCError, RPCStatusCode

from batonpass.types.errors import BatonpassError, MovedOn

P = ParamSpec("P")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@contextmanager
def explained() -> Iterator[None]:
    """Our errors and Temporal's end the command with a sentence. Others keep their traceback."""
    try:
        yield
    except MovedOn as error:
        raise click.ClickException(harmless(f"{error} To go on anyway, add --force.")) from None
    except BatonpassError as error:
        raise click.ClickException(harmless(str(error))) from None
    except RPCError as error:
        if error.status == RPCStatusCode.UNAVAILABLE:
            problem = (
                f"The Temporal server went away ({error.message}). Runs go on once it is back."
            )
        else:
            problem = f"Temporal refused: {error.message}"
        raise click.ClickException(harmless(problem)) from None


def asynchronous(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with explained():
            asyncio.run(command(*args, **kwargs))

    return run


def stop_requested() -> asyncio.Event:
    """Set by the first SIGTERM or Ctrl-C. The second ends the process at once."""
    requested, loop = asyncio.Event(), asyncio.get_running_loop()

    def request(*_: object) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        loop.call_soon_threadsafe(requested.set)

    for each in STOP_SIGNALS:
        signal.signal(each, request)
    return requested


def harmless(text: str) -> str:
    """Spell out the control characters and invisible ones, which could steer a terminal."""
    return "".join(_spell(each) for each in text)


def harmless_line(text: str) -> str:
    """Like `harmless`, but it also spells out line breaks and tabs."""
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def _spell(character: str) -> str:
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    return ascii(character)[1:-1] if hidden and character not in "\n\t" else character


def print_json(value: Any) -> None:
    """Print on one line and in ASCII, so that no terminal takes any of it for a command."""
    click.echo(to_json(value, ensure_ascii=True))


def os_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None  # A container's user often has no name.
