"""How the OpenAI plugin's model activity calls the model."""

from typing import Any

import agents
from openai import AsyncOpenAI

from benchmarks.script import STREAMS, USES_CHAT


class StreamedChat(agents.OpenAIChatCompletionsModel):
    """The plugin's own streaming would also signal the deltas to the workflow, which costs more."""

    async def get_response(self, *arguments: Any, **options: Any) -> agents.ModelResponse:
        async for event in self.stream_response(*arguments, **options):
            if event.type == "response.completed":
                output = event.response.output
        return agents.ModelResponse(output=output, usage=agents.Usage(), response_id=None)


class StreamedChats(agents.ModelProvider):
    def __init__(self, client: AsyncOpenAI) -> None:
        self.client = client

    def get_model(self, model_name: str) -> agents.Model:
        return StreamedChat(model_name, self.client)


def provider() -> agents.ModelProvider:
    client = AsyncOpenAI(max_retries=0)  # As the plugin's default provider has it.
    if STREAMS:
        return StreamedChats(client)
    return agents.OpenAIProvider(openai_client=client, use_responses=not USES_CHAT)
