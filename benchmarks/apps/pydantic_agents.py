"""Pydantic AI's agents. They are apart from its workflow so that no run's sandbox rebuilds them."""

from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.models.openai import OpenAIResponsesModel
from temporalio.workflow import ChildWorkflowConfig

from benchmarks.script import INSTRUCTIONS, lookup


def _agent(name: str) -> Agent:
    return Agent(
        OpenAIResponsesModel("scripted"),  # A name would be resolved anew, inside the workflow.
        name=name,
        instructions=INSTRUCTIONS,
        capabilities=[TemporalDurability()],
    )


looker, fanner = _agent("looker"), _agent("fanner")
looker.tool_plain(lookup)


@fanner.tool_plain(metadata={"temporal": {"child_workflow": ChildWorkflowConfig()}})
async def helper(input: str) -> str:
    """Give the helper a task, and get its answer."""
    return (await looker.run(input)).output
