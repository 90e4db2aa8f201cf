"""The turn activity: look the agent up, call its model, and say what the steps are."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import TypeVar

from temporalio import activity

from batonpass.activities import cuts
from batonpass.activities.attempts import Attempt, again, backoff, final
from batonpass.activities.compaction import compact
from batonpass.activities.model_calls import ModelCaller
from batonpass.activities.planning import plan_calls
from batonpass.activities.runtime import NotHere, Runtime, Served
from batonpass.activities.view import OURS, View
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


async def take_turn(runtime: Runtime, given: TurnInput, attempt: Attempt) -> TurnResult:
    runtime.admit(given.admit)
    served = runtime.agent(given.caller.agent)
    try:
        async with asyncio.timeout(_seconds_left(served, given)) as clock:
            result = await _turn(runtime, served, given, attempt)
    except TimeoutError:
        if not clock.expired():
            raise
        result = TurnResult()
    result.profile = runtime.profile(served)
    return result


def _seconds_left(served: Served, given: TurnInput) -> float | None:
    """The workflow keeps the clock, but learns an agent's budget only from a turn of that agent."""
    most = served.agent.budget.max_seconds
    if most is None or given.timed:
        return None
    return most - (datetime.now(UTC) - activity.info().scheduled_time).total_seconds()


async def _turn(runtime: Runtime, served: Served, given: TurnInput, attempt: Attempt) -> TurnResult:
    agent, ctx = served.agent, runtime.context(given.caller)
    models = runtime.models(agent, given.model, given.model_override)
    model = ModelCaller(runtime, served, given.caller, ctx, models, attempt)
    log = await runtime.transcripts.log(given.log)
    memo = runtime.transcripts.memo()
    view: View = memo.setdefault("view", View())
    actions = await _offer(served, given, attempt)
    spawning = served.hook("on_spawn") and _takes_over(agent.name, log[given.base :])
    if spawning and not attempt.notes.get("spawned"):
        await _users("on_spawn hook", served.fire("on_spawn", ctx))
        attempt.note(spawned=1)
    request = ModelRequest(
        agent=agent.name,
        instructions=await _instructions(served, ctx),
        messages=view.of(log),
        tools=[action.spec for action in actions.values()],
        settings=agent.model_settings,
        output_schema=served.output.schema if served.output else None,
        memo=memo,
    )
    if cut := cuts.for_size(log, view, request, agent.compact_at):
        return await compact(model, request, given, log, cut)
    await _users("before_turn hook", served.fire("before_turn", ctx, request))
    try:
        reply = await model.complete(request)
    except ModelError as overflow:
        if cut := cuts.for_overflow(log):
            return await compact(model, request, given, log, cut)
        raise final(f"{overflow} (no older turns are left to summarise)", "ModelError") from None
    await _users("after_turn hook", served.fire("after_turn", ctx, reply))
    return await _decide(served, actions, ctx, log, reply, given.turn, model.model.name)


def _takes_over(agent: str, log: Sequence[Entry]) -> bool:
    """Whether the agent has done nothing, not even a summary, since the start or a handoff."""
    last = next((entry for entry in reversed(log) if entry.role in ("assistant", "summary")), None)
    return last is None or (isinstance(last, AssistantMessage) and last.agent != agent)


async def _offer(served: Served, given: TurnInput, attempt: Attempt) -> dict[str, Action]:
    try:
        return await served.offer(given.caller)
    except (ConfigError, NotHere):
        raise
    except Exception as error:
        tries = attempt.notes.get("tool_failures", 0) + 1
        attempt.note(tool_failures=tries)
        if tries < served.agent.model_settings.max_attempts:
            raise again(str(error), backoff(tries), "ToolsUnavailable") from None
        raise final(str(error), "ToolsUnavailable") from None


async def _instructions(served: Served, ctx: RunContext) -> str:
    if isinstance(served.instructions, str):
        return served.instructions
    return as_text(await _users("instructions", invoke(served.instructions, ctx)))


async def _users(what: str, work: Awaitable[T]) -> T:
    try:
        return await work
    except Exception as error:
        logger.exception("The %s raised", what)
        raise final(f"its {what} raised {explain(error)}", type(error).__name__) from None


async def _decide(
    served: Served,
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
        result.steps = await plan_calls(served, actions, ctx, calls, stopped)
    if stopped and (not calls or reply.stop == "refusal"):
        result.steps.append(Finish(output=text, status="incomplete", reason=stopped))
    elif not calls:
        _conclude(served, text, log, result)
    return result


def _conclude(served: Served, text: str, log: Sequence[Entry], result: TurnResult) -> None:
    try:
        result.steps = [Finish(output=served.output.read(text) if served.output else text)]
    except Exception as error:
        problem = explain(error)
        correction = f"Your answer does not fit the required JSON Schema: {problem}. Answer again."
        result.entries.append(UserMessage(text=correction, by=OURS))
        senders = (entry.by for entry in reversed(log) if isinstance(entry, UserMessage))
        corrections = 1 + len(list(takewhile(lambda by: by == OURS, senders)))
        # The remainder, so that a retried run has as many attempts again.
        if corrections % OUTPUT_ATTEMPTS == 0:
            result.failure = f"{OUTPUT_ATTEMPTS} answers did not fit output_type: {problem}"
