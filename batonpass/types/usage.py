"""What was spent."""

from typing import Self

from pydantic import ConfigDict

from batonpass.types.base import Wire


class Usage(Wire):
    """What was spent: turns, tool calls, children and tokens. Add two with `+`."""

    model_config = ConfigDict(frozen=True)

    turns: int = 0
    tool_calls: int = 0
    children: int = 0
    input_tokens: int = 0
    """Includes the tokens read from and written to the provider's cache."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in self})

    def __sub__(self, other: "Usage") -> Self:
        return type(self)(**{name: count - getattr(other, name) for name, count in self})
