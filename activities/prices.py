"""What a model's reply cost, by the app's own price table or else by genai-prices.

The turn activity prices each reply, so a later change of prices alters no history. genai-prices
is used with the list that it was installed with: nothing here starts its updates over the network.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from batonpass.activities.providers import PydanticAI
from batonpass.activities.providers.base import HttpModel
from batonpass.agents.model import Model, ModelReply, ModelSettings
from batonpass.agents.price import Price
from batonpass.types.errors import ConfigError
from batonpass.types.money import to_nanodollars
from batonpass.types.usage import Usage

logger = logging.getLogger("batonpass")

Tariff = Callable[[Usage, Mapping[str, Any]], Decimal | Fraction | None]
"""Gives the dollars for one call, from its tokens and the `extra` of its settings."""

LISTED_AS = {
    "openai": "openai",
    "openai-chat": "openai",
    "anthropic": "anthropic",
    "openrouter": "openrouter",
    "gemini": "google",
    "deepseek": "deepseek",
}
"""Our providers' names in genai-prices. It is not even loaded for a local or a scripted model."""

# Loading genai-prices takes a third of a second, for which the event loop must not stand still.
_loader = ThreadPoolExecutor(1, thread_name_prefix="batonpass-prices")


class Prices:
    """One worker's prices."""

    def __init__(self, table: Mapping[str, Price]) -> None:
        is_table = isinstance(table, Mapping) and all(
            isinstance(name, str) and isinstance(price, Price) for name, price in table.items()
        )
        if not is_table:
            raise ConfigError("prices must be a dictionary from a model's name to a Price.")
        self._table = {name: _own_tariff(price) for name, price in table.items()}

    def look_up(self, model: Model) -> Future[Tariff | None]:
        """Start looking for the model's tariff. Only the first look in genai-prices takes time."""
        return self._table.get(model.name) or _find_listed(_listing(model))

    async def of(self, model: Model) -> Tariff | None:
        found = self.look_up(model)
        # Shielded, since other turns wait for the same future.
        return found.result() if found.done() else await asyncio.shield(asyncio.wrap_future(found))


def no_price(model: Model) -> str:
    return (
        f"the price of {model.name} is unknown. "
        f'Give it one: Plugin(prices={{"{model.name}": Price(input=..., output=...)}}).'
    )


def priced(
    reply: ModelReply, tariff: Tariff | None, settings: ModelSettings, *, is_turn: bool
) -> ModelReply:
    """The reply with its usage as it is counted: the model's token counts, and what they cost."""
    counts = {
        "turns": int(is_turn),
        "input_tokens": reply.usage.input_tokens,
        "output_tokens": reply.usage.output_tokens,
        "cache_read_tokens": reply.usage.cache_read_tokens,
        "cache_write_tokens": reply.usage.cache_write_tokens,
    }
    if tariff and (dollars := _dollars(tariff, reply.usage, settings.extra)) is not None:
        counts |= {
            "nanodollars": to_nanodollars(dollars),
            "priced_turns": int(is_turn),
            "priced_tokens": reply.usage.tokens,
        }
    return replace(reply, usage=Usage(**counts))


def _dollars(tariff: Tariff, usage: Usage, extra: Mapping[str, Any]) -> Decimal | Fraction | None:
    if min(count for _, count in usage) < 0:
        return None
    if usage.tokens:
        return tariff(usage, extra)
    # The server reported no tokens, so the cost is known only if the model is free.
    return None if tariff(Usage(input_tokens=1, output_tokens=1), extra) != 0 else Fraction()


def _own_tariff(price: Price) -> Future[Tariff | None]:
    return _found(lambda usage, extra: price._of(usage))


def _found(tariff: Tariff | None) -> Future[Tariff | None]:
    future: Future[Tariff | None] = Future()
    future.set_result(tariff)
    return future


def _listing(model: Model) -> tuple[str, str, str] | None:
    """What to look for in genai-prices: a provider, its name for the model, and the model's URL."""
    provider, _, name = model.name.partition(":")
    if provider == PydanticAI.provider:
        provider, _, name = name.partition(":")
        return provider, name, ""
    if provider not in LISTED_AS:
        return None
    url = model._endpoint.public_url if isinstance(model, HttpModel) else ""
    return LISTED_AS[provider], name, url


@lru_cache(1024)
def _find_listed(listing: tuple[str, str, str] | None) -> Future[Tariff | None]:
    return _loader.submit(_listed_tariff, *listing) if listing else _found(None)


def _listed_tariff(provider: str, name: str, url: str) -> Tariff | None:
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price
    from genai_prices.data_snapshot import get_snapshot

    # Many hosts speak OpenAI's format, and each has its own prices. Any other URL is taken for a
    # gateway in front of the provider.
    hosts = (each.id for each in get_snapshot().providers if re.match(each.api_pattern, url))
    provider = next(hosts, provider)
    try:
        listed = calc_price(Tokens(), name, provider_id=provider).model_price
    except (ValueError, LookupError):
        return None
    # An entry with no price for tokens would come to zero, though few such models are free.
    if listed.input_mtok is None and not name.endswith(":free"):
        return None
    return partial(_listed_dollars, provider, name)


def _listed_dollars(
    provider: str, name: str, usage: Usage, extra: Mapping[str, Any]
) -> Decimal | None:
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    cache = extra.get("cache_control")
    is_for_an_hour = isinstance(cache, Mapping) and cache.get("ttl") == "1h"
    tiers = {key: extra[key] for key in ("service_tier", "speed") if key in extra}
    try:
        tokens = Tokens(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_tokens if is_for_an_hour else None,
        )
        return calc_price(tokens, name, provider_id=provider, price_context=tiers).total_price
    except (ValueError, LookupError) as error:
        # For instance, a server counts more cached tokens than input tokens. The reply is kept.
        logger.warning("A reply of %s cannot be priced: %s", name, error)
        return None
