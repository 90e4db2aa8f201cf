"""Model providers: one file for each wire format, and the names that select them."""

from batonpass.activities.providers.anthropic import Anthropic
from batonpass.activities.providers.base import HttpModel
from batonpass.activities.providers.chat import OpenAIChat
from batonpass.activities.providers.connections import pool
from batonpass.activities.providers.presets import PRESETS
from batonpass.activities.providers.pydantic_ai import PydanticAI
from batonpass.activities.providers.responses import OpenAIResponses
from batonpass.agents.model import Model
from batonpass.types.errors import ConfigError

__all__ = [
    "PROVIDERS",
    "Anthropic",
    "OpenAIChat",
    "OpenAIResponses",
    "PydanticAI",
    "pool",
    "resolve",
]

FORMATS: dict[str, type[HttpModel]] = {
    "chat": OpenAIChat,
    "responses": OpenAIResponses,
    "anthropic": Anthropic,
}
PROVIDERS = [*PRESETS, PydanticAI.provider]


def resolve(name: str) -> Model:
    """The model called `PROVIDER:MODEL`, with its key and URL checked."""
    provider, _, model_name = name.strip().partition(":")
    model: HttpModel | PydanticAI
    if provider == PydanticAI.provider:
        model = PydanticAI(model_name)
    elif provider in PRESETS:
        model = FORMATS[PRESETS[provider].format](model_name, provider=provider)
    else:
        raise ConfigError(
            f"The model {name!r} has an unknown provider. "
            f"Write PROVIDER:MODEL, with one of: {', '.join(PROVIDERS)}."
        )
    model.check()
    return model
