"""What the API's bodies and queries share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from batonpass import Budget, File
from batonpass.web.access import Access

Name = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[str, Field(max_length=100_000)]
Files = Annotated[list[File], Field(max_length=100)]

FOR_ALL_LABELS = ("metadata", "model", "model_override", "budget", "priority", "user")
"""With these, one tenant could pose as another to tools and memory, or lift its own limits."""


class Body(BaseModel):
    """A misspelt field is an error."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Error(Body):
    error: str
    """A code for programs, such as `no_run`."""
    message: str
    """The cause, for people."""


class Paging(Body):
    limit: int = Field(default=50, ge=1, le=1000)
    page: str | None = None
    """The `next_page` of an earlier reply."""
    label: str | None = None
    """By default, all of the caller's labels."""


class Paged(Body):
    next_page: str | None
    """Pass it as `page`, with the same filters, for more. It is null on the last page."""


class RunOptions(Body):
    """They are those of `Client.start`."""

    agent: Name
    files: Files = []
    artifacts: dict[str, Any] = {}
    label: Name | None = None
    """A caller who operates only one label may leave it out."""
    group: Name | None = None
    stream: StrictBool = False
    user: Name | None = None
    """Without a grant for all labels, it is the caller's own id. The fields below need one."""
    metadata: dict[str, Any] | None = None
    budget: Budget | None = None
    priority: int | None = Field(default=None, ge=1, le=5, strict=True)
    model: Name | None = None
    model_override: Name | None = None


class RunId(Body):
    id: str
    """The run's id, for the other routes."""


def allowed_options(access: Access, body: Body) -> dict[str, Any]:
    """The fields that are set. Raises 403 for one that the caller may not set."""
    options = {name: value for name, value in body if value is not None}
    for name in FOR_ALL_LABELS:
        if name in options and (name, options[name]) != ("user", access.identity.id):
            access.check_may_set(name)
    return options
