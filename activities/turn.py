"""The turn activity: look the agent up, call its model, and say what the steps are."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from temporalio import activity
from temporalio.exceptions import ApplicationError

from batonpass.activities.attempts import Attempt, backoff, non_retryable, retryable
from batonpass.activities.context import cuts
from batonpass.activities.context.compaction import compact
from batonpass.activities.context.earlier_files import of_earlier_runs
from batonpass.activities.context.view import View
from batonpass.activities.model_calls import ModelCaller
from batonpass.activities.model_choice import choose_models
from batonpass.activities.prompts import prompt_of
from batonpass.activities.replies import read_reply
from batonpass.activities.runtime import LoadedAgent, Runtime, UnknownOnWorker
from batonpass.activities.streaming.reply import StreamedReply
from batonpass.activities.tool_attempt import is_run_stopped
from batonpass.activities.turn_hooks import before_turn, or_fail
from batonpass.agents.action import Action, Held
from batonpass.agents.context import RunContext
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.artifacts import as_text
from batonpass.types.errors import ConfigError, ModelError
from batonpass.types.messages import AssistantMessage, Entry
from batonpass.types.turns import TurnInput, TurnResult
from batonpass.types.usage import Usage


async def take_turn(runtime: Runtime, turn: TurnInput, attempt: Attempt) -> TurnResult:
    runtime.admit(turn.admit)
    loaded = runtime.agent(turn.caller.agent)
    ctx = runtime.context(turn.caller)
    choices = runtime.models(loaded.agent, turn.model, turn.model_override)
    models = await choose_models(runtime, loaded.agent, choices, ctx, attempt)
    seconds_left = _seconds_left(loaded, turn)
    model = ModelCaller(runtime, loaded, turn.caller, ctx, models, attempt, seconds_left)
    model.is_capped = turn.capped or loaded.agent.budget.max_cost is not None
    if turn.stream and loaded.streams:
        model.streamed = StreamedReply(runtime.drafts, attempt)
    try:
        async with asyncio.timeout(seconds_left) as clock:
            # Before any work is done or any hook is run, all of which a wait would repeat.
            await model.check_limits()
            result = await _turn(model, turn, attempt)
    except TimeoutError:
        if not clock.expired():
            raise
        result = TurnResult()
    except asyncio.CancelledError:
        if text := model.streamed and model.streamed.cut_text():
            cut = AssistantMessage(agent=ctx.agent, model=model.model.name, text=text, cut=True)
            result = TurnResult(entries=[cut])
            model.usage = model.usage.model_copy(update={"turns": 1})
        elif model.usage.estimated_nanodollars and is_run_stopped():
            result = TurnResult()  # A cancelled activity would carry no usage.
        else:
            raise
    except ApplicationError as error:
        if not error.non_retryable or model.usage == Usage():
            raise
        # A failed activity carries no usage. With no entries, a retry takes this turn again.
        result = TurnResult(failure=error.message)
    result.usage, result.profile = model.usage, runtime.profile(loaded)
    result.failure = result.failure or model.uncounted
    if model.usage != Usage() and not result.model_called():
        result.model = model.model.name
    result.streamed = model.streamed is not None
    if (brief := result.brief()) is not result:
        # As the workflow will read it, which may differ in the white space of a call.
        result = TurnResult.model_validate_json(brief.encode())
    runtime.cache.keep_reply(result.entries)
    return result


def _seconds_left(loaded: LoadedAgent, turn: TurnInput) -> float | None:
    """The workflow keeps the clock, but learns an agent's budget only from a turn of that agent."""
    most = loaded.agent.budget.max_seconds
    if most is None or turn.timed:
        return None
    return most - (datetime.now(UTC) - activity.info().scheduled_time).total_seconds()


async def _turn(model: ModelCaller, turn: TurnInput, attempt: Attempt) -> TurnResult:
    loaded, ctx, cache = model.loaded, model.ctx, model.runtime.cache
    agent, output = loaded.agent, loaded.output_for(turn.caller)
    transcript = await cache.transcript(turn.transcript)
    memo = cache.memo()
    view: View = memo.setdefault("view", View())
    actions = await _offer(loaded, turn, ctx, attempt)
    spawning = loaded.hook("on_spawn") and _takes_over(agent.name, transcript[turn.base :])
    if spawning and not attempt.notes.get("spawned"):
        await or_fail("on_spawn hook", loaded.fire("on_spawn", ctx))
        attempt.note(spawned=1)
    earlier_files = await of_earlier_runs(model.runtime.store, turn, transcript)
    held = Held(artifacts=turn.artifacts > 0, files=turn.has_files or bool(earlier_files))
    request = ModelRequest(
        agent=agent.name,
        instructions=await _instructions(loaded, ctx),
        messages=view.of(transcript),
        tools=loaded.specs(actions, ctx, held),
        settings=agent.model_settings,
        output_schema=output.schema if output else None,
        memo=memo,
        context=ctx,
    )
    if cut := cuts.for_size(transcript, view, request, agent.compact_at):
        return await compact(model, request, turn, transcript, cut)
    offered = list(request.tools)
    sent = await before_turn(loaded, ctx, request)
    whole = loaded.specs(actions, ctx, Held(artifacts=True, files=True))
    prompt, kept = prompt_of(sent, offered, whole), model.runtime.kept_prompts
    prompt_key = await kept.keep(prompt) if kept else None
    try:
        reply = await _complete(model, sent, transcript)
    except ModelError as overflow:
        if cut := cuts.for_overflow(transcript):
            return await compact(model, request, turn, transcript, cut)
        raise non_retryable(
            f"{overflow} (no older turns are left to summarise)", "ModelError"
        ) from None
    if sent is not request:
        # A tool that a hook has taken out of the request cannot be called.
        actions = {spec.name: actions[spec.name] for spec in sent.tools if spec.name in actions}
    result = await read_reply(loaded, actions, ctx, turn, transcript, reply, model.model.name)
    if isinstance(message := result.entries[0], AssistantMessage):
        message.refused_files = model.files.refused
    result.earlier_files = earlier_files
    result.prompt, result.prompt_key = prompt.digest, prompt_key
    return result


async def _complete(
    model: ModelCaller, request: ModelRequest, transcript: Sequence[Entry]
) -> ModelReply:
    """If the context is too long and no turn is left to summarise, files are left out."""
    while True:
        try:
            return await model.complete(request)
        except ModelError:
            if cuts.for_overflow(transcript) or not model.files.drop_largest():
                raise


def _takes_over(agent: str, entries: Sequence[Entry]) -> bool:
    """Whether the agent has done nothing, not even a summary, since the start or a handoff."""
    last = next((each for each in reversed(entries) if each.role in ("assistant", "summary")), None)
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
    return as_text(await or_fail("instructions", invoke(loaded.instructions, ctx)))
