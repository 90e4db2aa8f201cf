"""Reading a conversation, and noticing that it has gone on without one of its runs."""

import logging
from typing import Literal, get_args

from pydantic import TypeAdapter

from batonpass.client.core.connection import Connection
from batonpass.client.core.records import Record
from batonpass.client.core.replayer import checkpoint_of
from batonpass.client.core.workflow import conversation_key
from batonpass.store import Store
from batonpass.types.activities import Holder
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import MovedOn, Refused
from batonpass.types.messages import Entry, Message, Summary

EVERYTHING = 2**31 - 1

IfMovedOn = Literal["warn", "refuse"]

logger = logging.getLogger("batonpass")


def key_of(conversation_id: str) -> str:
    if not (isinstance(conversation_id, str) and conversation_id):
        raise Refused(
            f"A conversation's id must be text and not empty, unlike {conversation_id!r}."
        )
    return conversation_key(conversation_id, [])


async def messages_of(
    client: Connection, conversation_id: str, before: str | None = None
) -> list[Message]:
    key, conversations = key_of(conversation_id), client.store.conversations
    # Read first: a run that has yet to claim the conversation after this has added none of them.
    lines = await conversations.read(key, EVERYTHING)
    if before is not None:
        own = (await checkpoint_of(client, before)).conversation
        if not own or own.key != key:
            raise Refused(f"{before} is not a run of this conversation.")
        if own.base is not None and own.base != len(lines):
            lines = await conversations.read(key, own.base)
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
    # Claiming shows who has the conversation. A closed execution's claim blocks no other run.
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
