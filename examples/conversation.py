"""A conversation: each message is a run, and sees the runs before it.

Run: python examples/conversation.py
"""

import asyncio
import uuid

from batonpass import Agent
from batonpass.testing import ScriptedModel, call

billing = Agent("Billing", description="Refunds and invoices.")
triage = Agent("Triage", instructions="Find out what is wrong.", subagents=[billing.handoff])

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Triage": ["What is wrong with it?", call("handoff_to_Billing")],
        "Billing": [
            "Sorry about that. Shall I refund your card?",
            lambda request: f"Done. You first wrote: {request.messages[0].text}",
        ],
    }
)


async def main() -> None:
    conversation_id = f"chat-{uuid.uuid4()}"
    for message in ("It is about order A-17.", "I was charged twice.", "Yes, please."):
        # After the handoff, the next message goes straight to Billing.
        result = await triage.run(message, conversation_id=conversation_id, model=script)
        print(f"Customer: {message}\n{result.last_agent}: {result.output}")


if __name__ == "__main__":
    asyncio.run(main())
