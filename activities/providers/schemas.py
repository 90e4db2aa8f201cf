"""Fits the schemas of outputs and tools to the part of JSON Schema that providers accept."""

import json
from dataclasses import replace
from typing import Any

from batonpass.agents.model import ToolSpec

Schema = dict[str, Any]

# The lower of the two providers' limits.
MAX_DEPTH = 10
MAX_UNIONS = 16
MAX_NODES = 250

_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_IGNORED = {"$defs", "default", "discriminator", "title"}
_UNSUPPORTED = {"allOf", "not", "if", "prefixItems", "patternProperties"}
_COMBINATORS = ("allOf", "anyOf", "oneOf")


class _DoesNotFit(Exception):
    pass


def enforceable(schema: Schema) -> Schema | None:
    """A schema with closed objects, every field required and no references, if there is one.

    Dictionaries, tuples, `Any` and recursive types have none.
    """
    try:
        fitted = _Fitter(schema.get("$defs", {})).fit(schema, depth=0)
    except _DoesNotFit:
        return None
    return fitted if fitted.get("type") == "object" else None


def as_instructions(schema: Schema) -> str:
    return (
        "When you give your final answer, write only a JSON object that fits this JSON Schema, "
        f"with no other text and no code fence:\n{json.dumps(schema, ensure_ascii=False)}"
    )


def acceptable(tool: ToolSpec) -> ToolSpec:
    """The tool with a plain object as its schema.

    Anthropic refuses `allOf`, `anyOf` and `oneOf` at the top of a schema. Their properties are
    merged, and the rule itself moves to the description. Arguments are still checked against the
    tool's own schema.
    """
    schema = tool.parameters
    rules = {key: schema[key] for key in _COMBINATORS if key in schema}
    if not rules:
        return tool
    properties, required = _fields(schema, schema, frozenset())
    flat = {key: value for key, value in schema.items() if key not in rules}
    note = f"The arguments must also fit: {json.dumps(rules, ensure_ascii=False)}"
    return replace(
        tool,
        description=f"{tool.description}\n{note}".lstrip(),
        parameters=flat | {"type": "object", "properties": properties, "required": required},
    )


def _fields(schema: Any, root: Schema, seen: frozenset[str]) -> tuple[Schema, list[str]]:
    """The properties that any branch of a schema has, and those that every branch requires."""
    if not isinstance(schema, dict):
        return {}, []
    own = schema.get("properties", {}), list(schema.get("required", ()))
    parts = [own, *(_fields(each, root, seen) for each in schema.get("allOf", ()))]
    if (reference := schema.get("$ref", "")).startswith("#/") and reference not in seen:
        target: Any = root
        for name in reference.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        parts.append(_fields(target, root, seen | {reference}))
    required = [name for _, names in parts for name in names]
    for key in ("anyOf", "oneOf"):
        if branches := [_fields(each, root, seen) for each in schema.get(key, ())]:
            required += [n for n in branches[0][1] if all(n in names for _, names in branches)]
            parts += branches
    forms: dict[str, list[Any]] = {}
    for properties, _ in parts:
        for name, form in properties.items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    return merged, list(dict.fromkeys(required))


class _Fitter:
    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = {f"#/$defs/{name}": each for name, each in definitions.items()}
        self._nodes = 0
        self._unions = 0

    def fit(self, schema: Any, depth: int) -> Schema:
        if not isinstance(schema, dict) or _UNSUPPORTED & schema.keys():
            raise _DoesNotFit
        self._nodes += 1 + len(schema.get("enum", ()))
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise _DoesNotFit
        rest = {key: value for key, value in schema.items() if key not in _IGNORED}
        if reference := rest.pop("$ref", None):
            if reference not in self._definitions:
                raise _DoesNotFit
            return self.fit(self._definitions[reference] | rest, depth)
        fitted = self._take_structure(rest, depth + 1)
        # What is left, such as a minimum, cannot be enforced. The model can still read it.
        notes = [rest.pop("description", ""), json.dumps(rest, ensure_ascii=False) if rest else ""]
        if description := "\n".join(filter(None, notes)):
            fitted["description"] = description
        return fitted

    def _take_structure(self, rest: Schema, depth: int) -> Schema:
        if variants := rest.pop("anyOf", None) or rest.pop("oneOf", None):
            self._unions += 1
            if self._unions > MAX_UNIONS:
                raise _DoesNotFit
            return {"anyOf": [self.fit(variant, depth) for variant in variants]}
        match kind := rest.pop("type", None):
            case "object":
                if "properties" not in rest or rest.pop("additionalProperties", False):
                    raise _DoesNotFit
                rest.pop("required", None)
                fields = {
                    name: self.fit(each, depth) for name, each in rest.pop("properties").items()
                }
                return {
                    "type": kind,
                    "properties": fields,
                    "required": list(fields),
                    "additionalProperties": False,
                }
            case "array":
                return {"type": kind, "items": self.fit(rest.pop("items", None), depth)}
            case "string" | "integer" | "number" | "boolean" | "null":
                fitted: Schema = {"type": kind}
                if "const" in rest:
                    fitted["enum"] = [rest.pop("const")]
                elif "enum" in rest:
                    fitted["enum"] = rest.pop("enum")
                if rest.get("format") in _FORMATS:
                    fitted["format"] = rest.pop("format")
                return fitted
        raise _DoesNotFit
