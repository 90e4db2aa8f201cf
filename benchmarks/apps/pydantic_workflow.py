"""Pydantic AI with `TemporalDurability`, whose `continue_as_new` is off by default."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import UsageLimits
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow

    from benchmarks.apps.pydantic_agents import fanner, looker
    from benchmarks.script import MAX_TURNS

ACTIVITIES = []


def plugins() -> list[PydanticAIPlugin]:
    return [PydanticAIPlugin()]


@workflow.defn
class AgentRun(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [looker, fanner]

    @workflow.run
    async def run(self, given: dict[str, str]) -> dict[str, str]:
        agent = fanner if given["agent"] == "fanner" else looker
        result = await agent.run(given["input"], usage_limits=UsageLimits(request_limit=MAX_TURNS))
        return {"output": result.output}
