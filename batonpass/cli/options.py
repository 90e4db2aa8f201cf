"""Options that several commands take."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click
from pydantic_core import from_json

from batonpass.client.core.commands import build
from batonpass.types.budget import Budget

F = TypeVar("F", bound=Callable[..., Any])

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

model_option = click.option("--model", metavar="PROVIDER:NAME", help="For every agent.")


def moment(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """An option's callback, which reads an age or a date."""
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 90m or 7d, or an ISO date.") from None


def json_value(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    """An option's callback. It refuses null, which would pass for an option that was not given."""
    if text is None:
        return None
    try:
        value = from_json(text.encode(), allow_inf_nan=False)
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None
    if value is None:
        raise click.BadParameter("it cannot be null.")
    return value


def budget_options(command: F) -> F:
    """One for each field of `Budget`. Give what they collect to `budget_of`."""
    for name in reversed(Budget.model_fields):
        kind = float if name == "max_seconds" else int
        flag = f"--{name.replace('_', '-')}"
        command = click.option(flag, type=kind, metavar="N", help=f"The budget's {name}.")(command)
    return command


def budget_of(limits: dict[str, Any]) -> Budget:
    return build(Budget, **limits)
