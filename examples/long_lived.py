"""Long-lived agents, driven from code.

With `batonpass server` running, run: python examples/long_lived.py
"""

import asyncio

from temporalio.worker import Worker

from batonpass import Agent, Budget, Client, Plugin
from batonpass.testing import ScriptedModel

commander = Agent("Commander", instructions="Keep track of the incident.")
watcher = Agent("Watcher", instructions="Summarise the alerts so far.")

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Commander": lambda request: f"Noted: {request.messages[-1].text}",
        "Watcher": lambda request: f"{len(request.messages) - 1} alerts so far.",
    }
)


async def main() -> None:
    client = await Client.connect(task_queue="example-long-lived")
    plugin = Plugin([commander, watcher], model=script)
    async with Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]):
        incident = await client.spawn(commander, budget=Budget(max_turns=100))
        alerts = await incident.spawn(watcher)

        for alert in ("The disk is full.", "Writes are failing."):
            await alerts.send(alert, wake=False)
        await alerts.send("Summarise.")
        await alerts.wait(timeout=60)

        await incident.send((await alerts.status()).output)
        await incident.wait(timeout=60)

        await incident.close()
        result = await incident.result()
    print(result.output, [(task.executor, task.status) for task in result.tasks])


if __name__ == "__main__":
    asyncio.run(main())
