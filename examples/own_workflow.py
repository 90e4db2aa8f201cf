"""Your own Temporal workflow calls an agent, on your own worker.

With `batonpass server` running, run: python examples/own_workflow.py
"""

import asyncio
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

# Temporal's sandbox runs this file again for each workflow. It need not load these again.
with workflow.unsafe.imports_passed_through():
    from batonpass import Agent, Plugin, run_agent
    from batonpass.testing import ScriptedModel

QUEUE = "example-own-workflow"


@workflow.defn
class Claim:
    @workflow.run
    async def run(self, text: str) -> str:
        result = await run_agent("Assessor", text)
        return f"Claim assessed: {result.output}"


async def main() -> None:
    assessor = Agent("Assessor", instructions="Say whether the policy covers the claim.")
    # For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
    plugin = Plugin([assessor], model=ScriptedModel({"Assessor": ["Covered."]}))
    settings = {"target_host": "localhost:7233"} | ClientConfig.load_client_connect_config()
    client = await Client.connect(**settings, plugins=[plugin])
    async with Worker(client, task_queue=QUEUE, workflows=[Claim]):
        id = f"claim-{uuid.uuid4()}"
        print(await client.execute_workflow(Claim.run, "A pipe burst.", id=id, task_queue=QUEUE))


if __name__ == "__main__":
    asyncio.run(main())
