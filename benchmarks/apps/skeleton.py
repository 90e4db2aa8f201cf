"""The floor, with what the design cannot leave out: model requests and external storage."""

import os

import httpx
from temporalio import activity
from temporalio.plugin import SimplePlugin

from batonpass.store import Store
from batonpass.store.converter import data_converter
from benchmarks.apps.floor import AgentRun, tool
from benchmarks.script import cue

__all__ = ["ACTIVITIES", "AgentRun", "plugins"]

model = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"], timeout=60)


@activity.defn
async def turn() -> None:
    response = await model.post("/responses", content=cue("done", 0))
    response.raise_for_status()


ACTIVITIES = [turn, tool]


def plugins() -> list[object]:
    return [SimplePlugin("skeleton", data_converter=data_converter(Store(None)))]
