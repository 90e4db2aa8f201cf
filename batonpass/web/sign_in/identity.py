"""Who has signed in."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from starlette.requests import Request

from batonpass import Person
from batonpass.web.problems import Problem, describe_invalid


@dataclass(frozen=True)
class Identity:
    """A person or a service that has signed in. Your `grants` function is given one."""

    id: str
    """It is recorded with their answers, and compared with the `people` of `Approvers`."""
    groups: Sequence[str] = ()
    """They are compared with the `groups` of `Approvers`."""
    name: str | None = None
    """What the pages call them."""
    claims: Mapping[str, Any] = field(default_factory=dict)
    """What else the provider said about them, such as their tenant."""

    @property
    def person(self) -> Person:
        """The `Person` for whom their answers are signed."""
        try:
            return Person.model_validate({"id": self.id, "groups": self.groups})
        except ValidationError as error:
            cause = describe_invalid(error.errors())
            raise Problem(403, "forbidden", f"This sign-in cannot be used: {cause}.") from None


SignIn = Callable[[Request], Identity | Awaitable[Identity | None] | None]
"""It gives None if the request does not carry this kind of sign-in."""
