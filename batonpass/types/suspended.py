"""What a caller is given when it does not wait for a person."""

from typing import Literal

from batonpass.types.base import Wire, tag
from batonpass.types.requests import Request


class Suspended(Wire):
    """A run that has stopped at its open requests, and goes on once they are answered."""

    status: Literal["suspended"] = tag("suspended")
    run_id: str
    requests: list[Request]
