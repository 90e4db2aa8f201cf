"""The values that a predicate and a person see are the values that the tool gets."""

import dataclasses
import itertools
import json
import uuid
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, RootModel, SecretStr, field_serializer

from batonpass import Agent, RunContext, tool
from batonpass.activities.steps import step_for
from batonpass.testing import ScriptedModel, call
from batonpass.types import Call
from batonpass.types.steps import CallTool
from tests.trees import results

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
tickets = itertools.count()


class Payment(BaseModel):
    amount: Cents = Field(validation_alias="euros", serialization_alias="amountCents")
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)
    note: Annotated[str, AfterValidator(lambda text: f"{text} #{next(tickets)}")] = ""
    pin: SecretStr | None = None
    fee: int = 25
    tags: set[str] = Field(default_factory=set)
    key: SecretStr = SecretStr("the app's own")

    @field_serializer("fee")
    def _free(self, fee):
        return 0


@dataclasses.dataclass
class Line:
    price: Decimal
    id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


class Measure(BaseModel):
    value: float


def taking(kind, **options):
    def take(it): ...

    take.__annotations__ = {"it": kind}
    return tool(take, **options)._action


def journey(kind, text):
    """What the predicate gets, what a person is shown, and what the tool gets from history."""
    action = taking(kind)
    step, checked = step_for(action, action.read(f'{{"it": {text}}}'), RunContext())
    step = CallTool.model_validate_json(step.encode())
    values, shown = action.resolve(step.arguments, step.shown)
    assert shown == step.shown
    return checked["it"], (step.arguments | step.shown)["it"], values["it"]


def test_aliases_validators_defaults_and_secrets_come_through_as_they_were_shown():
    written = {"euros": 5, "note": "Rent", "pin": "1234", "tags": ["b", "a", "c"]}
    checked, shown, got = journey(Payment, json.dumps(written))
    assert got == checked and got.model_fields_set == {"amount", "note", "pin", "tags"}
    assert (got.amount, got.pin.get_secret_value()) == (500, "1234")
    assert shown == written | {
        "euros": 500,
        "note": got.note,
        "reference": str(got.reference),
        "fee": 25,
    }


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Cents, "5"),
        (list[Payment], '[{"euros": 1}, {"euros": 2}]'),
        (dict[date, tuple[Payment, int]], '{"2030-01-02": [{"euros": 1}, 2]}'),
        (RootModel[list[Payment]], '[{"euros": 1}]'),
        (Line, '{"price": 1.5}'),
        (Decimal | str, "1.5"),
        (list[SecretStr], '["a", "b"]'),
        (bytes, '"abc"'),
        (Any, '{"a": [1.5, true, null]}'),
    ],
)
def test_the_tool_gets_what_the_predicate_got(kind, text):
    checked, _, got = journey(kind, text)
    assert (type(got), got) == (type(checked), checked)


@given(st.from_regex(r"-?[1-9][0-9]{0,25}\.[0-9]{1,25}", fullmatch=True))
def test_a_decimal_that_is_sent_as_a_number_keeps_its_digits(number):
    _, shown, got = journey(tuple[list[Line], float], f'[[{{"price": {number}}}], {number}]')
    assert shown[0][0]["price"] == str(got[0][0].price) == number
    assert got[1] == float(number)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Measure, '{"value": "NaN"}'),
        (list[dict[str, Measure]], '[{"a": {"value": "-inf"}}]'),
        (RootModel[set[float]], '["nan"]'),
        (Any, "[1e999]"),
    ],
)
def test_a_number_that_is_not_finite_is_refused_at_any_depth(kind, text):
    with pytest.raises(ValueError, match="finite number"):
        journey(kind, text)


async def test_a_predicate_that_returns_none_means_no_and_warns_once(caplog):
    action = taking(int, needs_approval=lambda it: None)
    assert [await action.gate({"it": 1}, RunContext(), "") for _ in range(2)] == [None, None]
    assert caplog.text.count("returned None") == 1


def paying(got):
    @tool(needs_approval=True)
    def pay(payment: Payment, tip: Cents = 0, memo: str = "") -> str:
        got.append((payment, tip, memo))
        return "paid"

    model = ScriptedModel({"A": [call("pay", payment={"euros": 5}, tip=1), "Done."]})
    return Agent("A", tools=[pay]), model


@pytest.mark.parametrize("edit", ["none", "one argument", "a whole form"])
async def test_what_was_shown_runs_also_beside_an_edit(serve, edit):
    agent, model = paying(got := [])
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go.")
        [request] = await run.wait()
        edits = {"none": None, "one argument": {"memo": "May"}}
        await run.approve(
            request.id, arguments=edits.get(edit, request.arguments | {"memo": "May"})
        )
        assert await run.wait() == []
        [decision] = (await run.result()).decisions
    [(payment, tip, memo)] = got
    assert (payment.amount, tip, payment.model_fields_set) == (500, 100, {"amount"})
    assert request.arguments["payment"] == {
        "euros": 500,
        "reference": str(payment.reference),
        "note": "",
        "pin": None,
        "fee": 25,
        "tags": [],
    }
    assert decision.arguments == request.arguments | {"memo": memo}
    assert memo == ("" if edit == "none" else "May")


async def test_an_edit_that_a_validator_changes_is_shown_before_it_runs(serve):
    agent, model = paying(got := [])
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go.")
        [first] = await run.wait()
        await run.approve(first.id, arguments={"tip": 90})
        [second] = await run.wait()
        assert (second.arguments, got) == (first.arguments | {"tip": 9000}, [])
        await run.approve(second.id)
        await run.result()
    assert got[0][1] == 9000


class Old(BaseModel):
    euros: int


def nested(payment: Payment) -> str:
    return str(payment.reference)


def extra(payment: Old, fee: int = 25) -> str:
    return str(fee)


@pytest.mark.parametrize(("new", "name"), [(extra, "fee"), (nested, "payment")])
async def test_a_value_that_a_deploy_adds_is_shown_before_it_is_used(serve, new, name):
    def old(payment: Old) -> str: ...

    def agent(function):
        return Agent("A", tools=[tool(function, name="pay", needs_approval=True)])

    model = ScriptedModel({"A": [call("pay", payment={"euros": 5}), "Done."]})
    async with serve(agent(old), model=model) as client:
        run = await client.start("A", "Go.")
        [first] = await run.wait()
    async with serve(agent(new), model=model):
        await run.approve(first.id)
        [second] = await run.wait()
        assert f"not as it was approved: {name}" in second.prompt
        await run.approve(second.id)
        await run.result()
    shown = second.arguments.get("fee") or second.arguments["payment"]["reference"]
    assert results(model.requests[-1]) == [(str(shown), False)]


async def test_values_that_never_stay_the_same_do_not_run_even_after_an_always(serve):
    @tool(needs_approval=True)
    def pay(keys: Annotated[dict, AfterValidator(lambda _: {next(tickets): 1})]) -> str: ...

    model = ScriptedModel({"A": [call("pay", keys={}), "Done."]})
    async with serve(Agent("A", tools=[pay]), model=model) as client:
        run = await client.start("A", "Go.")
        await run.approve((await run.wait())[0].id, always=True)
        await run.result()
    assert results(model.requests[-1]) == [
        ("This call did not run. The values of keys changed after every approval.", True)
    ]


async def test_an_error_tells_the_model_how_to_correct_its_call(serve):
    @tool
    def trip(origin: Annotated[str, Field(alias="from")], days: int = 1) -> str: ...

    texts = ['{"start": "Oslo"}', "{'from': 'Oslo'}", '["Oslo"]']
    model = ScriptedModel({"A": [[Call(name="trip", arguments=text) for text in texts], "Done."]})
    async with serve(Agent("A", tools=[trip]), model=model) as client:
        await (await client.start("A", "Go.")).result()
    causes = ["from: Field required", "double quotes", "must be one JSON object"]
    for (text, _), cause in zip(results(model.requests[-1]), causes, strict=True):
        assert cause in text
        assert text.endswith("from (required), days. Correct the arguments and call trip again.")
