"""Every way in which an execution ends: with a result, parked, failed, cancelled or continued."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from batonpass.types.activities import CLOSE, STORE_TRANSCRIPT, CloseInput, StoreTranscriptInput
from batonpass.types.payloads import pack
from batonpass.types.requests import Withdrawal
from batonpass.types.start import RunInput
from batonpass.workflows import bulletin, conversation, display, notices
from batonpass.workflows.children.rules import OPEN
from batonpass.workflows.execution import Ending, Execution, bounded, cause_of, wait
from batonpass.workflows.inbox import rules as inbox
from batonpass.workflows.lifecycle.rules import child_result, result_of
from batonpass.workflows.ui import summaries

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
HISTORY_BYTES = 4 * 2**20
RECEIVED_BYTES = 32 * 2**20
"""What was offloaded to the store is small in history, but a replay loads it all."""
OVERDUE_EVENTS = 20_000


async def finish(run: Execution) -> None:
    """The agent has answered, or was told to close."""
    state = run.state
    if not state.closing and (state.inbox or state.long_lived):
        # There is more to read, now or later.
        state.finish, state.idle = None, state.long_lived
        if state.long_lived:
            for scope in state.budget.scopes.values():
                scope.own_turns = 0
        return
    if state.finish:
        ending = Ending(state.finish.status, state.finish.reason)
    elif state.long_lived:
        ending = Ending("done")
    else:
        ending = Ending("incomplete", f"{state.agent} was closed before it had finished")
    if not (state.closing or ending.status == "done") or await _dismiss_spawned(run):
        run.stop(ending)


async def _dismiss_spawned(run: Execution) -> bool:
    """Close the agents that were spawned under this one. True if there were none left."""
    remaining = [t for t in run.state.tasks if t.mode == "spawned" and t.status in OPEN]
    for task in remaining:
        if task.status != "running" and task.checkpoint:
            inbox.close(task.checkpoint)
            run.tasks.mark(task, "queued")
    run.dismissing = bool(remaining)
    try:
        await run.until(lambda: not (run.tasks.running or run.tasks.queue))
    finally:
        run.dismissing = False
    return not remaining


async def rest(run: Execution) -> None:
    """Wait for a message. A child does so as a task parked in its parent, not as a workflow."""
    await conversation.save(run, release=False)
    tasks = run.tasks
    await run.until(
        lambda: inbox.is_awake(run.state) or not (run.is_root or tasks.running or tasks.queue)
    )
    if not inbox.is_awake(run.state):
        run.stop(Ending("idle"))


async def watch_history(run: Execution) -> None:
    info, decided = workflow.info(), len(run.state.approvals.decisions)

    def due() -> bool:
        events = info.get_current_history_length()
        full = (
            events >= run.state.profile.max_history_events
            or info.get_current_history_size() >= HISTORY_BYTES
            or run.received_bytes >= RECEIVED_BYTES
        )
        # Without progress, resuming many children could fill each new history in turn.
        progressed = run.progressed or len(run.state.approvals.decisions) > decided
        return (full and progressed and not run.state.finish) or events >= OVERDUE_EVENTS

    await wait(due)
    run.stop(Ending("continue"))


async def wind_down(run: Execution) -> Any:
    await _settle(run)
    if not run.is_root or _ending(run).status == "continue":
        await run.guard(_seal(run), "storing its log")
        await _settle(run)
    if _ending(run).is_final:
        run.closed = True
        await _save(run)
    run.read_clock()
    if _ending(run).status == "continue":
        await run.guard(_continue(run), "continuing as new")
    ending = _ending(run)
    if ending.is_final:
        await _close(run, ending)
    return await _deliver(run, ending)


def _ending(run: Execution) -> Ending:
    if workflow.cancellation_reason() is not None:
        run.stop(Ending("cancelled", abort=True))
    assert run.ending
    return run.ending


async def _settle(run: Execution) -> None:
    """Wait for children, hooks and handlers. A cancellation meanwhile hurries them."""

    def quiet() -> bool:
        owed = run.desk.outbox or run.desk.has_news() or notices.owed(run)
        return not (run.chores or owed) and workflow.all_handlers_finished()

    def hurried() -> bool:
        return workflow.cancellation_reason() is not None and not (run.closed or run.aborted)

    while not quiet():
        await wait(lambda: quiet() or hurried())
        _ending(run)


async def _seal(run: Execution) -> None:
    place = run.state.place
    finished_for_good = _ending(run).status == "done" and place and place.mode != "bidirectional"
    if not finished_for_good and (span := run.journal.storable()):
        given = StoreTranscriptInput(start=span.start, end=span.stop)
        run.journal.mark_stored(
            await run.call(STORE_TRANSCRIPT, given, "Move the transcript's old part to the store")
        )


async def _continue(run: Execution) -> None:
    given = RunInput(agent=run.state.first_agent, checkpoint=run.state)
    workflow.continue_as_new(bounded(pack(given)), memo=bulletin.memo())


async def _save(run: Execution) -> None:
    try:
        await conversation.save(run, release=True)
    except ActivityError as error:
        run.closed = False
        run.fail("saving its conversation", cause_of(error))


async def _close(run: Execution, ending: Ending) -> None:
    run.closed = True
    run.desk.withdraw(Withdrawal(reason=f"the run has ended ({ending.status})"), workflow.now())
    closed = run.state.closing and ending.status in ("done", "incomplete")
    await fire_on_close(run, "closed" if closed else ending.status)
    await _settle(run)


async def fire_on_close(run: Execution, reason: str) -> None:
    # An agent that stops in its first turn may have the hook, or may not even exist.
    if (known := run.state.profile.on_close) is not False:
        with suppress(ActivityError):
            await run.call(
                CLOSE,
                CloseInput(caller=run.caller(), reason=reason),
                summaries.close(run.state),
                retry_policy=RetryPolicy(maximum_attempts=3 if known else 1),
            )


async def _deliver(run: Execution, ending: Ending) -> Any:
    assert ending.status != "continue"
    display.show(run, ending.status)
    if run.is_root and ending.status in ("done", "incomplete"):
        done = ending.status == "done"
        return bounded(pack(result_of(run.state, done, ending.reason, ending.limit), whole=True))
    unread = None
    # Again if a message comes meanwhile, or the parent would never hear of it.
    while not run.is_root and unread != len(run.state.inbox):
        unread = len(run.state.inbox)
        handback = child_result(run.state, ending.status, ending.reason, ending.limit)
        if ending.status not in ("failed", "cancelled"):
            return bounded(pack(handback))
        await run.tell_parent(child_result=handback)
    if ending.status == "cancelled":
        raise asyncio.CancelledError
    raise ApplicationError(ending.reason or "failed", type="RunFailed", non_retryable=True)
