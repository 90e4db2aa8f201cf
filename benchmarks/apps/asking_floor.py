"""The floor, with the one thing that no agent can leave out: a request to the model each turn."""

import os

import httpx
from temporalio import activity

from benchmarks.apps.floor import AgentRun, plugins, tool
from benchmarks.script import cue

__all__ = ["ACTIVITIES", "AgentRun", "plugins"]

model = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"], timeout=60)


@activity.defn
async def turn() -> None:
    response = await model.post("/chat/completions", content=cue("done", 0))
    response.raise_for_status()


ACTIVITIES = [turn, tool]
