"""Driving an agent from outside: this one, or one that is parked below it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import Addressed, Once, Receipt, Send, Spawn
from batonpass.types.payloads import pack
from batonpass.types.requests import Withdrawal
from batonpass.workflows import desk
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.execution import Execution, wait
from batonpass.workflows.inbox import rules as inbox

Change = Callable[[Checkpoint, TaskRules], Receipt | None]


async def send(run: Execution, message: Send) -> Receipt:
    withdrawing = False

    def change(state: Checkpoint, _: TaskRules) -> None:
        nonlocal withdrawing
        if not inbox.is_repeat(state, message):
            inbox.send(state, message)
            withdrawing = message.withdraw

    if run.is_over and not message.to and not workflow.current_update_info():
        # A signal cannot be refused, so the result lists it as unread.
        change(run.state, run.tasks)
        return Receipt()
    receipt = await _apply(run, "send", message, change)
    if withdrawing:
        position = [*run.state.position, *message.to]
        order = Withdrawal(position=position, how="withdrawn", reason=message.text, by=message.by)
        await desk.withdraw(run, order)
    return receipt


async def interrupt(run: Execution, order: Once) -> Receipt:
    def change(state: Checkpoint, _: TaskRules) -> None:
        if not inbox.is_repeat(state, order):
            inbox.interrupt(state)
            inbox.remember(state, order)

    receipt = await _apply(run, "interrupt", order, change)
    if not order.to:
        await _drop_doomed_requests(run)
    return receipt


async def close(run: Execution, order: Addressed) -> Receipt:
    try:
        receipt = await _apply(run, "close", order, lambda state, _: inbox.close(state))
    except inbox.Closed:
        return Receipt()
    if not order.to:
        await _drop_doomed_requests(run)
    return receipt


async def _drop_doomed_requests(run: Execution) -> None:
    """Before the reply, so that nobody is told yes for a call that will not run."""
    state, reason = run.state, "the agent was interrupted"
    if not (state.interrupted or state.closing):
        return
    doomed = [task for task in run.tasks.running.values() if task.mode != "spawned"]
    own = Withdrawal(position=state.position, below=state.closing, reason=reason)
    await asyncio.gather(desk.withdraw(run, own), *(desk.drop(run, t, reason) for t in doomed))


async def spawn(run: Execution, order: Spawn) -> Receipt:
    def change(state: Checkpoint, tasks: TaskRules) -> Receipt:
        if run.dismissing:
            raise inbox.Closed(f"{run.state.agent} is closed")
        knows_budget = state is run.state and state.begun and not state.stale
        task = inbox.spawn(tasks, order, run.ledger if knows_budget else None)
        return Receipt(run_id=task.run_id, position=[*run.state.position, *order.to, task.number])

    return await _apply(run, "spawn", order, change)


async def _apply(run: Execution, name: str, order: Addressed, change: Change) -> Receipt:
    """Change the agent's checkpoint, if it is here. Else the order goes on to a running child."""
    if not (way := _way_to(run, order)):
        return change(run.state, run.tasks) or Receipt()
    async with run.forwarding.setdefault(way[0].number, asyncio.Lock()):
        while (way := _way_to(run, order))[0].status == "running":
            if receipt := await _pass_down(run, way[0], name, order):
                return receipt
        return _apply_to_parked(run, way, change)


def _way_to(run: Execution, order: Addressed) -> list[Task]:
    if run.is_over:
        raise inbox.Closed(f"{run.state.agent} is closed")
    return list(inbox.descend(run.state, order.to))


def _apply_to_parked(run: Execution, way: list[Task], change: Change) -> Receipt:
    state = way[-1].checkpoint
    assert state
    receipt = change(state, TaskRules(state, way[-1].run_id))
    if inbox.has_work(state):
        for task in way[1:]:
            task.status = "queued"
        run.tasks.mark(way[0], "queued")
    return receipt or Receipt()


async def _pass_down(run: Execution, task: Task, name: str, order: Addressed) -> Receipt | None:
    """Nothing, if the child has stopped meanwhile."""
    await wait(lambda: task.execution or task.status != "running")
    if task.status != "running":
        return None
    if workflow.current_update_info():
        return Receipt(outcome="elsewhere", run_id=task.run_id, position=order.to[1:])
    # A signal's sender cannot be told to ask elsewhere.
    execution, payload = task.execution, pack(order.model_copy(update={"to": order.to[1:]}))
    await run.pace(payload)
    with suppress(FailureError):
        await workflow.get_external_workflow_handle(task.run_id).signal(name, payload)
        return Receipt()
    await wait(lambda: task.execution != execution or task.status != "running")
    return None
