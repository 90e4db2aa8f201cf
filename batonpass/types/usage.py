"""What was spent."""

from datetime import date
from decimal import Decimal
from typing import Literal, Self

from pydantic import ConfigDict, computed_field

from batonpass.types.base import Wire
from batonpass.types.money import Dollars, show_dollars, to_dollars


class Usage(Wire):
    """What was spent: turns, tool calls, children, tokens and money. Add two with `+`."""

    model_config = ConfigDict(frozen=True)

    turns: int = 0
    tool_calls: int = 0
    children: int = 0
    input_tokens: int = 0
    """Includes the tokens read from and written to the provider's cache."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    nanodollars: int = 0
    """What the model calls that have a price cost, in billionths of a US dollar."""
    estimated_nanodollars: int = 0
    """What a `max_cost` counts besides, for calls that were stopped before they reported tokens."""
    # These count what is known, and not what is unknown, because 0.1.0 leaves them out.
    priced_turns: int = 0
    """How many of the turns `nanodollars` covers."""
    priced_tokens: int = 0
    """How many of the tokens `nanodollars` covers."""

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> Dollars | None:
        """What the model calls cost, in US dollars. None if the price of any of them is unknown."""
        is_known = (self.priced_turns, self.priced_tokens) == (self.turns, self.tokens)
        return self.known_cost if is_known and not self.estimated_nanodollars else None

    @property
    def known_cost(self) -> Decimal:
        """What the model calls that have a price cost. The whole cost is at least this."""
        return to_dollars(self.nanodollars)

    def __add__(self, other: "Usage") -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in self})

    def __sub__(self, other: "Usage") -> Self:
        return type(self)(**{name: count - getattr(other, name) for name, count in self})


def show_cost(usage: Usage, unknown: str = "cost unknown") -> str:
    """For people: "$0.0026", "cost unknown", or "cost unknown (at least $0.0026)"."""
    known = show_dollars(usage.nanodollars)
    if usage.cost is not None:
        return known
    return f"{unknown} (at least {known})" if usage.nanodollars else unknown


UsageKey = Literal["label", "agent", "model", "day"]


class UsageRow(Wire):
    """The model calls that have the same keys. A key that was not asked for is None."""

    label: str | None = None
    """Also None for runs that have no label."""
    agent: str | None = None
    model: str | None = None
    day: date | None = None
    """In UTC."""
    usage: Usage = Usage()
    """Its turns, tokens and cost. Tool calls and children are not counted."""


class UsageReport(Wire):
    """What `Client.usage` gives."""

    rows: list[UsageRow] = []
    """In the order of their keys."""
    total: Usage = Usage()
    unreadable: dict[str, str] = {}
    """By id, the runs that the totals lack because this client cannot read them, and why."""
