"""The checks that the formats share, and the signatures that make reasoning checkable."""

import base64
import hashlib
import json
import re
import uuid


class Invalid(Exception):
    """A real server would answer 400."""


def require(condition, message):
    if not condition:
        raise Invalid(message)


def only(fields, allowed):
    unknown = fields.keys() - set(allowed.split())
    require(not unknown, f"Unknown parameters: {sorted(unknown)}")


def check_name(name):
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"Invalid tool name {name!r}")
    return name


def check_tools(names_and_schemas):
    names = [check_name(name) for name, _ in names_and_schemas]
    require(len(set(names)) == len(names), "Tool names must be unique")
    for name, schema in names_and_schemas:
        require(schema.get("type") == "object", f"The schema of {name} must be of an object")
        combined = schema.keys() & {"allOf", "anyOf", "oneOf"}
        require(not combined, f"The schema of {name} may not have {combined} at its top level")
    return names


def parse_arguments(text):
    try:
        arguments = json.loads(text)
    except ValueError:
        raise Invalid("Failed to parse tool call arguments as JSON") from None
    require(isinstance(arguments, dict), "Tool call arguments must be an object")
    return arguments


def parse_file(media_type, data):
    """A file counts as corrupt if it has the word CORRUPT in it."""
    known = r"image/(png|jpeg|gif|webp)|application/pdf"
    require(re.fullmatch(known, media_type), f"Unsupported media type {media_type}")
    content = base64.b64decode(data, validate=True)
    require(b"CORRUPT" not in content, "The file could not be processed")
    return media_type, content


def parse_data_url(url, kind):
    head, _, data = url.partition(";base64,")
    require(head.startswith(f"data:{kind}"), f"Expected a data URL of {kind}")
    return parse_file(head.removeprefix("data:"), data)


def check_strict(schema):
    """The subset of JSON Schema that structured output takes."""
    only(
        schema,
        "type properties required additionalProperties items anyOf enum const format title "
        "description",
    )
    require("type" in schema or "anyOf" in schema, "A schema must have a type")
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "additionalProperties must be false")
        require(set(schema["required"]) == set(schema["properties"]), "All must be required")
    items = [schema["items"]] if schema.get("type") == "array" else []
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items]:
        check_strict(inner)
    return schema


class Pairing:
    """Each call has an id of its own and one result, before anything else is said."""

    def __init__(self, id_pattern):
        self._pattern = id_pattern
        self._seen = set()
        self._open = set()

    def call(self, id):
        require(re.fullmatch(self._pattern, id), f"Invalid call id {id!r}")
        require(id not in self._seen, f"Call ids must be unique: {id!r}")
        self._seen.add(id)
        self._open.add(id)

    def result(self, id):
        require(id in self._open, f"No call found for the result {id!r}")
        self._open.remove(id)

    def settled(self):
        require(not self._open, f"No result found for the calls {sorted(self._open)}")


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def id_of(call, prefix):
    return fresh(prefix) if call.id is None else call.id


def pieces(text):
    """The text in up to three deltas."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
