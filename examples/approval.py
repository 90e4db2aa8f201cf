"""Approvals: refunds wait for a person, who edits one and rejects one.

Run: python examples/approval.py
"""

import asyncio

from batonpass import Agent, Answer, ToolContext, tool
from batonpass.testing import ScriptedModel, call


@tool(needs_approval=lambda amount: amount > 20, approval_prompt="Refund ${amount} on {order_id}?")
def refund(order_id: str, amount: int, ctx: ToolContext) -> str:
    """Refund an order, in whole dollars."""
    approver = ctx.approval.by if ctx.approval else "policy"
    print(f"Paid ${amount} on {order_id}, approved by {approver}.")
    return "Refunded."


billing = Agent("Billing", instructions="Refund the orders that came broken.", tools=[refund])

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
ORDERS = {"A-17": 15, "B-52": 80, "C-99": 900}
refunds = [call("refund", order_id=order_id, amount=amount) for order_id, amount in ORDERS.items()]
script = ScriptedModel({"Billing": [refunds, lambda request: request.messages[-1].text]})


async def main() -> None:
    # With wait=False, the call returns as soon as the run needs a person.
    result = await billing.run(f"These came broken: {ORDERS}", model=script, wait=False)

    # The run is kept in Temporal, so this part could run days later, in another process.
    while result.status == "suspended":
        answers = []
        for request in result.requests:
            print(request.prompt)
            if request.arguments["amount"] > 500:
                answers.append(Answer(id=request.id, ok=False, reason="Too much.", by="ana"))
            else:
                answers.append(Answer(id=request.id, ok=True, arguments={"amount": 60}, by="ana"))
        result = await billing.run(id=result.run_id, answers=answers, model=script, wait=False)

    print(sorted((each.request.arguments["order_id"], each.ok) for each in result.decisions))


if __name__ == "__main__":
    asyncio.run(main())
