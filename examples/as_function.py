"""An agent as a plain async function, for another framework's list of tools.

With `batonpass server` running, run: python examples/as_function.py
"""

import asyncio

from temporalio.worker import Worker

from batonpass import Agent, Client, Plugin
from batonpass.testing import ScriptedModel

expert = Agent("Tax Expert", description="Answers questions on VAT.")

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel({"Tax Expert": ["19 percent."]})


async def main() -> None:
    client = await Client.connect(task_queue="example-as-function")
    ask = expert.as_function(client)
    print(f"{ask.__name__}({', '.join(ask.schema['properties'])}): {ask.__doc__}")

    plugin = Plugin([expert], model=script)
    async with Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]):
        answer = await ask(input="What is Germany's standard rate?")
    print(f"{answer['agent']}, in {answer['usage']['turns']} turn: {answer['output']}")


if __name__ == "__main__":
    asyncio.run(main())
