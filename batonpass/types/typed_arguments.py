"""A request's arguments as Python values, for a reader that does not have the tool's code.

JSON has no decimals or dates, so they travel as text. A request says where they are, in a value
shaped like its arguments: `{"amount": "decimal", "lines": [{"due": "date"}]}`. A list of one item
stands for every item of the list.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

# A datetime is also a date, so it comes first.
TYPES: dict[str, type] = {
    "decimal": Decimal,
    "datetime": datetime,
    "date": date,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
}


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[["DecimalText", Any], bool]:
    def method(self: "DecimalText", other: Any) -> bool:
        if isinstance(other, int | float | Decimal | DecimalText):
            # Through text, so that the float 0.1 means 0.1.
            return compare(Decimal(self), Decimal(str(other)))
        return compare(str(self), other)

    return method


class DecimalText(str):
    """A decimal as JSON holds it. It is text, but can be compared with a limit as a number can."""

    __lt__ = _ordering(operator.lt)
    __le__ = _ordering(operator.le)
    __gt__ = _ordering(operator.gt)
    __ge__ = _ordering(operator.ge)


def typed(arguments: Any, types: Any) -> Any:
    """A copy in which each text that `types` names is a Python value."""
    return _convert(arguments, types, lambda text, name: _adapter(name).validate_strings(text))


def comparable(arguments: Any, types: Any) -> Any:
    """A copy in which each decimal is a `DecimalText`."""
    return _convert(
        arguments, types, lambda text, name: DecimalText(text) if name == "decimal" else text
    )


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(TYPES[name])


def _convert(value: Any, types: Any, convert: Callable[[str, str], Any]) -> Any:
    if isinstance(value, dict) and isinstance(types, dict):
        return {key: _convert(each, types.get(key), convert) for key, each in value.items()}
    if isinstance(value, list) and isinstance(types, list) and len(types) in (1, len(value)):
        return [_convert(each, types[n % len(types)], convert) for n, each in enumerate(value)]
    if isinstance(value, str) and isinstance(types, str) and types in TYPES:
        with suppress(ValueError):  # A tool's own serializer may have written it in another way.
            return convert(str(value), types)
    return value
