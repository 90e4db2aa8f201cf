"""The parameters of the tools through which agents reach each other, made easy for a weak model.

A weak model fills in whatever it is shown. So a schema leaves out a parameter that has only one
possible value, and lists valid names as an enum. A parameter that is left out is still accepted.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, Field, model_validator
from pydantic_core import PydanticCustomError

from batonpass.agents.action import Parameters, schema_of
from batonpass.types.base import shorten


class OwnParameters(Parameters):
    ignored: ClassVar[Collection[str]] = ()
    """What prompts for other agent libraries pass to this tool, and has no meaning here."""

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, arguments: Any) -> Any:
        if not isinstance(arguments, dict):
            return arguments
        arguments = {name: value for name, value in arguments.items() if name not in cls.ignored}
        remedies = [
            f"Add the parameter {name}."
            for name, field in cls.model_fields.items()
            if field.is_required() and name not in arguments
        ]
        if unknown := [name for name in arguments if name not in cls.model_fields]:
            remedies.append(f"There is no parameter {shorten(', '.join(unknown), 200)}; omit it.")
        if remedies:
            raise PydanticCustomError("names", "{remedies}", {"remedies": " ".join(remedies)})
        return arguments


def _not_blank(text: str) -> str:
    if not text.strip():
        raise PydanticCustomError("blank", "must not be empty. Write what the agent is to do.")
    return text


TaskText = Annotated[
    str,
    AfterValidator(_not_blank),
    Field(description="All that the agent needs to know. It cannot see this conversation."),
]


def optional(description: str) -> Any:
    """A parameter that a request's arguments show only if the model gave it."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


FILES_TO_PASS = "Names of the files that the agent needs to see."


@cache
def _schema_text(parameters: type[BaseModel]) -> str:
    """Made once, because some schemas are needed in every turn, and as text, to be copied."""
    return json.dumps(schema_of(parameters))


def offered_schema(
    parameters: type[BaseModel],
    *,
    choices: Mapping[str, Sequence[str]] = {},
    hidden: Collection[str] = (),
    required: Collection[str] = (),
) -> dict[str, Any]:
    """The schema that a model is shown, with nested objects written in place.

    Args:
        choices: The valid names for a parameter. With fewer than two, it is hidden.
        required: Parameters that the model is told to give, although a call may omit them.
    """
    whole = json.loads(_schema_text(parameters))
    nested = whole.pop("$defs", {})
    hidden = {*hidden, *(name for name, names in choices.items() if len(names) < 2)}

    def of_object(schema: dict[str, Any]) -> dict[str, Any]:
        shown = {
            name: of_parameter(name, each)
            for name, each in schema["properties"].items()
            if name not in hidden
        }
        needed = [name for name in shown if name in {*schema.get("required", ()), *required}]
        plain: dict[str, Any] = {
            "type": "object",
            "properties": shown,
            "additionalProperties": False,
        }
        return plain | {"required": needed} if needed else plain

    def of_parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
        # Not being required already says that it is optional, so null and the default go.
        schema = {**schema.pop("anyOf", [{}])[0], **schema}
        schema.pop("default", None)
        if reference := schema.get("items", {}).get("$ref"):
            schema["items"] = of_object(nested[reference.rpartition("/")[2]])
        return schema | {"enum": list(choices[name])} if name in choices else schema

    return of_object(whole)
