"""Any Python callable is a tool."""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import Field
from typing_extensions import Doc

from batonpass import Agent, ConfigError, RunContext, ToolContext, tool
from batonpass.worker.registry import register

if TYPE_CHECKING:
    from sqlite3 import Connection


async def run(made, **arguments):
    return await made._action.run(made._action.parse(arguments), ToolContext(resources="bank"))


class Shop:
    def __init__(self, city):
        self.city = city

    @tool(needs_approval=lambda item: item == "gold")
    async def where(self, item: str) -> str:
        return f"{item} in {self.city}"

    @tool
    @classmethod
    def kind(cls, item: str) -> str:
        return f"{item} in a {cls.__name__}"

    @staticmethod
    @tool
    def echo(item: str) -> str:
        return item

    async def __call__(self, item: Annotated[str, "What to buy"]) -> str:
        """Buy a thing."""
        return f"bought {item} in {self.city}"


async def test_each_instance_has_its_own_tool_for_a_method():
    oslo = Shop("Oslo")
    held = oslo.where
    rome = copy.copy(oslo)
    rome.city = "Rome"
    assert oslo.where is held and list(held.schema["properties"]) == ["item"]
    made = [held, rome.where, Shop.kind, oslo.echo]
    told = [await run(each, item="tea") for each in made]
    assert told == ["tea in Oslo", "tea in Rome", "tea in a Shop", "tea"]
    assert await oslo.where("tea") == await Shop.where(oslo, "tea") == "tea in Oslo"


def test_a_method_without_an_instance_is_refused():
    with pytest.raises(ConfigError, match="Take it from an instance"):
        register([Agent("A", tools=[Shop.where])], None)


async def test_a_callable_object_is_a_tool():
    made = tool(Shop("Oslo"))
    assert (made.name, made.description) == ("Shop", "Buy a thing.")
    assert await run(made, item="tea") == "bought tea in Oslo"


def orders(db: Connection, query: str, tenant: str = "") -> Connection:
    """List orders."""
    return db, query, tenant


def logged(function):
    return functools.wraps(function)(lambda **arguments: function(**arguments))


def bind():
    return functools.partial(orders, "db", tenant="acme")


@pytest.mark.parametrize(
    "function",
    [
        bind(),
        functools.update_wrapper(bind(), orders),
        functools.partial(
            functools.update_wrapper(functools.partial(orders, "db"), orders), tenant="acme"
        ),
        logged(functools.update_wrapper(bind(), orders)),
    ],
)
async def test_what_a_partial_binds_is_hidden_and_fixed(function):
    made = tool(function)
    assert (made.name, made.description) == ("orders", "List orders.")
    assert made.schema["properties"] == {"query": {"type": "string"}}
    assert await run(made, query="all") == ("db", "all", "acme")
    with pytest.raises(ValueError, match="tenant"):
        await run(made, query="all", tenant="rival")


async def test_what_a_partial_binds_in_a_predicate_is_fixed_too():
    over = functools.partial(lambda amount, limit: amount > limit, limit=5)
    action = tool(lambda amount, limit: None, name="pay", needs_approval=over)._action
    assert await action.gate({"amount": 9, "limit": 99}, RunContext(), "")


async def test_descriptions_and_aliases_may_be_declared_in_annotations():
    @tool(needs_approval=lambda origin: origin == "Oslo")
    def trip(
        origin: Annotated[str, "Where from", Field(alias="from")],
        /,
        via: Annotated[str, Doc("A stop")] | None = None,
        days: int = Field(default=1, alias="nights", description="How long"),
    ):
        return origin, via, days

    described = {name: each["description"] for name, each in trip.schema["properties"].items()}
    assert described == {"from": "Where from", "via": "A stop", "nights": "How long"}
    assert await run(trip, **{"from": "Oslo", "nights": 2}) == ("Oslo", None, 2)


def test_two_parameters_cannot_share_a_name():
    def trip(origin: Annotated[str, Field(alias="to")], to: str): ...

    with pytest.raises(ConfigError, match="same name or alias"):
        tool(trip)


async def test_a_context_may_be_typed_for_its_resources():
    @tool
    def both(first: ToolContext[str], second: ToolContext[Connection] | None = None):
        return first.resources, second.resources

    assert (both.schema["properties"], await run(both)) == ({}, ("bank", "bank"))


def test_a_type_that_the_schema_needs_must_exist_at_run_time():
    with pytest.raises(ConfigError, match="db needs Connection, which is not defined at run time"):
        tool(orders)
