"""Checking a value against a server's JSON Schema, whose patterns are JavaScript's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import regress
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from batonpass.types.base import shorten

# The keywords whose checks read `patternProperties`.
_MATCH_NAMES = ("patternProperties", "additionalProperties", "unevaluatedProperties")


class Schema:
    """Raises `ValueError` if the schema itself is broken."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        dialect: Any = validators.validator_for(schema, default=Draft202012Validator)
        try:
            # The format checker would compile each pattern as Python's.
            dialect.check_schema(dict(schema), format_checker=None)
        except SchemaError as error:
            raise ValueError(shorten(error.message, 300)) from None
        # With `$schema` left in, a reference to the root would switch back to the stock checks.
        rest = {key: value for key, value in schema.items() if key != "$schema"}
        # With the default registry, a remote $ref would be fetched.
        self._validator = _with_ecma_patterns(dialect)(rest, registry=Registry())

    def misfit(self, value: Any) -> str | None:
        """Why the value does not fit, or None if it does."""
        try:
            error = best_match(self._validator.iter_errors(value))
        except Unresolvable as missing:
            return f"its schema refers to {missing.ref}, which is not in it"
        except re.error:
            # In a few nested places jsonschema still reads a pattern itself. The server checks.
            return None
        return f"{error.json_path}: {shorten(error.message, 500)}" if error else None


@cache
def _with_ecma_patterns(dialect: Any) -> Any:
    stock = dialect.VALIDATORS
    checks = {name: partial(_by_name, name, stock[name]) for name in _MATCH_NAMES if name in stock}
    return validators.extend(dialect, {"pattern": _pattern, **checks})  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _by_name(keyword: str, stock: Any, validator: Any, _: Any, value: Any, schema: Any) -> Any:
    """Run jsonschema's own check, with each pattern replaced by the names that it matches."""
    if isinstance(value, dict) and "patternProperties" in schema:
        literal = {}
        for number, (pattern, rule) in enumerate(schema["patternProperties"].items()):
            names = [re.escape(name) for name in value if _matches(pattern, name)]
            # The number keeps apart two patterns that match the same names.
            literal[rf"(?#{number})^(?:{'|'.join(names) or '(?!)'})\Z"] = rule
        schema = {**schema, "patternProperties": literal}
    return stock(validator, schema[keyword], value, schema)


def _matches(pattern: str, text: str) -> bool:
    with suppress(regress.RegressError):
        return regress.Regex(pattern, "u").find(text) is not None
    # Servers that are written in Python send its patterns, and it also reads JavaScript's loose
    # escapes. A pattern that neither can read is left to the server.
    with suppress(re.error):
        return re.search(pattern, text) is not None
    return True
