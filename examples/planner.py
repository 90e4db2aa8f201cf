"""A planner: a graph of tasks, each started when it can be. Run: python examples/planner.py"""

import asyncio

from batonpass import Agent
from batonpass.testing import ScriptedModel, call

researcher = Agent("Researcher", description="Finds out one fact.")
analyst = Agent("Analyst", description="Draws a conclusion from facts.")
planner = Agent(
    "Planner", instructions="Plan the work, then answer.", team=[researcher, analyst], planner=True
)

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
FARES = {"The train's fare": "80 euros", "The plane's fare": "140 euros"}
PLAN = [
    {"id": "train", "agent": "Researcher", "prompt": "The train's fare"},
    {"id": "plane", "agent": "Researcher", "prompt": "The plane's fare"},
    {"id": "choice", "agent": "Analyst", "prompt": "Choose.", "depends_on": ["train", "plane"]},
]
script = ScriptedModel(
    {
        "Planner": [call("plan", tasks=PLAN), "Take the train."],
        "Researcher": [lambda request: FARES[request.messages[0].text]],
        "Analyst": ["The train is 60 euros cheaper."],
    }
)


async def main() -> None:
    result = await planner.run("Train or plane to Vienna?", model=script)
    for task in result.tasks:
        print(f"{task.id} ({task.executor}, {task.status}): {task.output}")
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main())
