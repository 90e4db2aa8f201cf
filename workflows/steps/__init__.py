"""Carrying out a turn's steps. Each kind has an executor, which can resume from any point."""

from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.exceptions import ActivityError

from batonpass.types.budget import Limit
from batonpass.types.requests import Withdrawal
from batonpass.types.steps import CallTool, RunTasks
from batonpass.workflows import desk
from batonpass.workflows.execution import Execution, Halted, LimitReached, cause_of, wait
from batonpass.workflows.steps.finish import finish
from batonpass.workflows.steps.gate import pass_gate
from batonpass.workflows.steps.handoff import hand_off
from batonpass.workflows.steps.tasks import abandon_tasks, run_tasks
from batonpass.workflows.steps.tool import call_tool

EXECUTORS: dict[str, Callable[[Execution, Any], Awaitable[None]]] = {
    "tool": call_tool,
    "tasks": run_tasks,
    "handoff": hand_off,
    "finish": finish,
}


async def carry_out(run: Execution) -> None:
    steps = run.state.steps
    limits: list[Limit] = []

    async def advance(indexes: list[int], transfer: bool = False) -> None:
        for index in indexes:
            try:
                await _advance(run, index, transfer)
            except LimitReached as reached:
                # The step stays open for a retry, and the others go on with what they have.
                limits.append(reached.limit)
            except ActivityError as error:
                run.fail(steps[index].name, cause_of(error))

    everything = list(range(len(steps)))
    lanes = [everything] if run.state.profile.one_by_one else [[index] for index in everything]
    if len(lanes) == 1:
        await advance(everything)
    else:
        running = [run.serve(advance(lane), steps[lane[0]].name) for lane in lanes]
        await wait(lambda: all(lane.done() for lane in running))
    if limits and not run.state.interrupted:
        raise LimitReached(limits[0])
    if run.halted:
        raise Halted
    await advance([index for index, step in enumerate(steps) if step.transfers], transfer=True)
    run.journal.file_results()


async def _advance(run: Execution, index: int, transfer: bool) -> None:
    steps = run.state.steps
    while (step := steps[index]).result is None:
        if run.halted:
            raise Halted
        if step.ask:
            steps[index] = await pass_gate(run, step, step.ask)
        elif step.transfers and not transfer:
            return
        else:
            await EXECUTORS[step.kind](run, step)
            run.progressed = True


async def abandon(run: Execution) -> None:
    """After an interrupt: give every open call its one result, and go idle."""
    state = run.state
    await wait(lambda: all(task.mode == "spawned" for task in run.tasks.running.values()))
    for step in state.steps:
        if isinstance(step, RunTasks):
            await abandon_tasks(run, step)
        if step.result is None:
            unknown = (isinstance(step, CallTool) and step.in_flight) or (
                step.ask and step.ask.kind == "unknown_outcome"
            )
            effect = "It is unknown whether it took effect." if unknown else "It did not finish."
            step.fail(f"The agent was interrupted during this call. {effect}")
    if state.steps:
        order = Withdrawal(position=state.position, below=False, reason="the agent was interrupted")
        await desk.withdraw(run, order)
    run.journal.file_results()
    state.unread_failure, state.finish = None, None
    state.interrupted, state.idle = False, True
