"""The built-in model providers, and the protocol for writing another."""

from batonpass.activities.providers import Anthropic, OpenAIChat, OpenAIResponses, PydanticAI
from batonpass.agents.model import Model, ModelReply, ModelRequest, ToolSpec

__all__ = [
    "Anthropic",
    "Model",
    "ModelReply",
    "ModelRequest",
    "OpenAIChat",
    "OpenAIResponses",
    "PydanticAI",
    "ToolSpec",
]
