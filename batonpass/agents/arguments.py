"""A function's arguments, from the JSON that a model wrote to the values that the function gets.

A call waits in history as JSON, so its arguments are validated again before it runs. Two things
make that give the same values. The arguments are kept in a form that means the same each time,
and whatever else a person is shown, such as a generated default, is kept beside them.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from batonpass.agents.invoke import exits_as_errors
from batonpass.agents.values import (
    ABSENT,
    at,
    outline,
    parts_of,
    refuse_non_finite,
    restore,
    same,
    show,
)
from batonpass.types.typed_arguments import TYPES


def validate(parameters: type[BaseModel], arguments: Mapping[str, Any]) -> BaseModel:
    """Raises `ValueError` if the arguments do not fit."""
    with exits_as_errors():
        parsed = parameters.model_validate_json(to_json(arguments))
    refuse_non_finite(parsed)
    return parsed


def normalize(parameters: type[BaseModel], written: dict[str, Any]) -> dict[str, Any]:
    """The arguments coerced and with defaults filled in, as far as that changes no value."""
    parsed = validate(parameters, written)
    parts = parts_of(parsed, written) or []
    forms = {
        str(part.key): form
        for part in parts
        if (form := show(part.value, at(written, part.key), defaults=False)) is not ABSENT
    }

    def changes_nothing(arguments: dict[str, Any], *keys: str) -> bool:
        with suppress(Exception):
            again = vars(validate(parameters, arguments))
            return all(outline(p.value) == outline(again[p.place]) for p in parts if p.key in keys)
        return False

    if changes_nothing(forms, *(str(part.key) for part in parts)):
        return forms
    return written | {
        key: form for key, form in forms.items() if changes_nothing(written | {key: form}, key)
    }


def resolve(
    parameters: type[BaseModel], arguments: dict[str, Any], shown_before: dict[str, Any]
) -> tuple[BaseModel, dict[str, Any]]:
    """The values, and the JSON of those that `arguments` does not show as they are."""
    parsed = restore(validate(parameters, arguments), arguments, shown_before or ABSENT)
    shown = show(parsed, arguments)
    return parsed, {key: each for key, each in shown.items() if not same(each, at(arguments, key))}


def types_of(value: Any) -> Any:
    """Where a value has types that JSON turns into text, as `types.typed_arguments` describes."""
    if (parts := parts_of(value, ABSENT)) is None:
        return next((name for name, kind in TYPES.items() if isinstance(value, kind)), None)
    found = {part.key: types_of(part.value) for part in parts}
    if None in found or not any(found.values()):
        return found.get(None)
    if isinstance(parts[0].key, str):
        return {key: each for key, each in found.items() if each}
    items = list(found.values())
    return items[:1] if items.count(items[0]) == len(items) else items


def with_all_digits(
    parameters: type[BaseModel], written: dict[str, Any], text: str
) -> dict[str, Any]:
    """The arguments with each JSON number for a `Decimal` as a string, cut from the call's text."""
    if not _has_float(written):
        return written
    parsed = validate(parameters, written)
    exact: dict[str, Any] = _digits(parsed, written, json.loads(text, parse_float=str))
    # In a union such as `Decimal | str`, a string would be taken for another type.
    with suppress(ValueError):
        if outline(validate(parameters, exact), leaves=False) == outline(parsed, leaves=False):
            return exact
    return written


def _has_float(written: Any) -> bool:
    if isinstance(written, dict | list):
        return any(map(_has_float, written.values() if isinstance(written, dict) else written))
    return isinstance(written, float)


def _digits(value: Any, written: Any, texts: Any) -> Any:
    if isinstance(value, Decimal) and isinstance(written, float):
        return texts
    exact: Any = written.copy() if isinstance(written, dict | list) else written
    for part in parts_of(value, written) or ():
        if part.key is None:
            return _digits(part.value, written, texts)
        if (inner := at(written, part.key)) is not ABSENT:
            exact[part.key] = _digits(part.value, inner, texts[part.key])
    return exact
