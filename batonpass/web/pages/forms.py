"""The form of a request: its answer's fields, from a schema, or its arguments, to be edited."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from batonpass.types import Request
from batonpass.web.pages.fields import YES_OR_NO, Control, Field, Path, control_for_text
from batonpass.web.pages.text import as_json, in_words
from batonpass.web.pages.words import FINDINGS

Schema = dict[str, Any]

MAX_DEPTH, MAX_FIELDS = 4, 60
"""A value that is deeper or larger than this is one field of JSON."""
FORMATS: dict[str, Control] = {"date": "date", "date-time": "datetime"}
BOUNDS = {
    "minimum": "At least {}.",
    "exclusiveMinimum": "More than {}.",
    "maximum": "At most {}.",
    "exclusiveMaximum": "Less than {}.",
    "maxLength": "At most {} characters.",
}


class Form:
    def __init__(self, fields: Iterator[Field]) -> None:
        self.fields = list(fields)
        for number, each in enumerate(self.fields):
            each.name = f"field-{number}"

    def take(self, sent: Callable[[str], Sequence[str]]) -> None:
        for each in self.fields:
            each.take(sent(each.name))

    @property
    def has_errors(self) -> bool:
        return any(each.error for each in self.fields)


class AnswerForm(Form):
    """For a request that wants data."""

    def __init__(self, request: Request) -> None:
        schema = request.answer_schema or {"type": "string"}
        if request.choices:
            schema = {"enum": request.choices}
        super().__init__(_schema_fields(schema, schema, (), [], True))
        if request.kind == "unknown_outcome":
            self.fields[0].label = "Check in the other system. What did you find?"
            self.fields[0].options = [(FINDINGS.get(each, each), each) for each in request.choices]

    def data(self) -> Any:
        """The answer. It is incomplete if `has_errors` afterwards."""
        data: dict[Any, Any] = {}
        for each in self.fields:
            if not each.text.strip() and not (each.control in ("several", "lines") and each.path):
                each.error = "This is needed." if each.required else None
                continue
            try:
                value = each.value()
            except ValueError as error:
                each.error = str(error)
                continue
            if not each.path:
                return value
            holder = data
            for key in each.path[:-1]:
                holder = holder.setdefault(key, {})
            holder[each.path[-1]] = value
        return data


def _schema_fields(
    schema: Any, root: Schema, path: Path, labels: list[str], required: bool
) -> Iterator[Field]:
    own = schema if isinstance(schema, dict) else {}
    schema = _resolved(own, root)
    if path:
        labels = [*labels, own.get("title") or in_words(path[-1])]
    if (properties := schema.get("properties")) and len(path) < MAX_DEPTH:
        for name, each in properties.items():
            is_needed = required and name in schema.get("required", ())
            yield from _schema_fields(each, root, (*path, name), labels, is_needed)
        return
    control, options = _control(schema, root)
    if control == "text" and not path:
        control = "long"
    notes = [schema.get("description", "")]
    notes += [words.format(schema[key]) for key, words in BOUNDS.items() if key in schema]
    label, help = ", ".join(labels) or "Your answer", " ".join(filter(None, notes))
    field = Field(path, label, control, options, help, required)
    yield field if schema.get("default") is None else field.start_with(schema["default"])


def _resolved(schema: Schema, root: Schema) -> Schema:
    """With its `$ref` followed, and without the choice of null that makes it optional."""
    choices = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1 and isinstance(choices[0], dict):
        schema = choices[0] | {key: each for key, each in schema.items() if key != "anyOf"}
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    return {**root.get("$defs", {}).get(name, {}), **schema}


def _control(schema: Schema, root: Schema) -> tuple[Control, list[tuple[str, Any]]]:
    kind, items = schema.get("type"), schema.get("items")
    items = _resolved(items, root) if isinstance(items, dict) else {}
    if options := _options(schema):
        return "one", options
    if options := _options(items):
        return "several", options
    if kind == "boolean":
        return "one", YES_OR_NO
    if kind == "integer" or kind == "number":
        return kind, []
    if kind == "string":
        return FORMATS.get(schema.get("format", ""), "text"), []
    if items.get("type") == "string":
        return "lines", []
    # This is how pydantic describes a Decimal.
    kinds = {str(each.get("type")) for each in schema.get("anyOf", ()) if isinstance(each, dict)}
    return "decimal" if kinds - {"null"} == {"number", "string"} else "json", []


def _options(schema: Schema) -> list[tuple[str, Any]]:
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    return [(each if isinstance(each, str) else as_json(each), each) for each in values]


@dataclass
class Change:
    label: str
    before: Any
    after: Any = None
    removed: bool = False


class EditForm(Form):
    """For a yes or a no, with an approval's arguments. Their values stand in for a schema."""

    def __init__(self, request: Request) -> None:
        self._arguments = request.arguments
        self.changes: list[Change] = []
        super().__init__(self._fields(request))

    def _fields(self, request: Request) -> Iterator[Field]:
        for name, value in request.arguments.items() if request.kind == "approval" else ():
            fields = list(_value_fields(value, request.argument_types.get(name), (name,)))
            if len(fields) > MAX_FIELDS:
                fields = [Field((name,), in_words(name), "json").start_with(value)]
            yield from fields

    def edits(self) -> dict[str, Any]:
        """The arguments that differ, whole. This also lists the `changes`, and marks errors."""
        edited = copy.deepcopy(self._arguments)
        removed: list[Path] = []
        self.changes = []
        for each in self.fields:
            if not each.is_changed or any(each.path[: len(path)] == path for path in removed):
                continue
            before = _holder(self._arguments, each.path)[each.path[-1]]
            if each.control == "remove":
                removed.append(each.path)
                self.changes.append(Change(each.label, before, removed=True))
                continue
            try:
                after = each.value()
            except ValueError as error:
                each.error = str(error)
                continue
            # In Python 1 equals True, which it does not in JSON.
            if after != before or isinstance(after, bool) != isinstance(before, bool):
                _holder(edited, each.path)[each.path[-1]] = after
                self.changes.append(Change(each.label, before, after))
        for path in reversed(removed):
            del _holder(edited, path)[path[-1]]
        was = self._arguments
        return {name: each for name, each in edited.items() if as_json(each) != as_json(was[name])}

    @property
    def digest(self) -> str:
        """A digest of what has been typed."""
        return hashlib.sha256(as_json([each.typed for each in self.fields]).encode()).hexdigest()


def form_for(request: Request) -> AnswerForm | EditForm:
    wants_data = request.choices or request.kind in ("question", "input")
    return AnswerForm(request) if wants_data else EditForm(request)


def _holder(value: Any, path: Path) -> Any:
    for key in path[:-1]:
        value = value[key]
    return value


def _value_fields(value: Any, types: Any, path: Path) -> Iterator[Field]:
    words = (f" #{key + 1}" if isinstance(key, int) else f", {in_words(key)}" for key in path)
    label = "".join(words).removeprefix(", ")
    has_parts = bool(value) and len(path) < MAX_DEPTH
    if isinstance(value, dict) and has_parts:
        for key, each in value.items():
            inner = types.get(key) if isinstance(types, dict) else None
            yield from _value_fields(each, inner, (*path, key))
    elif isinstance(value, list) and has_parts:
        for number, each in enumerate(value):
            inner = types[number % len(types)] if isinstance(types, list) and types else None
            yield Field((*path, number), f"{label} #{number + 1}", "remove")
            yield from _value_fields(each, inner, (*path, number))
    elif isinstance(value, bool):
        yield Field(path, label, "one", YES_OR_NO).start_with(value)
    elif isinstance(value, int | float):
        yield Field(path, label, "number").start_with(value)
    elif isinstance(value, str):
        control = types if types in ("decimal", "date") else control_for_text(value)
        yield Field(path, label, control).start_with(value)
    else:
        yield Field(path, label, "json").start_with(value)
