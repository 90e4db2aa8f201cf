"""The turn activity: look the agent up, call its model, and say what the steps are."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import TypeVar

from temporalio import activity

from batonpass.activities.attempts import Attempt, backoff, non_retryable, retryable
from batonpass.activities.context import cuts
from batonpass.activities.context.compaction import compact
from batonpass.activities.context.view import OURS, View
from batonpass.activities.model_calls import ModelCaller
from batonpass.activities.runtime import LoadedAgent, Runtime, UnknownOnWorker
from batonpass.activities.steps import steps_for
from batonpass.agents.action import Action
from batonpass.agents.context import RunContext
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.activities import TurnInput, TurnResult
from batonpass.types.artifacts import as_text
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError, ModelError
from batonpass.types.messages import AssistantMessage, Entry, UserMessage
from batonpass.types.steps import Finish

T = TypeVar("T")
logger = logging.getLogger("batonpass")

OUTPUT_ATTEMPTS = 3
STOPS = {"length": "was cut at the limit of output tokens", "refusal": "was a refusal"}


async def take_turn(runtime: Runtime, turn: TurnInput, attempt: Attempt) -> TurnResult:
    runtime.admit(turn.admit)
    loaded = runtime.agent(turn.caller.agent)
    try:
        async with asyncio.timeout(_seconds_left(loaded, turn)) as clock:
            result = await _turn(runtime, loaded, turn, attempt)
    except TimeoutError:
        if not clock.expired():
            raise
        result = TurnResult()
    result.profile = runtime.profile(loaded)
    return result


def _seconds_left(loaded: LoadedAgent, turn: TurnInput) -> float | None:
    """The workflow keeps the clock, but learns an agent's budget only from a turn of that agent."""
    most = loaded.agent.budget.max_seconds
    if most is None or turn.timed:
        return None
    return most - (datetime.now(UTC) - activity.info().scheduled_time).total_seconds()


async def _turn(
    runtime: Runtime, loaded: LoadedAgent, turn: TurnInput, attempt: Attempt
) -> TurnResult:
    agent, ctx = loaded.agent, runtime.context(turn.caller)
    models = runtime.models(agent, turn.model, turn.model_override)
    model = ModelCaller(runtime, loaded, turn.caller, ctx, models, attempt)
    log = await runtime.cache.transcript(turn.transcript)
    memo = runtime.cache.memo()
    view: View = memo.setdefault("view", View())
    actions = await _offer(loaded, turn, ctx, attempt)
    spawning = loaded.hook("on_spawn") and _takes_over(agent.name, log[turn.base :])
    if spawning and not attempt.notes.get("spawned"):
        await _users("on_spawn hook", loaded.fire("on_spawn", ctx))
        attempt.note(spawned=1)
    request = ModelRequest(
        agent=agent.name,
        instructions=await _instructions(loaded, ctx),
        messages=view.of(log),
        tools=[action.spec for action in actions.values()],
        settings=agent.model_settings,
        output_schema=loaded.output.schema if loaded.output else None,
        memo=memo,
    )
    if cut := cuts.for_size(log, view, request, agent.compact_at):
        return await compact(model, request, turn, log, cut)
    await _users("before_turn hook", loaded.fire("before_turn", ctx, request))
    try:
        reply = await model.complete(request)
    except ModelError as overflow:
        if cut := cuts.for_overflow(log):
            return await compact(model, request, turn, log, cut)
        raise non_retryable(
            f"{overflow} (no older turns are left to summarise)", "ModelError"
        ) from None
    await _users("after_turn hook", loaded.fire("after_turn", ctx, reply))
    return await _decide(loaded, actions, ctx, log, reply, turn.turn, model.model.name)


def _takes_over(agent: str, log: Sequence[Entry]) -> bool:
    """Whether the agent has done nothing, not even a summary, since the start or a handoff."""
    last = next((entry for entry in reversed(log) if entry.role in ("assistant", "summary")), None)
    return last is None or (isinstance(last, AssistantMessage) and last.agent != agent)


async def _offer(
    loaded: LoadedAgent, turn: TurnInput, ctx: RunContext, attempt: Attempt
) -> dict[str, Action]:
    try:
        return await loaded.offer(turn.caller, ctx)
    except (ConfigError, UnknownOnWorker):
        raise
    except Exception as error:
        tries = attempt.notes.get("tool_failures", 0) + 1
        attempt.note(tool_failures=tries)
        if tries < loaded.agent.model_settings.max_attempts:
            raise retryable(str(error), backoff(tries), "ToolsUnavailable") from None
        raise non_retryable(str(error), "ToolsUnavailable") from None


async def _instructions(loaded: LoadedAgent, ctx: RunContext) -> str:
    if isinstance(loaded.instructions, str):
        return loaded.instructions
    return as_text(await _users("instructions", invoke(loaded.instructions, ctx)))


async def _users(what: str, work: Awaitable[T]) -> T:
    try:
        return await work
    except Exception as error:
        logger.exception("The %s raised", what)
        raise non_retryable(f"its {what} raised {explain(error)}", type(error).__name__) from None


async def _decide(
    loaded: LoadedAgent,
    actions: dict[str, Action],
    ctx: RunContext,
    log: Sequence[Entry],
    reply: ModelReply,
    turn: int,
    model: str,
) -> TurnResult:
    calls = [c.model_copy(update={"id": f"{turn}.{n}"}) for n, c in enumerate(reply.calls, 1)]
    text = as_text(reply.text)
    message = AssistantMessage(
        agent=ctx.agent, model=model, text=text, calls=calls, native=reply.native
    )
    usage = reply.usage.model_copy(update={"turns": 1, "tool_calls": 0, "children": 0})
    result = TurnResult(entries=[message], usage=usage)
    stopped = f"The reply of {ctx.agent} {STOPS[reply.stop]}" if reply.stop in STOPS else None
    if calls:
        result.steps = await steps_for(loaded, actions, ctx, calls, stopped)
    if stopped and (not calls or reply.stop == "refusal"):
        result.steps.append(Finish(output=text, status="incomplete", reason=stopped))
    elif not calls:
        _conclude(loaded, text, log, result)
    return result


def _conclude(loaded: LoadedAgent, text: str, log: Sequence[Entry], result: TurnResult) -> None:
    try:
        result.steps = [Finish(output=loaded.output.read(text) if loaded.output else text)]
    except Exception as error:
        problem = explain(error)
        correction = f"Your answer does not fit the required JSON Schema: {problem}. Answer again."
        result.entries.append(UserMessage(text=correction, by=OURS))
        senders = (entry.by for entry in reversed(log) if isinstance(entry, UserMessage))
        corrections = 1 + len(list(takewhile(lambda by: by == OURS, senders)))
        # The remainder, so that a retried run has as many attempts again.
        if corrections % OUTPUT_ATTEMPTS == 0:
            result.failure = f"{OUTPUT_ATTEMPTS} answers did not fit output_type: {problem}"
