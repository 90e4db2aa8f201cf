"""Claiming a conversation, and adding a run's messages to it."""

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.types.activities import Claimed, ClaimInput, Holder, Saved, SaveInput
from batonpass.types.messages import Entry, Summary
from batonpass.types.pages import TranscriptTail

EVERYTHING = 2**31 - 1
# A description that races with continue-as-new can be of the execution before.
STILL_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def claim(runtime: Runtime, asked: ClaimInput, attempt: Attempt) -> Claimed:
    conversations, me = runtime.store.conversations, asked.holder.model_dump_json()
    held = await conversations.claim(asked.conversation, me)
    while held.holder != me:
        holder = Holder.model_validate_json(held.holder)
        if await _is_running(holder):
            if holder.run_id != asked.waiting_for:
                await _refuse_deadlock(holder)
                return Claimed(waiting_for=holder.run_id)
            raise ApplicationError(
                f"{holder.run_id} has the conversation",
                type="ConversationBusy",
                category=ApplicationErrorCategory.BENIGN,
            )
        held = await conversations.claim(asked.conversation, me, replacing=held.holder)
    return Claimed(agent=held.agent if held.agent in runtime.agents else None, length=held.length)


async def _is_running(holder: Holder) -> bool:
    try:
        found = await activity.client().get_workflow_handle(holder.run_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
    same = found.raw_info.first_run_id == holder.execution
    return same and found.status in STILL_OPEN


async def _refuse_deadlock(holder: Holder) -> None:
    """A holder cannot end before the runs below it, so none of those may wait for it."""
    run_id: str | None = activity.info().workflow_id
    while run_id:
        run_id = (await activity.client().get_workflow_handle(run_id).describe()).parent_id
        if run_id == holder.run_id:
            raise ApplicationError(
                f"{run_id} has the conversation, and is waiting for this task. "
                "An agent cannot be called in a conversation from within that conversation.",
                type="ConversationDeadlock",
                non_retryable=True,
            )


async def save(runtime: Runtime, asked: SaveInput, attempt: Attempt) -> Saved:
    conversations = runtime.store.conversations
    transcript = await runtime.cache.transcript(TranscriptTail(start=asked.end))
    entries = transcript[asked.start :]
    # A message that made its run fail, say by its length, would make every later run fail too.
    while entries and entries[-1].role in ("user", "summary"):
        entries.pop()
    if any(isinstance(entry, Summary) for entry in entries):
        stored = len(await conversations.read(asked.conversation, EVERYTHING))
        if stored > asked.start:
            entries = [_widen(entry, at, asked.base) for at, entry in enumerate(entries, stored)]
    if encoded := [entry.encode() for entry in entries]:
        await conversations.append(
            asked.conversation, asked.writer, asked.start - asked.base, encoded, asked.agent
        )
    if asked.release:
        await conversations.release(asked.conversation, asked.release.model_dump_json())
    return Saved(held_back=asked.end - asked.start - len(entries))


def _widen(entry: Entry, at: int, base: int) -> Entry:
    """Make a summary keep every entry since its run began.

    Other runs added to the conversation while this run was stopped. The summary does not cover
    their messages, so it must not stand in for them.
    """
    if not isinstance(entry, Summary):
        return entry
    return entry.model_copy(update={"keep": entry.keep + at - base})
