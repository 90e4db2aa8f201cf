"""Naming the type that a tool asks for, so that another worker can check an answer against it."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

SIMPLE: tuple[type, ...] = (str, int, float, bool, Decimal, date, datetime)


def reference(kind: Any) -> str:
    if kind not in SIMPLE and not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        simple = ", ".join(each.__name__ for each in SIMPLE)
        raise TypeError(f"A tool can ask for a pydantic model or one of {simple}; not {kind}.")
    return f"{kind.__module__}:{kind.__qualname__}"


def look_up(name: str) -> type | None:
    """Among the types that this process has. A name from the wire never causes an import."""
    return next((kind for kind in (*SIMPLE, *_models(BaseModel)) if reference(kind) == name), None)


def _models(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in reversed(base.__subclasses__()):
        yield model
        yield from _models(model)
