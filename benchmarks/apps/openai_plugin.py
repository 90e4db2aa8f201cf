"""Temporal's OpenAI Agents plugin, as its README shows it."""

from datetime import timedelta

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    import agents
    from temporalio.openai_agents import OpenAIAgentsPlugin
    from temporalio.openai_agents.workflow import activity_as_tool

    from benchmarks.apps.openai_models import provider
    from benchmarks.script import INSTRUCTIONS, MAX_TURNS, lookup

# `defn` marks the function itself, so the sandbox, which runs this file again, finds it marked.
ACTIVITIES = [] if workflow.unsafe.in_sandbox() else [activity.defn(lookup)]


def plugins() -> list[OpenAIAgentsPlugin]:
    agents.set_trace_processors([])  # The default one sends each trace to OpenAI.
    return [OpenAIAgentsPlugin(model_provider=provider())]


async def helper(input: str) -> str:
    """Give the helper a task, and get its answer."""
    given = {"agent": "looker", "input": input}
    return (await workflow.execute_child_workflow(AgentRun.run, given))["output"]


@workflow.defn
class AgentRun:
    @workflow.run
    async def run(self, given: dict[str, str]) -> dict[str, str]:
        if given["agent"] == "fanner":
            tool = agents.function_tool(helper)
        else:
            tool = activity_as_tool(lookup, start_to_close_timeout=timedelta(minutes=1))
        agent = agents.Agent(
            name=given["agent"], instructions=INSTRUCTIONS, model="scripted", tools=[tool]
        )
        result = await agents.Runner.run(agent, given["input"], max_turns=MAX_TURNS)
        return {"output": result.final_output}
