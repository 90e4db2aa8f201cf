"""A shop's support desk. Serve it with `batonpass worker batonpass.demo.app`."""

import os
from typing import Annotated

from pydantic import Field

from batonpass import Agent, Plugin, ToolContext, ToolError, tool
from batonpass.demo import ledger
from batonpass.demo.script import SCRIPTED

ORDERS = {"A-1042": {"customer": "Maya", "item": "Desk lamp", "total": 49.0}}


@tool(idempotent=True)
def find_order(order_id: str, ctx: ToolContext) -> str:
    """Look an order up, and save it as the artifact "order"."""
    if not (order := ORDERS.get(order_id)):
        raise ToolError(f"There is no order {order_id}.")
    ctx.artifacts.write("order", {"id": order_id, **order})
    return f"{order['item']} for {order['customer']}, ${order['total']:.2f}"


@tool(idempotent=True)
def list_charges(order_id: str) -> dict[str, float]:
    """The amount of each charge for an order, by the charge's id."""
    return ledger.charges(order_id)


@tool(needs_approval=True, approval_prompt="Refund ${amount:.2f} of charge {charge_id}?")
def refund(charge_id: str, amount: Annotated[float, Field(gt=0)], ctx: ToolContext) -> str:
    """Refund a charge, in dollars. A person approves it first."""
    approver = ctx.approval.by if ctx.approval else None
    ledger.write_refund(charge_id, round(amount * 100), approver, ctx.root_id)
    return f"Refunded ${amount:.2f}"


billing = Agent(
    "Billing",
    description="Checks an order's charges and makes refunds.",
    instructions=(
        "List the order's charges. If it was charged twice, refund the later charge, once. "
        "Then return the task, saying what you did."
    ),
    tools=[list_charges, refund],
)

support = Agent(
    "Support",
    instructions=(
        "You answer a shop's support tickets. Find the order first. Hand anything about money to "
        'Billing, with the artifact "order". Then write the customer a short reply.'
    ),
    tools=[find_order],
    subagents=[billing.bidirectional],
)

plugin = Plugin(model=os.environ.get("BATONPASS_MODEL", "").strip() or SCRIPTED)
