"""A tool's validated values, and the JSON that shows them to a person.

Pydantic's own dump will not do. It follows serializers and serialization aliases, so it can show
other values than the tool gets. Throughout, `written` is the JSON that a value was made from.
"""

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_json, to_jsonable_python

ABSENT: Any = object()
"""In place of JSON that is not there, as opposed to null."""


class Part(NamedTuple):
    """A field of an object, or an item of a collection."""

    key: str | int | None
    """Where it is in the whole's JSON. None for the root of a `RootModel`, which is the whole."""
    place: Any
    """Where it is in the whole: an attribute's name, a key or an index."""
    value: Any
    is_set: bool = True


def show(value: Any, written: Any, *, defaults: bool = True) -> Any:
    """The value as JSON. A secret, and whatever has no JSON form, is shown only as written."""
    parts = parts_of(value, written)
    if parts is None:
        if isinstance(value, Secret | SecretStr | SecretBytes | Iterator):
            return written
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        try:
            return to_jsonable_python(value)
        except ValueError:
            return written
    shown = {
        part.key: show(part.value, at(written, part.key), defaults=defaults)
        for part in parts
        if defaults or part.is_set
    }
    if isinstance(value, RootModel):
        return shown[None]
    if isinstance(value, _SEQUENCES):
        return [None if each is ABSENT else each for each in shown.values()]
    return {key: each for key, each in shown.items() if each is not ABSENT}


def restore(value: Any, written: Any, shown: Any) -> Any:
    """The value with what an earlier validation put in it, such as a generated default.

    No validator runs again, and a field that was unset stays unset. A part that cannot be
    restored is left as it is.
    """
    if shown is ABSENT or same(shown, written) or same(shown, show(value, written)):
        return value
    parts = parts_of(value, written)
    if parts is None:
        with suppress(Exception):
            return TypeAdapter(type(value)).validate_json(to_json(shown))
        return value
    restored = {
        part.place: restore(part.value, at(written, part.key), at(shown, part.key))
        for part in parts
    }
    return _replace_parts(value, restored)


def outline(value: Any, *, leaves: bool = True) -> Any:
    """Equal for two values of the same types and set fields, and with `leaves` the same content."""
    parts = parts_of(value, ABSENT)
    if parts is None:
        return type(value), value if leaves else None
    return type(value), [(p.place, outline(p.value, leaves=leaves)) for p in parts if p.is_set]


def refuse_non_finite(value: Any, path: tuple[str | int, ...] = ()) -> None:
    """NaN passes under every limit, and pydantic's setting does not reach into nested models."""
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise ValueError(f"{'.'.join(map(str, path)) or 'value'}: Input should be a finite number")
    for part in parts_of(value, ABSENT) or ():
        if part.is_set:
            refuse_non_finite(part.value, path if part.key is None else (*path, part.key))


def same(first: Any, second: Any, *, more_fields: bool = False) -> bool:
    """Whether two JSON values are equal. With `more_fields`, the second's objects may have more."""
    if isinstance(first, dict) and isinstance(second, dict):
        fits = first.keys() <= second.keys() if more_fields else first.keys() == second.keys()
        return fits and all(same(first[k], second[k], more_fields=more_fields) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(
            same(*pair, more_fields=more_fields) for pair in zip(first, second, strict=True)
        )
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def at(json: Any, key: str | int | None) -> Any:
    """The JSON of one part, or `ABSENT`."""
    if key is None:
        return json
    if isinstance(json, list) and isinstance(key, int):
        return json[key] if key < len(json) else ABSENT
    return json.get(key, ABSENT) if isinstance(json, dict) else ABSENT


def input_names(name: str, field: FieldInfo | None) -> list[str]:
    """The keys that may stand for a field in JSON. Its schema has the first."""
    alias = field.validation_alias if field else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [*(each for each in choices if isinstance(each, str)), name]


_SEQUENCES = (list, tuple, deque, set, frozenset)


def parts_of(value: Any, written: Any) -> list[Part] | None:
    """None for a value that has no parts, such as a number or a date."""
    if value is None or type(value) in (str, int, float, bool):
        return None
    if isinstance(value, RootModel):
        return [Part(None, "root", value.root)]
    if isinstance(value, BaseModel):
        is_set = value.model_fields_set.__contains__
        declared = [
            Part(_key(name, field, written), name, vars(value).get(name), is_set(name))
            for name, field in type(value).model_fields.items()
            if is_set(name) or not field.exclude
        ]
        extra = [Part(name, name, each) for name, each in (value.model_extra or {}).items()]
        return declared + extra
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        infos = getattr(value, "__pydantic_fields__", {})
        fields = [(f, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
        return [
            Part(_key(f.name, infos.get(f.name), written), f.name, each, each is not f.default)
            for f, each in fields
        ]
    if isinstance(value, Mapping):
        return [Part(_json_key(key), key, each) for key, each in value.items()]
    if isinstance(value, set | frozenset):
        value = _in_order(value, written)
    if isinstance(value, _SEQUENCES):
        return [Part(index, index, each) for index, each in enumerate(value)]
    return None


def _key(name: str, field: FieldInfo | None, written: Any) -> str:
    names = input_names(name, field)
    return next((each for each in names if at(written, each) is not ABSENT), names[0])


def _json_key(key: Any) -> str:
    return key if type(key) is str else next(iter(to_jsonable_python({key: None}, fallback=str)))


def _in_order(items: set[Any] | frozenset[Any], written: Any) -> list[Any]:
    """A set's own order differs between processes, so it takes the order that it was written in."""
    order = {to_json(each): n for n, each in enumerate(written if type(written) is list else ())}

    def rank(item: Any) -> tuple[int, bytes]:
        text = to_json(item, bytes_mode="base64", fallback=str)
        return order.get(text, len(order)), text

    return sorted(items, key=rank)


def _replace_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """Makes a copy, since the value may be a default that other calls share."""
    if isinstance(value, _SEQUENCES):
        return getattr(value, "_make", type(value))(parts.values())
    changed = copy.copy(value)
    for place, part in parts.items():
        if isinstance(changed, dict):
            changed[place] = part
        elif place in (getattr(changed, "__pydantic_extra__", None) or ()):
            changed.__pydantic_extra__[place] = part
        elif not isinstance(changed, Mapping):
            object.__setattr__(changed, place, part)
    return changed
