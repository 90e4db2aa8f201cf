"""The transcript's dealings with the store: its conversation, and its old part.

Runs on one conversation take turns. Each claims it, reads it by reference and adds to it.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import (
    CLAIM,
    SAVE,
    STORE_TRANSCRIPT,
    ClaimInput,
    Holder,
    SaveInput,
    StoreTranscriptInput,
)
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted
from batonpass.workflows.transcript.rules import TranscriptRules

# A run waits for its turn by retrying the claim, which adds nothing to history.
CLAIM_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5)
)


class Transcript:
    def __init__(self, execution: Execution, budget: BudgetRules) -> None:
        self.execution, self.budget = execution, budget
        self.rules = TranscriptRules(execution.state)
        self.waiting_for: str | None = None
        """The run that has the conversation, while this one waits for it."""
        self._has_claim = False

    async def claim_conversation(self) -> None:
        execution, state = self.execution, self.execution.state
        while (conversation := state.conversation) and not self._has_claim:
            try:
                claimed = await execution.activities.call(
                    CLAIM,
                    ClaimInput(
                        conversation=conversation.key,
                        holder=_holder(),
                        waiting_for=self.waiting_for,
                    ),
                    "Wait for the conversation" if self.waiting_for else "Open the conversation",
                    abort=lambda: execution.halted,
                    retry_policy=CLAIM_RETRIES,
                )
            except ActivityError as error:
                execution.fail("opening its conversation", cause_of(error))
                raise Halted from None
            finally:
                self.waiting_for = None
            self.waiting_for = claimed.waiting_for
            self._has_claim = claimed.waiting_for is None
            if self._has_claim and conversation.base is None:
                self.rules.begin_with(conversation, claimed.length)
                # The run's own budget stays with the agent that it named, even where the
                # conversation goes on with another.
                self.budget.enter(state.agent)
                state.agent = claimed.agent or state.agent

    async def save_conversation(self, *, release: bool) -> None:
        execution, conversation = self.execution, self.execution.state.conversation
        if not conversation or conversation.base is None:
            return
        save = SaveInput(
            conversation=conversation.key,
            writer=execution.key("conversation"),
            agent=execution.state.agent,
            base=conversation.base,
            start=conversation.saved,
            end=self.rules.savable_length(),
            release=_holder() if release else None,
        )
        if release or save.start < save.end:
            saved = await execution.activities.call(SAVE, save, "Save the conversation")
            conversation.saved = save.end - saved.held_back

    async def store_old_part(self) -> None:
        """Before a checkpoint travels, move a long transcript to the store."""
        if span := self.rules.storable():
            segment = await self.execution.activities.call(
                STORE_TRANSCRIPT,
                StoreTranscriptInput(start=span.start, end=span.stop),
                "Move the transcript's old part to the store",
            )
            self.rules.mark_stored(segment)


def _holder() -> Holder:
    info = workflow.info()
    return Holder(run_id=info.workflow_id, execution=info.first_execution_run_id)
