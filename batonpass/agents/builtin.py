"""Ordinary tools that come with batonpass. An agent has them only if it lists them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import AwareDatetime, BeforeValidator, Field
from pydantic_core import from_json

from batonpass.agents.base_tool import ToolError
from batonpass.agents.context import ToolContext
from batonpass.agents.tool import tool
from batonpass.types.artifacts import as_text, find
from batonpass.types.jobs import Deferred

PAGE_CHARS = 20_000
LONGEST_SLEEP = timedelta(days=366)


def _written_out(content: object) -> object:
    return as_text(content) if isinstance(content, dict | list) else content


@tool(idempotent=True)
def ask_person(question: str, ctx: ToolContext, choices: list[str] | None = None) -> str:
    """Ask a person a question, and wait for the answer.

    Args:
        question: All that the person needs to know. They cannot see this conversation.
        choices: The only answers that they may give. Omit it to let them answer freely.
    """
    return ctx.ask(question, choices=choices or (), kind="question")


@tool(idempotent=True)
def sleep(
    until: AwareDatetime | None = None,
    seconds: Annotated[float, Field(ge=0, le=LONGEST_SLEEP.total_seconds())] | None = None,
) -> Deferred:
    """Do nothing until a time, and then go on. Give either `until` or `seconds`.

    Args:
        until: A date and a time with its zone, such as 2030-01-31T09:00:00+01:00.
        seconds: How long from now.
    """
    now = datetime.now(UTC)
    if (until is None) == (seconds is None):
        raise ToolError("Give either until or seconds, and not both.")
    if until and not now < until <= now + LONGEST_SLEEP:
        raise ToolError(f"until must be within a year from now, {now:%Y-%m-%dT%H:%M:%SZ}.")
    return Deferred(until=until or now + timedelta(seconds=seconds or 0))


@tool(idempotent=True)
def read_artifact(
    name: str, ctx: ToolContext, version: int | None = None, start: Annotated[int, Field(ge=0)] = 0
) -> str:
    """Read an artifact.

    Args:
        name: The artifact's name alone, without its type or version.
        version: By default, the latest.
        start: The character to start at, for a long one.
    """
    artifact = find(ctx.artifacts.versions, name, version)
    if artifact is None:
        raise ToolError(_not_found(name, version, ctx))
    if (file := artifact.file) and not file.is_text:
        ctx.artifacts._shown.append(file)
        return ""
    try:
        text, end = file.decode(artifact.value) if file else artifact.text, start + PAGE_CHARS
    except ValueError as error:
        raise ToolError(f"{name} cannot be read: {error}.") from None
    more = f"\n[It has {len(text):,} characters. Go on with start={end}.]" if text[end:] else ""
    if start and start >= len(text):
        raise ToolError(f"It has only {len(text):,} characters. Omit start to read from the top.")
    return text[start:end] + more


def _not_found(name: str, version: int | None, ctx: ToolContext) -> str:
    if latest := ctx.artifacts.get(name):
        return f"{name} has no version {version}. Omit version to read {latest.label}."
    if known := "; ".join(each.label for each in ctx.artifacts.values()):
        return f"There is no such artifact. The artifacts are: {known}."
    return "There is no such artifact, and no other either. Go on without it."


@tool(idempotent=True)
def write_artifact(
    name: Annotated[str, Field(min_length=1, max_length=200)],
    # Models often give a JSON artifact as an object instead of as its text.
    content: Annotated[str, BeforeValidator(_written_out)],
    ctx: ToolContext,
    type: Literal["text", "code", "json"] = "text",
) -> str:
    """Save a piece of work under a name, by which it can be passed to other agents."""
    try:
        value = from_json(content, allow_inf_nan=False) if type == "json" else content
    except ValueError as error:
        raise ToolError(
            f'The content is not JSON: {error}. Correct it, or set type to "text".'
        ) from None
    ctx.artifacts.write(name, value, type)
    return f"Saved {name}."
