"""An entry in the app's own price table."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from batonpass.types.errors import ConfigError
from batonpass.types.usage import Usage

Amount = Decimal | int | float | str

MOST = 10**6


@dataclass(frozen=True, init=False)
class Price:
    """What a model charges, in US dollars for a million tokens.

    Args:
        input: For the input tokens that were neither read from the cache nor written to it.
        output: For the output tokens, reasoning included.
        cache_read: For the tokens read from the provider's cache. By default, as `input`.
        cache_write: For the tokens written to it. By default, as `input`.
    """

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal

    def __init__(
        self,
        *,
        input: Amount,
        output: Amount,
        cache_read: Amount | None = None,
        cache_write: Amount | None = None,
    ) -> None:
        amounts = {
            "input": input,
            "output": output,
            "cache_read": input if cache_read is None else cache_read,
            "cache_write": input if cache_write is None else cache_write,
        }
        for name, amount in amounts.items():
            object.__setattr__(self, name, _checked(name, amount))

    def _of(self, usage: Usage) -> Fraction:
        """What these tokens cost, in dollars."""
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            Fraction(self.input) * uncached
            + Fraction(self.cache_read) * usage.cache_read_tokens
            + Fraction(self.cache_write) * usage.cache_write_tokens
            + Fraction(self.output) * usage.output_tokens
        ) / 10**6


def _checked(name: str, amount: Amount) -> Decimal:
    try:
        # As text, so that the float 0.1 is a tenth.
        if 0 <= (price := Decimal(str(amount))) <= MOST:
            return price
    except InvalidOperation:
        pass
    raise ConfigError(
        f"A Price's {name} must be from 0 to {MOST:,} dollars for a million tokens, "
        f'such as "2.50", and not {amount!r}.'
    )
