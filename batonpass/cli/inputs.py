"""Reading the JSON and the text that people give to commands."""

import json
import math
import sys
from collections import Counter
from typing import Any

import click
from pydantic_core import from_json

from batonpass.types.base import shorten

CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
FLOAT_DIGITS = 17


def parse_json(text: str) -> Any:
    """Raises `ValueError`, with the cause, unless the text is JSON that has one meaning."""
    text = text.removeprefix("\ufeff")  # `$(cat FILE)` keeps an editor's byte-order mark.
    try:
        value = from_json(text.encode(), allow_inf_nan=False)
    except ValueError as error:
        if any(quote in text for quote in CURLY_QUOTES):
            advice = 'It has curly quotes, and JSON needs straight ones (").'
        else:
            advice = f"It arrived as: {shorten(text, 200)}"
        raise ValueError(f"it is not JSON: {error}. {advice}") from None
    json.loads(text, object_pairs_hook=_refuse_repeated_keys, parse_float=_refuse_lost_digits)
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated. Give it once.")


def _refuse_lost_digits(number: str) -> None:
    digits = number.lower().partition("e")[0].replace(".", "").strip("-0")
    if len(digits) > FLOAT_DIGITS or math.isinf(float(number)):
        raise ValueError(f"the number {number} would lose digits. Put it in quotes.")


def read_text(argument: str) -> str:
    """The argument itself, or standard input for -."""
    if argument != "-":
        return argument
    remedy = "Save it as UTF-8"
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(f"Standard input must be UTF-8: {error}. {remedy}.") from None
    if "\0" in text:
        raise click.ClickException(
            f"Standard input must be UTF-8, but it has NUL characters, as UTF-16 does. {remedy}."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")
