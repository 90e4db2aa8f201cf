"""Runs on one conversation take turns: each claims it, reads it by reference and adds to it."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import CLAIM, SAVE, ClaimInput, Holder, SaveInput
from batonpass.types.messages import Segment
from batonpass.workflows.execution import Execution, Halted, cause_of

# Waiting is the activity's retrying, which adds nothing to history however long it takes.
IN_TURN = RetryPolicy(
    initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5)
)


def _holder() -> Holder:
    info = workflow.info()
    return Holder(run_id=info.workflow_id, execution=info.first_execution_run_id)


async def claim(run: Execution) -> None:
    state, conversation = run.state, run.state.conversation
    while conversation and not run.holds_conversation:
        try:
            claimed = await run.call(
                CLAIM,
                ClaimInput(
                    conversation=conversation.key, holder=_holder(), waiting_for=run.waiting_for
                ),
                "Wait for the conversation" if run.waiting_for else "Open the conversation",
                abort=lambda: run.halted,
                retry_policy=IN_TURN,
            )
        except ActivityError as error:
            run.fail("opening its conversation", cause_of(error))
            raise Halted from None
        finally:
            run.waiting_for = None
        run.waiting_for = claimed.waiting_for
        run.holds_conversation = claimed.waiting_for is None
        if run.holds_conversation and conversation.base is None:
            conversation.base = conversation.saved = claimed.length
            if claimed.length:
                segment = Segment(source="conversation", key=conversation.key, count=claimed.length)
                state.transcript.stored.append(segment)
            # A run's own budget goes with the agent that it named.
            run.ledger.enter(state.agent)
            state.agent = claimed.agent or state.agent


async def save(run: Execution, *, release: bool) -> None:
    state, conversation = run.state, run.state.conversation
    if not conversation or conversation.base is None:
        return
    # A retry may rewrite results that no model has read, and the store takes nothing back.
    end = (
        state.unread_failure.at
        if state.unread_failure and not state.finish
        else state.transcript.length
    )
    given = SaveInput(
        conversation=conversation.key,
        writer=run.key("conversation"),
        agent=state.agent,
        base=conversation.base,
        start=conversation.saved,
        end=end,
        release=_holder() if release else None,
    )
    if release or given.start < given.end:
        saved = await run.call(SAVE, given, "Save the conversation")
        conversation.saved = given.end - saved.held_back
