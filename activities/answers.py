"""Requests, on the worker: checking answers against users' types, answerers, and hooks."""

import asyncio
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime, UnknownOnWorker
from batonpass.activities.steps import invalid_arguments, step_for
from batonpass.agents.action import Action
from batonpass.agents.agent import Agent
from batonpass.agents.answer_types import look_up
from batonpass.agents.context import RunContext
from batonpass.agents.invoke import invoke
from batonpass.agents.values import at, refuse_non_finite, same
from batonpass.types.activities import Checked, CheckInput, NotifyInput, NotifyResult
from batonpass.types.base import explain
from batonpass.types.budget import BUDGET_REQUEST, Budget
from batonpass.types.redaction import log_error
from batonpass.types.requests import Answer, Request

ANSWERER_SECONDS = 60
"""How long an answerer may take. People do not see the request until it has finished."""


async def check(runtime: Runtime, asked: CheckInput, attempt: Attempt) -> Checked:
    if asked.answer:
        return await validate(runtime, asked, asked.answer)
    for agent in [runtime.agent(name).agent for name in asked.open_request.answerers]:
        try:
            async with asyncio.timeout(ANSWERER_SECONDS):
                if answer := await _consult(runtime, asked, agent):
                    return Checked(answer=answer)
        except Exception as error:
            id = asked.open_request.request.id
            log_error(error, "The answerer of %s failed, so request %s passes up", agent.name, id)
    return Checked()


async def _consult(runtime: Runtime, asked: CheckInput, agent: Agent) -> Answer | None:
    # A copy, so that no answerer can change what the next one is shown.
    request, ctx = asked.open_request.request.model_copy(deep=True), runtime.context(asked.caller)
    said = await invoke(agent.answerer, request, ctx) if agent.answerer else None
    if said is None:
        return None
    answer = said if isinstance(said, Answer) else Answer(ok=said)
    if answer.always:
        raise ValueError('an answerer cannot say "always", which would reach beyond its subtree')
    answer = answer.model_copy(
        update={"id": asked.open_request.request.id, "by": answer.by or agent.name}
    )
    if misfit := asked.open_request.misfit(answer):
        raise ValueError(misfit)
    checked = await validate(runtime, asked, answer)
    if not checked.answer:
        raise ValueError(checked.cause)
    return checked.answer


async def validate(runtime: Runtime, asked: CheckInput, answer: Answer) -> Checked:
    request = asked.open_request.request
    if answer.arguments is not None and request.tool == BUDGET_REQUEST:
        return _check_new_limit(request, answer, answer.arguments)
    if answer.arguments is not None:
        ctx = runtime.context(asked.caller)
        try:
            action = await runtime.agent(request.agent).action(request.tool, asked.caller, ctx)
        except UnknownOnWorker:
            raise
        except Exception as error:
            # Not retried, since the run's other answers wait behind this one.
            return Checked(cause=f"the answer could not be checked: {explain(error)}")
        try:
            written = asked.open_request.written
            arguments = edited_arguments(action, request.arguments, written, answer.arguments, ctx)
        except Exception as error:
            return Checked(cause=invalid_arguments(request.tool, error))
        answer = answer.model_copy(update={"arguments": arguments})
    # A type that this worker has not met is checked by the tool, which then asks again.
    if answer.ok and (kind := look_up(asked.open_request.answer_type or "")):
        try:
            refuse_non_finite(TypeAdapter(kind).validate_json(to_json(answer.data)))
        except Exception as error:
            return Checked(cause=f"data does not fit {kind.__name__}: {explain(error)}")
    return Checked(answer=answer)


def _check_new_limit(request: Request, answer: Answer, edits: dict[str, Any]) -> Checked:
    """A person who is asked for more budget may allow another amount."""
    [name], spent = request.arguments, request.data["spent"]
    if edits.keys() - {name}:
        return Checked(cause=f"only {name} can be edited in this request")
    edits = request.arguments | edits
    if same(edits[name], request.arguments[name]):
        return Checked(answer=answer.model_copy(update={"arguments": request.arguments}))
    try:
        budget = Budget.model_validate(edits)
    except ValidationError as error:
        return Checked(cause=explain(error))
    if (getattr(budget, name) or 0) <= Decimal(spent):
        return Checked(cause=f"{name} is the new total, so it must be over the {spent} spent")
    arguments = budget.model_dump(include={name})
    return Checked(answer=answer.model_copy(update={"arguments": arguments}))


def edited_arguments(
    action: Action,
    shown: dict[str, Any],
    written: dict[str, Any] | None,
    edits: dict[str, Any],
    ctx: RunContext,
) -> dict[str, Any]:
    """A decision's arguments: the edits normalized, and the others as the request shows them."""
    # A form may send every argument back, and a value that was shown is not validated twice.
    edits = {name: value for name, value in edits.items() if not same(value, at(shown, name))}
    step, _ = step_for(action, (shown if written is None else written) | edits, ctx)
    kept = {name: value for name, value in shown.items() if name not in edits}
    return step.arguments | kept if edits else shown


async def notify(runtime: Runtime, asked: NotifyInput, attempt: Attempt) -> NotifyResult:
    loaded, notice = runtime.agent(asked.caller.agent), asked.notification
    ctx = runtime.context(asked.caller)
    if asked.hook:
        await loaded.fire(asked.hook, ctx, notice.request, notice.note)
        return NotifyResult()
    if notice.decision:
        await loaded.fire("on_settled", ctx, notice.decision, notice.note)
        return NotifyResult()
    note = await loaded.fire("on_request", ctx, notice.request)
    try:
        return NotifyResult(note=to_jsonable_python(note, fallback=str))
    except ValueError as error:
        # Failing would repeat a hook that has done its work.
        log_error(error, "What on_request returned for %s is not JSON", notice.request.id)
        return NotifyResult()
