"""The agents behind api.py. Serve them with `batonpass worker support.py`.

Without BATONPASS_MODEL, a script stands in for the model, so no key is needed.
"""

import os

from batonpass import Agent, Plugin, RunContext, ToolContext, tool
from batonpass.testing import ScriptedModel, call


def over_limit(amount: float, ctx: RunContext) -> bool:
    return bool(amount > ctx.metadata["refund_limit"])


@tool(needs_approval=over_limit, approval_prompt="Refund ${amount:.2f} for order {order_id}?")
def refund(order_id: str, amount: float, ctx: ToolContext) -> str:
    """Refund an order."""
    approver = ctx.approval.by if ctx.approval else "policy"
    return f"Refunded ${amount:.2f} for order {order_id}, approved by {approver}."


billing = Agent("Billing", description="Refunds orders.", tools=[refund], startable=False)
support = Agent("Support", instructions="Help the customer.", subagents=[billing.delegate])

script = ScriptedModel(
    {
        "Support": [
            call("Billing", input="Order A-17 was charged twice. Refund $120."),
            lambda request: request.messages[-1].text,
        ],
        "Billing": [
            call("refund", order_id="A-17", amount=120),
            lambda request: request.messages[-1].text,
        ],
    }
)
plugin = Plugin(model=os.environ.get("BATONPASS_MODEL") or script)
