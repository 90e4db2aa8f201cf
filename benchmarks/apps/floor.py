"""The floor: no agent and no model, only an empty activity for each model call and tool call."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow

from benchmarks.script import HELPER_PROMPT, cue, last_cue


@activity.defn
async def turn() -> None:
    pass


@activity.defn
async def tool(size: int) -> str:
    return "x" * size


ACTIVITIES = [turn, tool]


def plugins() -> list[object]:
    return []


@workflow.defn(sandboxed=False)
class AgentRun:
    @workflow.run
    async def run(self, given: dict[str, str]) -> dict[str, str]:
        done = 0
        await _step("turn")
        match last_cue(given["input"].encode()):
            case "look", [turns, size]:
                for _ in range(turns):
                    done += len(await _step("tool", size)) == size
                    await _step("turn")
            case "fan", [children]:
                done = sum(await asyncio.gather(*(_child() for _ in range(children))))
                await _step("turn")
        return {"output": cue("done", done)}


async def _step(name: str, *args: int) -> str:
    timeout = timedelta(minutes=1)
    return await workflow.execute_activity(name, args=args, start_to_close_timeout=timeout)


async def _child() -> bool:
    result = await workflow.execute_child_workflow(AgentRun.run, {"input": HELPER_PROMPT})
    return result["output"] == cue("done", 1)
