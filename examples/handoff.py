"""Handoff: a specialist takes over the conversation. Run: python examples/handoff.py"""

import asyncio

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call


@tool
def invoice(number: str) -> dict[str, str]:
    """Look up an invoice."""
    return {"number": number, "status": "paid"}


billing = Agent("Billing", description="Invoices and payments.", tools=[invoice])
shipping = Agent("Shipping", description="Parcels and deliveries.")
triage = Agent(
    "Triage",
    instructions="Hand the customer over to the right specialist.",
    subagents=[billing.handoff, shipping.handoff],
)

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Triage": [call("handoff_to_Billing")],
        "Billing": [call("invoice", number="17"), "Invoice 17 is paid."],
    }
)


async def main() -> None:
    result = await triage.run("Have I paid invoice 17?", model=script)
    print(f"{result.last_agent}: {result.output}")


if __name__ == "__main__":
    asyncio.run(main())
