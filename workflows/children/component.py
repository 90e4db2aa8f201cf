"""The supervisor: starts each task as a child workflow when its time has come, and sees it home."""

from contextlib import suppress
from itertools import islice
from typing import Literal

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import (
    CancelledError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from batonpass.types import attributes
from batonpass.types.checkpoint import ChildResult, Place, Task
from batonpass.types.payloads import pack, unpack
from batonpass.types.result import TaskStatus
from batonpass.types.start import WORKFLOW, Delegation, RunInput
from batonpass.workflows import desk
from batonpass.workflows.execution import Execution, Halted, LimitReached, cause_of, wait
from batonpass.workflows.lifecycle.rules import conversation_key
from batonpass.workflows.turn import refresh_profile
from batonpass.workflows.ui import summaries

ID_TAKEN_ATTEMPTS = 30

Order = Literal["pause", "stop", "close", "cancel"]


async def supervise(run: Execution) -> None:
    def next_task() -> Task | None:
        if not run.tasks.queue or run.halted or run.state.stale:
            return None
        return run.tasks.next(run.ledger.concurrency)

    while True:
        if not (task := next_task()):
            await wait(next_task)
            continue
        try:
            if not run.state.begun:
                # Spawned during the first turn, which has yet to bring this agent's budget.
                await refresh_profile(run)
                continue
            if limit := run.ledger.depth_limit():
                raise LimitReached(limit)
            if not task.counted:
                await run.afford("child")
        except LimitReached as reached:
            task.limit = reached.limit
            run.tasks.mark(task, "incomplete", str(reached.limit))
        except Halted:
            pass
        else:
            if task.status == "queued":
                run.tasks.count(task)
                payload = pack(_input_for(run, task))
                task.execution = None
                run.tasks.mark(task, "running")
                run.chore(_see_through(run, task, payload), f"task {task.id}")


def _input_for(run: Execution, task: Task) -> RunInput:
    state = run.state
    free = run.ledger.concurrency - len(run.tasks.running)
    among = len(list(islice(run.tasks.startable(), free)))
    text, artifacts = ("", []) if task.delivered else run.tasks.briefing(task)
    place = Place(
        task_id=task.id,
        mode=task.mode,
        chain=[*state.path[:-1], task.delegator],
        position=[*state.position, task.number],
        answerers=desk.answerers(state),
    )
    conversation = None
    if task.assignment.conversation:
        base = state.origin.conversation_id or state.origin.lineage
        conversation = conversation_key(base, [*place.chain[1:], task.executor])
    return RunInput.model_construct(
        agent=task.executor,
        input=text or None,
        artifacts=artifacts,
        checkpoint=task.checkpoint,
        task=Delegation(
            place=place,
            origin=state.origin,
            share=run.ledger.lend(task.number, among),
            conversation=conversation,
        ),
    )


async def _see_through(run: Execution, task: Task, payload: RawValue) -> None:
    child = await _start(run, task, payload)
    if child is None:
        run.state.budget.loans.pop(task.number)
        if run.halted:
            return run.tasks.mark(task, "queued")
        return run.tasks.mark(task, "failed", f"another workflow has the id {task.run_id}")
    task.execution = child.first_execution_run_id
    await _relay_orders(run, task, child)
    try:
        raw: RawValue = await child
        run.received_bytes += len(raw.payload.data)
        handback: ChildResult | None = unpack(raw, ChildResult)
    except ChildWorkflowError as error:
        # A child that fails or is cancelled has no result, so it signals its handback first.
        handback, cause = run.handbacks.pop(task.number, None), error.cause or error
    if not handback or handback.status in ("failed", "cancelled", "incomplete"):
        await desk.drop(run, task, f"{task.executor} has stopped")
    run.progressed = True
    if handback:
        run.tasks.take_back(task, handback)
    else:
        task.lost = True
        run.ledger.forfeit(task.number)
        status: TaskStatus = "cancelled" if isinstance(cause, CancelledError) else "failed"
        run.tasks.mark(task, status, f"{task.executor} was stopped: {cause_of(cause)}")


async def _start(
    run: Execution, task: Task, payload: RawValue
) -> workflow.ChildWorkflowHandle[object, RawValue] | None:
    for _ in range(ID_TAKEN_ATTEMPTS):
        await run.pace(payload)
        if run.halted:
            break
        try:
            return await workflow.start_child_workflow(
                WORKFLOW,
                payload,
                id=task.run_id,
                result_type=RawValue,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                search_attributes=attributes.at_start(run.state.origin, task.executor, task.id),
                static_summary=summaries.child(run.state, task),
            )
        except WorkflowAlreadyStartedError:
            # The children of an earlier run with this id outlive it for a moment.
            await wait(lambda: run.halted, 2, "Waiting for an earlier child with this id to close")
    return None


async def _relay_orders(
    run: Execution, task: Task, child: workflow.ChildWorkflowHandle[object, RawValue]
) -> None:
    """Until the child closes, pass on its grants and each change in what this run wants of it."""
    loan = run.state.budget.loans[task.number]

    def order() -> Order | None:
        # An interrupt is for the agent's own work, and leaves the agents spawned under it alone.
        if (run.ending and run.ending.abort) or (run.aborted and task.mode != "spawned"):
            return "cancel"
        if run.ending:
            return "stop" if run.is_over else "pause"
        return "close" if run.dismissing else None

    def has_news() -> bool:
        return child.done() or loan.unsent is not None or order() not in (None, given)

    given: Order | None = None
    while given != "cancel":
        await wait(has_news)
        if child.done():
            return
        if grant := loan.unsent:
            loan.unsent = None
            await run.tell(task.run_id, grant=grant)
        elif (given := order()) == "cancel":
            with suppress(FailureError):
                await workflow.get_external_workflow_handle(task.run_id).cancel()
        elif given == "stop":
            await run.tell(task.run_id, stop=f"{task.delegator} stopped before it had finished")
        else:
            await run.tell(task.run_id, pause=given == "pause", close=given == "close")
