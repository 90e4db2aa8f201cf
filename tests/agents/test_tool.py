from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from batonpass import ConfigError, ToolContext, tool


class Line(BaseModel):
    sku: str
    due: date


def test_the_schema_comes_from_the_hints_and_the_docstring():
    @tool
    def order(
        count: Annotated[int, Field(gt=0)],
        ctx: ToolContext,
        json: Literal["a", "b"] = "a",
        note: str | None = None,
    ) -> str:
        """Place an order.

        It ships today.

        Args:
            count: How many.
        """
        return json * count

    assert order.name == "order"
    assert order.description == "Place an order.\n\nIt ships today."
    assert order.schema == {
        "type": "object",
        "additionalProperties": False,
        "required": ["count"],
        "properties": {
            "count": {"type": "integer", "exclusiveMinimum": 0, "description": "How many."},
            "json": {"type": "string", "enum": ["a", "b"], "default": "a"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        },
    }
    assert order(2, ToolContext()) == "aa"


@pytest.mark.parametrize(
    "doc",
    [
        "Ship.\n\nArgs:\n    to: Where.",
        "Ship.\n\n:param to: Where.",
        "Ship.\n\nParameters\n----------\nto : str\n    Where.",
    ],
)
def test_docstrings_of_each_common_style_describe_parameters(doc):
    def ship(to: str): ...

    ship.__doc__ = doc
    made = tool(ship)
    assert (made.description, made.schema["properties"]["to"]["description"]) == (
        "Ship.",
        "Where.",
    )


async def test_an_async_tool_gets_pydantic_models_also_through_a_hint_in_quotes():
    @tool(name="first_line", description="The first.")
    async def first(lines: "list[Line]") -> Line:
        return lines[0]

    values = first._action.parse({"lines": [{"sku": "s", "due": "2030-01-02"}]})
    assert await first._action.run(values, ToolContext()) == Line(sku="s", due=date(2030, 1, 2))
    assert (first.name, first.description) == ("first_line", "The first.")
    assert first.schema["$defs"]["Line"]["required"] == ["sku", "due"]
    with pytest.raises(ValueError, match=r"lines\.0\.due"):
        first._action.parse({"lines": [{"sku": "s", "due": "soon"}]})


def test_a_method_is_a_tool_once_it_is_bound():
    class Shop:
        def price(self, sku: str) -> int: ...

    assert list(tool(Shop().price).schema["properties"]) == ["sku"]


def varied(*words: str): ...
def opaque(error: ConfigError): ...
def plain(n: int): ...


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (varied, {}, r"tool varied.*\*words: str cannot be passed by name"),
        (opaque, {}, "No schema can be made for the tool opaque"),
        (plain, {"name": "my tool"}, "as a tool it is 'my_tool'"),
        (plain, {"idempotant": True}, "plain has no option idempotant"),
        (plain, {"timeout": 0}, "positive timeout"),
        (plain, {"needs_approval": lambda amount: True}, "uses amount, but it can use only n, ctx"),
    ],
)
def test_a_mistake_in_a_tool_is_named_where_it_is_defined(function, options, cause):
    with pytest.raises(ConfigError, match=cause):
        tool(**options)(function)
