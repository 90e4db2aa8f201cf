"""Long-term memory, as three ordinary tools. The run sets the namespace, never the model."""

from typing import Any

from batonpass.agents.base_tool import ToolError
from batonpass.agents.context import ToolContext
from batonpass.agents.tool import Tool, tool
from batonpass.store import Store
from batonpass.types.errors import Refused


def _store(ctx: ToolContext) -> Store:
    store: Store = ctx._store
    return store


@tool(idempotent=True)
async def remember(text: str, ctx: ToolContext) -> str:
    """Keep a fact for later conversations.

    Args:
        text: One fact, in words that make sense on their own.
    """
    try:
        id = await _store(ctx).memory.remember(ctx.agent, ctx.user, text, ctx.idempotency_key)
    except Refused as error:
        raise ToolError(str(error)) from None
    return f"Remembered as {id}."


@tool(idempotent=True)
async def recall(query: str, ctx: ToolContext) -> list[dict[str, str]]:
    """Search the facts that you have kept, best match first.

    Args:
        query: Words that the facts may hold. Leave it empty for the newest.
    """
    try:
        found = await _store(ctx).memory.recall(ctx.agent, ctx.user, query)
    except Refused as error:
        raise ToolError(str(error)) from None
    return [{"id": m.id, "text": m.text, "date": m.created_at.date().isoformat()} for m in found]


@tool(idempotent=True)
async def forget(id: str, ctx: ToolContext) -> str:
    """Delete a fact that you have kept, by the id that recall gave."""
    gone = await _store(ctx).memory.forget(ctx.agent, ctx.user, id)
    return "Forgotten." if gone else "You have no fact with that id."


memory_tools: tuple[Tool[..., Any], ...] = (remember, recall, forget)
