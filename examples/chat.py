"""A streamed chat: the customer shows a receipt, and talks on while the refund waits for a person.

With `batonpass server` running, run: python examples/chat.py
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

from temporalio.worker import Worker

from batonpass import Agent, Client, File, Plugin, Run, tool
from batonpass.models import ModelRequest
from batonpass.testing import ScriptedModel, call
from batonpass.types import Event

RECEIPT = Path(__file__).with_name("receipt.png")


@tool(needs_approval=True, approval_prompt="Refund ${amount} on {order_id}?")
def refund(order_id: str, amount: int) -> str:
    """Refund an order, in whole dollars."""
    return f"Refunded ${amount} on {order_id}."


billing = Agent("Billing", instructions="Refund the order.", tools=[refund])
support = Agent(
    "Support",
    instructions="Help the customer. Read the receipt, and have Billing refund what came broken.",
    subagents=[billing.delegate(background=True)],
)


def thank_for_the_receipt(request: ModelRequest) -> str:
    [receipt] = (file for each in request.messages if each.role == "user" for file in each.files)
    return f"Thank you for {receipt.name}. I have asked for your refund."


# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Support": [
            call("Billing", input="Refund $49 on order A-17."),
            thank_for_the_receipt,
            "No, you can keep it.",
            "Your refund has been paid.",
        ],
        "Billing": [
            call("refund", order_id="A-17", amount=49),
            lambda request: request.messages[-1].text,
        ],
    },
    word_seconds=0.05,
)


async def print_reply(events: AsyncIterator[Event]) -> None:
    """Print Support's next answer as it is written. The customer does not see Billing's text."""
    print("Support: ", end="")
    async for event in events:
        if event.agent != support.name:
            continue
        if event.type == "text_delta":
            print(event.text, end="", flush=True)
        elif event.type == "text_reset":
            print("\nSupport, again: ", end="")
        elif event.type == "turn_ended" and not event.calls:
            break
    print()


async def main() -> None:
    client = await Client.connect(task_queue="example-chat")
    conversation_id = f"chat-{uuid.uuid4()}"

    async def say(text: str, files: Sequence[File] = ()) -> Run[Any]:
        print(f"Customer: {text}")
        return await client.say(
            support, text, files=files, conversation_id=conversation_id, stream=True
        )

    plugin = Plugin([support], model=script)
    async with Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]):
        run = await say("This lamp came broken.", [File.read(RECEIPT)])
        async with aclosing(run.events()) as events:
            await print_reply(events)
            [request] = await run.wait()
            print(f"(Waiting for a person: {request.prompt})")

            # The run is still open, so this message goes to it.
            await say("Must I send it back?")
            await print_reply(events)

            # This could come days later, from another process. Billing's result wakes Support.
            await run.approve(request.id, by="ana")
            await print_reply(events)
        result = await run.result()
    print(f"(Billing's answer was: {result.tasks[0].output})")


if __name__ == "__main__":
    asyncio.run(main())
