"""Long-term memory, as three ordinary tools. The run sets the namespace, never the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from batonpass.agents.base_tool import ToolError
from batonpass.agents.context import ToolContext
from batonpass.agents.tool import Tool, tool
from batonpass.store import Store
from batonpass.types.errors import Refused


@contextmanager
def _store(ctx: ToolContext) -> Iterator[Store]:
    """What the store refuses is for the model to mend, and no reason to try again."""
    try:
        yield ctx._store
    except Refused as error:
        raise ToolError(str(error)) from None


@tool(idempotent=True)
async def remember(text: str, ctx: ToolContext) -> str:
    """Keep a fact for later conversations.

    Args:
        text: One fact, in words that make sense on their own.
    """
    with _store(ctx) as store:
        id = await store.memory.remember(ctx.agent, ctx.user, text, ctx.idempotency_key)
    return f"Remembered as {id}."


@tool(idempotent=True)
async def recall(query: str, ctx: ToolContext) -> list[dict[str, str]]:
    """Search the facts that you have kept, best match first.

    Args:
        query: Words that the facts may hold. Leave it empty for the newest.
    """
    with _store(ctx) as store:
        found = await store.memory.recall(ctx.agent, ctx.user, query)
    return [{"id": m.id, "text": m.text, "date": m.created_at.date().isoformat()} for m in found]


@tool(idempotent=True)
async def forget(id: str, ctx: ToolContext) -> str:
    """Delete a fact that you have kept, by the id that recall gave."""
    with _store(ctx) as store:
        gone = await store.memory.forget(ctx.agent, ctx.user, id)
    return "Forgotten." if gone else "You have no fact with that id."


memory_tools: tuple[Tool[..., Any], ...] = (remember, recall, forget)
"""The tools `remember`, `recall` and `forget`. Give them to an agent as `tools=[*memory_tools]`."""
