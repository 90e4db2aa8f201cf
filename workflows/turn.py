"""A model turn."""

from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.workflow import ActivityCancellationType

from batonpass.types.activities import DESCRIBE, TURN, DescribeInput, TurnInput, TurnResult
from batonpass.types.checkpoint import Checkpoint, Profile
from batonpass.types.messages import AssistantMessage
from batonpass.workflows.execution import Execution, LimitReached, cause_of
from batonpass.workflows.ui import summaries

TURN_SECONDS = 3600
# The activity decides when to give up, from today's settings. This bounds a worker's crash loop.
RETRIES = RetryPolicy(backoff_coefficient=1, maximum_attempts=200)


async def take_turn(run: Execution) -> None:
    state = run.state
    state.idle = False
    run.ledger.enter(state.agent)
    if limit := run.ledger.default_turns_limit(state.agent):
        raise LimitReached(limit)
    await run.afford("turn")
    run.journal.read_inbox()
    if not state.begun:
        state.profile = state.profile.unsure_of_hooks()
    given = TurnInput(
        caller=run.caller(),
        turn=state.turn + 1,
        transcript=run.journal.news(),
        base=(state.conversation and state.conversation.base) or 0,
        artifacts=len(state.artifacts),
        model=state.origin.model,
        model_override=state.origin.model_override,
        timed=run.ledger.budget_of(state.agent).max_seconds is not None,
        admit=_to_admit(state),
    )
    run.ledger.turn_in_flight = True
    try:
        result = await run.call(
            TURN,
            given,
            summaries.turn(state),
            activity_id=f"turn-{given.turn}-{state.transcript.length}",
            abort=lambda: run.aborted,
            timeout=TURN_SECONDS,
            retry_policy=RETRIES,
            # So that a reply which arrives all the same is kept, and a retry does not pay again.
            cancellation_type=ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except ActivityError as error:
        return run.fail(f"turn {given.turn}", cause_of(error))
    finally:
        run.ledger.turn_in_flight = False
    _record(run, result)
    if result.failure:
        run.fail(f"turn {given.turn}", result.failure)


def _record(run: Execution, result: TurnResult) -> None:
    state = run.state
    _adopt(run, result.profile)
    run.journal.extend(result.entries)
    run.progressed = True
    state.steps = result.steps
    state.turn += result.usage.turns
    state.budget.usage += result.usage
    state.budget.scopes[state.agent].own_turns += result.usage.turns
    for entry in result.entries:
        state.unread_failure = None
        if isinstance(entry, AssistantMessage) and entry.text:
            state.output = entry.text


async def refresh_profile(run: Execution) -> None:
    """Look up today's budgets, where something may be spent before a turn brings them."""
    state = run.state
    run.ledger.enter(state.agent)
    given = DescribeInput(agents=list(state.budget.scopes), admit=_to_admit(state))
    try:
        found = await run.call(
            DESCRIBE, given, summaries.describe(state), abort=lambda: run.aborted
        )
    except ActivityError as error:
        return run.fail("its start", cause_of(error))
    for agent, profile in found.profiles.items():
        run.ledger.enter(agent, profile.budget)
    _adopt(run, found.profiles.get(state.agent, state.profile))
    state.stale = False


def _adopt(run: Execution, profile: Profile) -> None:
    state = run.state
    state.profile, state.begun = profile, True
    state.origin.private = state.origin.private or profile.private
    run.ledger.enter(state.agent, profile.budget)


def _to_admit(state: Checkpoint) -> str | None:
    direct = state.place is None or state.place.mode == "spawned"
    return state.first_agent if direct and not state.begun else None
