"""A stand-in for a language model. It follows a few fixed rules, so it needs no API key.

It knows the agents and tools of the tutorial. For others, add a rule here or use a real model.
"""

import re

from batonpass.models import ModelRequest
from batonpass.testing import ScriptedModel, call


def take_turn(request: ModelRequest):
    """Return a `call(...)` to use a tool, or a string to give the final answer."""
    said = [message.text for message in request.messages if message.role == "user"][-1]
    last = request.messages[-1]
    tools = {tool.name for tool in request.tools}

    if not (order := re.search(r"[A-Z]-\d+", said)):
        return "Which order is this about? An order's number looks like A-17."
    if last.role == "user" and "look_up_order" in tools:
        return call("look_up_order", order_id=order[0])

    price = re.search(r"for \$(\d+)", last.text)
    if price and "refund" in said.lower():
        if "refund" in tools:
            return call("refund", order_id=order[0], amount=int(price[1]))
        if "Billing" in tools:
            return call("Billing", input=f"Refund order {order[0]}, bought for ${price[1]}.")

    return last.text


scripted_model = ScriptedModel({"Support": take_turn, "Billing": take_turn})
