"""What every activity is told about the run that it works for."""

from batonpass.types.base import JsonObject, Wire
from batonpass.types.steps import Mode


class Caller(Wire):
    """Who an activity works for."""

    agent: str
    run_id: str
    root_id: str | None = None
    """Left out by the root itself."""
    task_id: str | None = None
    mode: Mode | None = None
    chain: list[str] = []
    metadata: JsonObject = {}
    user: str | None = None
    group: str | None = None
    conversation_id: str | None = None
    span: str = ""
    """The agent's span, as a W3C `traceparent`."""
