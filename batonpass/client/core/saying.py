"""Saying something in a conversation: to its open run, or else as the input of a new one.

Callers agree on the id of the next run through the conversation's note in the store, and Temporal
lets only one of them start it. The others find it open, and send to it.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from batonpass.client.core import commands, ids
from batonpass.client.core.connection import Connection
from batonpass.client.core.conversations import key_of
from batonpass.client.core.launching import launch
from batonpass.client.core.lookup import describe, is_open
from batonpass.client.core.replayer import checkpoint_of
from batonpass.types.activities import Holder
from batonpass.types.base import Wire
from batonpass.types.control import CLOSED, Send
from batonpass.types.errors import Refused, RunNotFound
from batonpass.types.start import RunInput

REMEMBERED_IDS = 100
ATTEMPTS = 50


class _Agreed(Wire):
    run_id: str
    """The run that is to be started, if it has not been."""
    said: dict[str, str] = {}
    """For each recent message's id, the run that it was last meant for."""


async def open_run_of(client: Connection, conversation_id: str) -> str | None:
    """The run that has the conversation or, before its claim, the one that was agreed on."""
    key = key_of(conversation_id)
    holder, note = await _holder(client, key), await client.store.conversations.note(key)
    agreed = note and _Agreed.model_validate_json(note).run_id
    for run_id in filter(None, (holder, agreed)):
        with suppress(RunNotFound):
            if is_open(await describe(client.temporal.get_workflow_handle(run_id))):
                return run_id
    return None


async def _holder(client: Connection, key: str) -> str | None:
    holder = await client.store.conversations.holder(key)
    return holder and Holder.model_validate_json(holder).run_id


@dataclass
class Saying:
    client: Connection
    conversation_id: str
    message: Send
    start: RunInput
    """The input of a new run, with the same message."""
    _ended: set[str] = field(default_factory=set)

    async def deliver(self) -> str:
        """The id of the run that has the message."""
        for _ in range(ATTEMPTS):
            run_id, may_start, may_have_it = await self._choose()
            if await self._give(run_id, may_start, may_have_it):
                return run_id
            self._ended.add(run_id)
        raise Refused("The conversation's runs kept ending before they took the message.")

    async def _choose(self) -> tuple[str, bool, bool]:
        """The run to try, whether we may start it, and whether it may have the message already."""
        conversations, id = self.client.store.conversations, self.message.id or ""
        key = key_of(self.conversation_id)
        holder = await _holder(self.client, key)
        note = await conversations.note(key)
        while True:
            agreed = _Agreed.model_validate_json(note) if note else None
            if not agreed or agreed.run_id in self._ended:
                agreed = _Agreed(
                    run_id=ids.checked_or_new(None), said=agreed.said if agreed else {}
                )
            earlier = agreed.said.pop(id, None)
            choices = (earlier, holder, agreed.run_id)
            run_id = next(each for each in choices if each and each not in self._ended)
            agreed.said = dict([*agreed.said.items(), (id, run_id)][-REMEMBERED_IDS:])
            wanted = agreed.model_dump_json()
            note = await conversations.replace_note(key, note, wanted)
            if note == wanted:
                return run_id, run_id == agreed.run_id, run_id == earlier

    async def _give(self, run_id: str, may_start: bool, may_have_it: bool) -> bool:
        """False if the run has ended without the message."""
        client, described = self.client, None
        try:
            described = await describe(client.temporal.get_workflow_handle(run_id))
        except RunNotFound:
            if not may_start:
                return False
            with suppress(WorkflowAlreadyStartedError):
                await launch(client, run_id, self.start, WorkflowIDReusePolicy.REJECT_DUPLICATE)
                return True
        if described is None or is_open(described):
            try:
                await commands.deliver(client, run_id, "send", self.message, described)
                return True
            except Refused as refusal:
                if not (isinstance(refusal, commands.Ended) or str(refusal).endswith(CLOSED)):
                    raise
                may_have_it = True  # The reply to an update can be lost.
        return may_have_it and self.message.id in (await checkpoint_of(client, run_id)).seen_ids
