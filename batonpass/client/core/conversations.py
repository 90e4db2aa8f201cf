"""Reading a conversation, and noticing that it has gone on without one of its runs."""

import logging
from typing import Literal, get_args

from pydantic import TypeAdapter

from batonpass.client.core.records import Record
from batonpass.client.core.workflow import conversation_key
from batonpass.store import Store
from batonpass.types.activities import Holder
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import MovedOn, Refused
from batonpass.types.messages import Entry, Message, Summary

EVERYTHING = 2**31 - 1

IfMovedOn = Literal["warn", "refuse"]

logger = logging.getLogger("batonpass")


async def messages_of(store: Store, conversation_id: str) -> list[Message]:
    if not (isinstance(conversation_id, str) and conversation_id):
        raise Refused(
            f"A conversation's id must be text and not empty, unlike {conversation_id!r}."
        )
    lines = await store.conversations.read(conversation_key(conversation_id, []), EVERYTHING)
    adapter: TypeAdapter[Entry] = TypeAdapter(Entry)
    return [entry for entry in map(adapter.validate_json, lines) if not isinstance(entry, Summary)]


async def check_moved_on(
    store: Store, record: Record, state: Checkpoint, if_moved_on: IfMovedOn
) -> None:
    """Warn, or raise `MovedOn`, if a stopped run's conversation has gone on without it."""
    if if_moved_on not in get_args(IfMovedOn):
        raise Refused(f"if_moved_on must be 'warn' or 'refuse', unlike {if_moved_on!r}.")
    if not (conversation := state.conversation):
        return
    # A claim tells who has the conversation. One made for a closed execution holds nobody up.
    own = Holder(run_id=record.run_id, execution=record.start.first_execution_run_id)
    claim = await store.conversations.claim(conversation.key, own.model_dump_json())
    await store.conversations.release(conversation.key, own.model_dump_json())
    if (holder := Holder.model_validate_json(claim.holder).run_id) != record.run_id:
        finding = f"has moved on: run {holder} has taken it"
    elif claim.length > conversation.saved:
        finding = "has moved on: it has messages that this run has not seen"
    elif claim.length < conversation.saved:
        finding = "may have moved on: it was deleted, or BATONPASS_STORE is not the workers' store"
    else:
        return
    message = f"The conversation of {record.run_id} {finding}. Its work may have been done since."
    if if_moved_on == "refuse":
        raise MovedOn(message)
    logger.warning("%s", message)
