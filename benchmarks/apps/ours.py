"""batonpass, served by `batonpass worker`."""

import os
from pathlib import Path

from batonpass import Agent, Budget, Hooks, Plugin, RunContext, tool
from benchmarks.script import INSTRUCTIONS, MAX_TURNS, USES_CHAT, lookup, refund


class ModelClock(Hooks):
    """Notes how long each model request took to build, send and read."""

    async def on_metric(self, ctx: RunContext, name: str, value: float) -> None:
        if name == "model_seconds":
            with Path(os.environ["BENCH_MODEL_SECONDS"]).open("a") as file:
                print(value, file=file)


def _agent(name: str, **options: object) -> Agent:
    model = "openai-chat:scripted" if USES_CHAT else "openai:scripted"
    return Agent(name, instructions=INSTRUCTIONS, model=model, **options)


looker = _agent("looker", tools=[tool(lookup)], budget=Budget(max_turns=MAX_TURNS))
clocked = _agent("clocked", tools=looker.tools, budget=looker.budget, hooks=ModelClock())

helper = _agent("helper", tools=looker.tools)
# The peers start all their children at once.
fanner = _agent("fanner", subagents=[helper.delegate], budget=Budget(max_concurrent=50))

levels = [_agent("level0", tools=[tool(needs_approval=True)(refund)])]
for depth in (1, 2, 3):
    levels.append(_agent(f"level{depth}", subagents=[levels[-1].delegate]))

if limit := os.environ.get("BENCH_MODEL_CALLS"):
    plugin = Plugin(max_model_calls=int(limit))
