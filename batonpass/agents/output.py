"""An agent's `output_type`."""

import re
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class OutputType:
    def __init__(self, kind: Any) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self.schema = schema = self.adapter.json_schema()
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        # Providers take only an object, so anything else is asked for inside one.
        self.wrapped = schema.get("type") != "object"
        if self.wrapped:
            self.schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        self.schema |= definitions

    def read(self, text: str) -> Any:
        """The answer as JSON. It stays as the model wrote it, so a client validates the same."""
        fenced = _FENCED.fullmatch(text.strip())
        value = from_json(fenced[1] if fenced else text, allow_inf_nan=False)
        if self.wrapped and isinstance(value, dict) and value.keys() == {"value"}:
            value = value["value"]
        self.adapter.validate_json(to_json(value))
        return value
