"""The error of a store that is away."""

from batonpass.types.errors import BatonpassError


class StoreUnavailable(BatonpassError):
    """The database is down, busy or full. Every operation of the store is safe to repeat."""
