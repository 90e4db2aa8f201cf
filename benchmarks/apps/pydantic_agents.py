"""Pydantic AI's agents. They are apart from its workflow so that no run's sandbox rebuilds them."""

from typing import Any

from pydantic_ai import Agent, ModelResponse
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from temporalio.workflow import ChildWorkflowConfig

from benchmarks.script import INSTRUCTIONS, STREAMS, USES_CHAT, lookup


class StreamedChat(OpenAIChatModel):
    """An `event_stream_handler` would also run an activity for each tool event, and cost more."""

    async def request(self, *arguments: Any, **options: Any) -> ModelResponse:
        async with self.request_stream(*arguments, **options) as stream:
            async for _ in stream:
                pass
        return stream.get()


MODEL = StreamedChat if STREAMS else OpenAIChatModel if USES_CHAT else OpenAIResponsesModel


def _agent(name: str) -> Agent:
    return Agent(
        MODEL("scripted"),  # A name would be resolved anew, inside the workflow.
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
