"""The app of `batonpass demo --web`: the support desk, and an agent for each kind of request."""

import os
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from batonpass import Agent, Approvers, Budget, Plugin, Price, ToolContext, ask_person, tool
from batonpass.demo.app import support
from batonpass.demo.script import SCRIPTED
from batonpass.models import ModelRequest
from batonpass.testing import ScriptedModel, call


class Line(BaseModel):
    item: str
    quantity: int
    price: Decimal


class Address(BaseModel):
    street: str
    postcode: str = Field(max_length=10)
    service: Literal["Standard", "Express"] = "Standard"
    not_before: date | None = Field(default=None, description="The earliest day for delivery.")


@tool(
    needs_approval=True,
    approval_prompt="Pay ${amount:,} to {supplier}?",
    approvers=Approvers(groups=["finance"], quorum=2),
    approval_expires_in=timedelta(days=3),
)
def pay_invoice(supplier: str, account: str, amount: Decimal, due: date, lines: list[Line]) -> str:
    """Pay a supplier. Two people from finance approve it first."""
    return f"${amount:,} will be paid to {supplier} on {due}."


@tool
def ship(order_id: str, ctx: ToolContext) -> str:
    """Ship an order, once a person has said where to."""
    prompt = f"The parcel for order {order_id} came back. Where should it go?"
    address = ctx.ask(prompt, Address, expires_in=timedelta(hours=8))
    return f"Order {order_id} is on its way to {address.street}."


_has_failed: set[str] = set()


@tool(on_error="ask")
def export_sales(month: str, ctx: ToolContext) -> str:
    """Send a month's sales to the accounts system, which is down at the first try."""
    if ctx.root_id not in _has_failed:
        _has_failed.add(ctx.root_id)
        raise ConnectionError("the accounts system did not answer")
    ctx.artifacts.write("sales", {"month": month, "orders": 412, "total": "18240.00"})
    return f"Exported 412 orders for {month}."


@tool(idempotent=True)
def search_prices(product: str) -> str:
    """What other shops ask for a product."""
    return f"Other shops sell the {product} for $45 to $59."


def _report(request: ModelRequest) -> str:
    return request.messages[-1].text


def _chat(request: ModelRequest) -> str:
    return (
        f"You wrote: “{request.messages[-1].text}”. I only follow a script, but this chat is a "
        "real run. Reload the page in the middle of a reply, and nothing is lost."
    )


_LINES = [
    {"item": "Desk lamp", "quantity": 40, "price": "27.50"},
    {"item": "Floor lamp", "quantity": 12, "price": "61.00"},
    {"item": "Freight", "quantity": 1, "price": "85.00"},
]
_PAYMENT = {"supplier": "Example Lighting", "account": "0042-7781-03", "amount": "1917.00"}
_RETURN = {
    "question": "Order C-310 came back after 34 days, and the limit is 30. What shall I offer?",
    "choices": ["A full refund", "Store credit", "Nothing"],
}
_model = ScriptedModel(
    {
        "Payables": [
            call("pay_invoice", **_PAYMENT, due=date.today() + timedelta(days=14), lines=_LINES),
            _report,
        ],
        "Shipping": [call("ship", order_id="B-2207"), _report],
        "Returns": [call("ask_person", **_RETURN), _report],
        "Bookkeeping": [call("export_sales", month="March"), _report],
        "Research": [
            *(call("search_prices", product=each) for each in ("desk lamp", "floor lamp")),
            "Our prices are in the middle of the market.",
        ],
        "Concierge": _chat,
    },
    word_seconds=0.05,
)

plugin = Plugin(
    [
        support,
        Agent("Payables", model=_model, tools=[pay_invoice]),
        Agent("Shipping", model=_model, tools=[ship]),
        Agent("Returns", model=_model, tools=[ask_person]),
        Agent("Bookkeeping", model=_model, tools=[export_sales]),
        Agent(
            "Research",
            model=_model,
            tools=[search_prices],
            budget=Budget(max_turns=2, on_limit="ask"),
        ),
        Agent("Concierge", model=_model),
    ],
    model=os.environ.get("BATONPASS_MODEL", "").strip() or SCRIPTED,
    prices={_model.name: Price(input="3.00", output="15.00")},
    audit=True,
)
