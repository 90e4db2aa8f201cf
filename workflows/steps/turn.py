"""A model turn. Its activity calls the model and decides what the next steps are."""

from dataclasses import dataclass

from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.workflow import ActivityCancellationType

from batonpass.types.activities import DESCRIBE, STORE_OUTAGE_SECONDS, TURN, DescribeInput
from batonpass.types.checkpoint import Checkpoint, Profile
from batonpass.types.messages import AssistantMessage
from batonpass.types.turns import TurnInput, TurnResult
from batonpass.types.usage import Usage
from batonpass.workflows.artifacts.rules import ArtifactRules
from batonpass.workflows.budget.component import Budgets, LimitReached
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.transcript.rules import TranscriptRules
from batonpass.workflows.ui import summaries

TURN_SECONDS = 3600
# The activity decides when to give up, from today's settings. This bounds a worker's crash loop.
RETRIES = RetryPolicy(backoff_coefficient=1, maximum_attempts=200)


@dataclass
class Turns:
    execution: Execution
    budgets: Budgets
    transcript: TranscriptRules
    artifacts: ArtifactRules

    async def take(self) -> None:
        execution, state, budget = self.execution, self.execution.state, self.budgets.rules
        state.idle = False
        budget.enter(state.agent)
        if limit := budget.default_turns_limit(state.agent):
            raise LimitReached(limit)
        await self.budgets.afford("turn")
        self.transcript.read_inbox()
        if not state.begun:
            state.profile = state.profile.unsure_of_hooks()
        turn = TurnInput(
            caller=execution.caller(),
            turn=state.turn + 1,
            transcript=self.transcript.take_unsent(),
            base=(state.conversation and state.conversation.base) or 0,
            artifacts=len(state.artifacts),
            has_files=self.artifacts.has_files,
            model=state.origin.model,
            model_override=state.origin.model_override,
            timed=budget.budget_of(state.agent).max_seconds is not None,
            capped=budget.caps_cost,
            admit=_to_admit(state),
            stream=state.origin.stream,
        )
        budget.turn_in_flight = True
        try:
            result = await execution.activities.call(
                TURN,
                turn,
                summaries.turn(state),
                activity_id=f"turn-{turn.turn}-{state.transcript.length}",
                abort=lambda: execution.aborted,
                timeout=TURN_SECONDS + STORE_OUTAGE_SECONDS,
                retry_policy=RETRIES,
                # A reply that arrives although it was cancelled is kept, and not paid for twice.
                cancellation_type=ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            return execution.fail(f"turn {turn.turn}", cause_of(error))
        finally:
            budget.turn_in_flight = False
        if result.is_cut and not state.interrupted:
            # The run is stopping, and a retry must take this turn from its beginning.
            state.budget.usage += Usage(estimated_nanodollars=result.usage.estimated_nanodollars)
            return
        self._record(result)
        if result.failure:
            execution.fail(f"turn {turn.turn}", result.failure)

    def _record(self, result: TurnResult) -> None:
        state = self.execution.state
        self._adopt(result.profile)
        self.transcript.extend(result.entries)
        self.artifacts.receive_earlier_files(result.earlier_files)
        self.execution.progressed = True
        state.steps = result.steps
        state.turn += result.usage.turns
        state.budget.usage += result.usage
        state.budget.scopes[state.agent].own_turns += result.usage.turns
        for entry in result.entries:
            state.unread_failure = None
            if isinstance(entry, AssistantMessage) and entry.text:
                state.output = entry.text

    async def refresh_profile(self) -> None:
        """Ask a worker for today's budgets, where something may be spent before the next turn."""
        execution, state, budget = self.execution, self.execution.state, self.budgets.rules
        budget.enter(state.agent)
        try:
            found = await execution.activities.call(
                DESCRIBE,
                DescribeInput(agents=list(state.budget.scopes), admit=_to_admit(state)),
                summaries.describe(state),
                abort=lambda: execution.aborted,
            )
        except ActivityError as error:
            return execution.fail("its start", cause_of(error))
        for agent, profile in found.profiles.items():
            budget.enter(agent, profile.budget)
        self._adopt(found.profiles.get(state.agent, state.profile))
        state.stale = False

    def _adopt(self, profile: Profile) -> None:
        state = self.execution.state
        state.profile, state.begun = profile, True
        state.origin.private = state.origin.private or profile.private
        self.budgets.rules.enter(state.agent, profile.budget)


def _to_admit(state: Checkpoint) -> str | None:
    """The agent that a caller started directly, until a worker has confirmed that it may be."""
    direct = state.place is None or state.place.mode == "spawned"
    return state.first_agent if direct and not state.begun else None
