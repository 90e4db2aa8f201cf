"""Options that several commands take."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any, TypeVar, get_args

import click

from batonpass.cli.inputs import parse_json
from batonpass.cli.terminal import harmless
from batonpass.client.core.commands import build
from batonpass.types.approvers import Person
from batonpass.types.budget import Budget, OnLimit
from batonpass.types.errors import Refused
from batonpass.types.files import File

F = TypeVar("F", bound=Callable[..., Any])

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

model_option = click.option(
    "--model", type=str.strip, metavar="PROVIDER:NAME", help="For every agent."
)
force_option = click.option(
    "--force",
    "if_moved_on",
    is_flag=True,
    callback=lambda ctx, option, force: "warn" if force else "refuse",
    help="Go on even if the run's conversation has moved on.",
)


class Choice(click.Choice[str]):
    """One of a `Literal` type's words, in any letter case and with any space around it."""

    def __init__(self, words: Any) -> None:
        super().__init__(get_args(words))

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).strip().casefold()


def moment(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """An option's callback, which reads an age or a date."""
    if text is None:
        return None
    text = text.strip()
    try:
        if (ago := _duration(text)) is not None:
            return datetime.now(UTC) - ago
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 90m or 7d, or an ISO date.") from None


def duration(ctx: click.Context, option: click.Parameter, text: str | None) -> timedelta | None:
    """An option's callback, which reads a length of time."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        if length := _duration(text.strip()):
            return length
    raise click.BadParameter("give a length of time such as 90m or 7d.")


def _duration(text: str) -> timedelta | None:
    found = re.fullmatch(r"(\d+)([smhd])", text)
    return timedelta(**{UNITS[found[2]]: int(found[1])}) if found else None


def json_value(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    """An option's callback. It refuses null, which would pass for an option that was not given."""
    if text is None:
        return None
    try:
        value = parse_json(text)
    except ValueError as error:
        raise click.BadParameter(harmless(str(error))) from None
    if value is None:
        raise click.BadParameter("it cannot be null.")
    return value


def _read_files(ctx: click.Context, option: click.Parameter, paths: tuple[str, ...]) -> list[File]:
    try:
        return [File.read(path) for path in paths]
    except Refused as refusal:
        raise click.BadParameter(harmless(str(refusal))) from None


file_option = click.option(
    "--file",
    "files",
    multiple=True,
    metavar="PATH",
    callback=_read_files,
    help="An image, a PDF or another file to go with the text. Repeatable.",
)


def person_options(purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `--person` and `--group`. The command gets both as one `person`, or None."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--person", metavar="ID", help=purpose)
        @click.option(
            "--group", "groups", multiple=True, help="A group of that person. Repeatable."
        )
        @wraps(command)
        def with_person(person: str | None, groups: tuple[str, ...], **options: Any) -> None:
            if groups and person is None:
                raise click.UsageError("--group goes with --person.")
            named = None if person is None else build(Person, id=person, groups=groups)
            command(person=named, **options)

        return with_person

    return add


def budget_options(command: F) -> F:
    """Add an option for each field of `Budget` but `approvers`, for `budget_of` to read."""
    special: dict[str, dict[str, Any]] = {
        "max_seconds": {"type": float, "metavar": "N"},
        "max_cost": {"type": str.strip, "metavar": "DOLLARS"},
        "on_limit": {"type": Choice(OnLimit)},
        "expires_in": {"callback": duration, "metavar": "TIME"},
    }
    for name in reversed([name for name in Budget.model_fields if name != "approvers"]):
        how = special.get(name, {"type": int, "metavar": "N"})
        flag = f"--{name.replace('_', '-')}"
        command = click.option(flag, help=f"The budget's {name}.", **how)(command)
    return command


def budget_of(limits: dict[str, Any]) -> Budget:
    return build(Budget, **limits)
