"""US dollars. They are counted in billionths, as integers, so that sums are exact."""

from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import Annotated

from pydantic import PlainSerializer

NANODOLLARS = 10**9
"""In one dollar."""

Dollars = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", return_type=str)]
"""Written as text such as "0.0026", which no JSON reader rounds."""


def to_nanodollars(amount: Decimal | Fraction) -> int:
    """Rounded up, so that nothing which has a price is free."""
    return ceil(Fraction(amount) * NANODOLLARS)


def to_dollars(nanodollars: int) -> Decimal:
    """With at least two decimal places, and exact whatever the decimal context is."""
    whole, part = divmod(abs(nanodollars), NANODOLLARS)
    places = f"{part:09}".rstrip("0").ljust(2, "0")
    return Decimal(f"{'-' if nanodollars < 0 else ''}{whole}.{places}")


def show_dollars(nanodollars: int) -> str:
    """For people: to the cent from a dollar up, and otherwise to three significant digits."""
    digits = -7 if nanodollars >= NANODOLLARS else 3 - len(str(nanodollars))
    return f"${to_dollars(round(nanodollars, digits)):,f}"
