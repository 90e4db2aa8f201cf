"""Model providers: one file for each wire format, and the names that select them."""

from collections.abc import Callable

from batonpass.activities.providers.connections import pool
from batonpass.agents.model import Model
from batonpass.types.errors import ConfigError

__all__ = ["pool", "resolve"]

PROVIDERS: dict[str, Callable[[str], Model]] = {}


def resolve(name: str) -> Model:
    """The model called `PROVIDER:MODEL`, with its key checked."""
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS:
        raise ConfigError(f"Unknown provider in {name!r}. Known: {', '.join(PROVIDERS)}.")
    return PROVIDERS[provider](model)
