"""A shop's support agent."""

import os

from batonpass import Agent, Plugin, ToolError, tool

from scripted import scripted_model

ORDERS = {
    "A-17": "Order A-17 is a desk lamp for $40. It was delivered on Monday.",
    "B-52": "Order B-52 is a kettle for $25. It is on its way.",
}


@tool(idempotent=True)
def look_up_order(order_id: str) -> str:
    """Say what an order holds, what it cost and where it is."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


support = Agent(
    "Support",
    instructions="Help the customer. Look their order up first.",
    tools=[look_up_order],
)

# To use a real model, set BATONPASS_MODEL to PROVIDER:NAME, and set that provider's API key.
plugin = Plugin(model=os.environ.get("BATONPASS_MODEL") or scripted_model)
