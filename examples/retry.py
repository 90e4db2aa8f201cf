"""A run fails in a subagent while a carrier is down, and a retry goes on from that call.

With `batonpass server` running, run: python examples/retry.py
"""

import asyncio

from temporalio.worker import Worker

from batonpass import Agent, Client, Plugin, RunFailed, tool
from batonpass.testing import ScriptedModel, call

world = {"carrier_is_up": False, "charges": 0}


@tool
def charge_card(amount: int) -> str:
    """Charge the customer, in whole dollars."""
    world["charges"] += 1
    return f"Charged ${amount}."


# By default an exception goes to the model. These two options stop the whole run instead.
@tool(on_error="fail")
def book_carrier() -> str:
    """Book a delivery."""
    if not world["carrier_is_up"]:
        raise ConnectionError("The carrier does not answer.")
    return "Booked."


shipping = Agent("Shipping", description="Ships an order.", tools=[book_carrier])
shop = Agent("Shop", tools=[charge_card], subagents=[shipping.delegate(fail_parent=True)])

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Shop": [call("charge_card", amount=40), call("Shipping", input="Ship A-17."), "Shipped."],
        "Shipping": [call("book_carrier"), "It is on its way."],
    }
)


async def main() -> None:
    client = await Client.connect(task_queue="example-retry")
    plugin = Plugin([shop], model=script)
    async with Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]):
        run = await client.start(shop, "Charge $40 for order A-17, and ship it.")
        try:
            await run.result()
        except RunFailed as failure:
            print(failure)

        world["carrier_is_up"] = True
        await run.retry()  # From a shell: batonpass retry RUN
        result = await run.result()
    print(f"{result.output} Times that the card was charged: {world['charges']}")


if __name__ == "__main__":
    asyncio.run(main())
