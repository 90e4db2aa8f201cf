"""The built-in model providers, and the protocol for writing another."""

from batonpass.activities.providers import Anthropic, OpenAIChat, OpenAIResponses, PydanticAI
from batonpass.agents.file_limits import FileLimits
from batonpass.agents.model import Model, ModelReply, ModelRequest, ToolSpec

__all__ = [
    "Anthropic",
    "FileLimits",
    "Model",
    "ModelReply",
    "ModelRequest",
    "OpenAIChat",
    "OpenAIResponses",
    "PydanticAI",
    "ToolSpec",
]
