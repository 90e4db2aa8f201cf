"""From a model's calls to steps. A call that cannot be made gets an error result, here and now."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import LoadedAgent, Runtime, UnknownOnWorker
from batonpass.agents.action import Action, UnknownApprovers
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.context import RunContext
from batonpass.types.activities import EditInput, EditResult
from batonpass.types.base import explain, shorten
from batonpass.types.messages import Call
from batonpass.types.steps import CallTool, RunTasks, Step

MAX_CALLS = 1000


async def steps_for(
    loaded: LoadedAgent,
    actions: Mapping[str, Action],
    ctx: RunContext,
    calls: Sequence[Call],
    stopped: str | None,
) -> list[Step]:
    async def plan(position: int, call: Call) -> Step:
        if stopped:
            return _error(f"{stopped}, so this call was not run.")
        if position >= MAX_CALLS:
            return _error(f"Not run: one turn can make at most {MAX_CALLS} calls.")
        if not (action := actions.get(call.name)):
            known = ", ".join(actions) or "none"
            return _error(
                f"There is no tool named {shorten(call.name, 100)!r}. The tools are: {known}."
            )
        try:
            step, values = step_for(action, action.read(call.arguments), ctx)
        except Exception as error:
            advice = _advice(action) if isinstance(action, BaseTool) else ""
            return _error(invalid_arguments(call.name, error) + advice)
        try:
            step.ask = await action.gate(values, ctx, loaded.always_key(action))
        except UnknownApprovers as error:
            return _error(f"This call did not run. {error}")
        return step

    steps = await asyncio.gather(*(plan(*each) for each in enumerate(calls)))
    winner: str | None = None
    for step, call in zip(steps, calls, strict=True):
        step.id, step.name = call.id, call.name
        if step.transfers and winner:
            step.fail(f"Ignored: {winner} came first in this turn, and only one can take effect.")
        elif step.transfers:
            winner = call.name
    return steps


async def apply_edit(runtime: Runtime, edit: EditInput, attempt: Attempt) -> EditResult:
    """The step for arguments that a person has edited and approved."""
    ctx = runtime.context(edit.caller)
    try:
        loaded = runtime.agent(edit.caller.agent)
        action = await loaded.action(edit.tool, edit.caller, ctx)
    except UnknownOnWorker as error:
        attempt.decline(error, runtime.deploy_grace)
        step: Step = _error(str(error))
    else:
        try:
            step, values = step_for(action, edit.arguments, ctx)
        except Exception as error:
            step = _error(invalid_arguments(edit.tool, error))
        if isinstance(step, RunTasks):
            # For the workflow to use if the edit has brought in another agent.
            step.ask = await action.gate(values, ctx, loaded.always_key(action))
    step.name, step.arguments = edit.tool, step.arguments or edit.arguments
    return EditResult(step=step)


def step_for(
    action: Action, arguments: dict[str, Any], ctx: RunContext
) -> tuple[Step, dict[str, Any]]:
    """A step without its request, and its values. Raises if the arguments do not fit."""
    arguments = action.normalize(arguments)
    values, shown = action.resolve(arguments, {})
    step = action.step(values, ctx)
    step.arguments, step.shown = arguments, shown
    return step, values


def invalid_arguments(tool: str, error: Exception) -> str:
    return f"Invalid arguments for {tool}: {explain(error).removeprefix('ValueError: ')}"


def _advice(tool: BaseTool) -> str:
    """A weak model corrects a call more often when it is told the names, and what to do next."""
    schema = tool.spec.parameters
    required = schema.get("required", ())
    names = [name + " (required)" * (name in required) for name in schema.get("properties", ())]
    takes = (
        f"Its parameters are: {shorten(', '.join(names), 1000)}"
        if names
        else "It has no parameters"
    )
    return f"\nThe call did not run. {takes}. Correct the arguments and call {tool.name} again."


def _error(text: str) -> CallTool:
    step = CallTool()
    step.fail(text)
    return step
