"""Approval rules, without a server."""

from decimal import Decimal

import pytest
from pydantic import SecretStr

from batonpass import ConfigError, RunContext, tool
from tests.refunds import refunder


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"needs_approval": lambda amuont: True}, "uses amuont, but it can use only amount"),
        ({"needs_approval": None}, "must be True, False or a function"),
        ({"approval_prompt": "Refund {total}?"}, "uses total"),
        ({"approval_prompt": "Refund {amount?"}, "cannot be read"),
        ({"approval_expires_in": 0}, "must be positive"),
    ],
)
def test_a_mistake_in_a_rule_is_found_where_the_tool_is_defined(options, cause):
    with pytest.raises(ConfigError, match=cause):
        refunder(**options)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (lambda amount, ctx: f"{ctx.agent} wants {amount}", "A wants 5"),
        (lambda **arguments: ", ".join(arguments), "amount, order"),
        ("{order}", "{ctx.metadata}"),
        (lambda amount: amount / 0, "Let A call refund?"),
    ],
)
async def test_the_prompt_is_made_from_the_arguments_and_cannot_stop_the_asking(prompt, expected):
    refund = refunder(needs_approval=lambda amount: amount > 1, approval_prompt=prompt)
    ctx = RunContext(agent="A")
    assert (
        await refund._action.gate({"amount": 5, "order": "{ctx.metadata}"}, ctx, "")
    ).prompt == expected
    assert await refund._action.gate({"amount": 1, "order": ""}, ctx, "") is None


def test_the_arguments_that_are_shown_are_those_that_run():
    @tool
    def pay(amount: Decimal, currency: str = "EUR", pin: SecretStr | None = None) -> None: ...

    assert pay._action.normalize({"amount": 1.5}) == {
        "amount": "1.5",
        "currency": "EUR",
        "pin": None,
    }
    shown = pay._action.normalize({"amount": 1, "pin": "1234"})
    assert pay._action.parse(shown)["pin"].get_secret_value() == "1234"
