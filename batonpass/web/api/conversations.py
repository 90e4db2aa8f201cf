"""Conversations, which last over many runs."""

from fastapi import APIRouter

from batonpass.types import Message
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Body, Name, RunId, RunOptions, Text, allowed_options

router = APIRouter(prefix="/conversations/{conversation:path}", tags=["Conversations"])


class Saying(RunOptions):
    text: Text
    id: Name | None = None
    """Names the message, so that a repeated call says it once."""


class Conversation(Body):
    messages: list[Message]


@router.get("")
async def get_conversation(
    access: Caller, conversation: Name, label: str | None = None
) -> Conversation:
    """Its messages, oldest first. An unknown id has none."""
    return Conversation(messages=await access.conversation(conversation, label))


@router.post("")
async def say(access: Caller, conversation: Name, body: Saying) -> RunId:
    """Say something, to the conversation's open run or else to a new one."""
    run = await access.say(conversation_id=conversation, **allowed_options(access, body))
    return RunId(id=run.id)
