"""Driving an agent from outside: this one, or one that is parked below it."""

from collections.abc import Callable

from temporalio import workflow

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.control import Addressed, Receipt, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.requests import Withdrawal
from batonpass.workflows import desk
from batonpass.workflows.execution import Execution
from batonpass.workflows.rules import inbox
from batonpass.workflows.rules.tasks import Tasks

Change = Callable[[Checkpoint, Tasks], Receipt | None]


async def send(run: Execution, message: Send) -> Receipt:
    withdrawing = False

    def change(state: Checkpoint, _: Tasks) -> None:
        nonlocal withdrawing
        if not inbox.is_repeat(state, message):
            inbox.send(state, message)
            withdrawing = message.withdraw

    if run.closed and not message.to and not workflow.current_update_info():
        # A signal cannot be refused, so the result lists it as unread.
        change(run.state, run.tasks)
        return Receipt()
    receipt = _apply(run, message, change)
    if withdrawing:
        position = [*run.state.position, *message.to]
        order = Withdrawal(position=position, how="withdrawn", reason=message.text, by=message.by)
        await desk.withdraw(run, order)
    return receipt


async def interrupt(run: Execution, order: Addressed) -> Receipt:
    return _apply(run, order, lambda state, _: inbox.interrupt(state))


async def close(run: Execution, order: Addressed) -> Receipt:
    try:
        return _apply(run, order, lambda state, _: inbox.close(state))
    except inbox.Closed:
        return Receipt()


async def spawn(run: Execution, order: Spawn) -> Receipt:
    def change(_: Checkpoint, tasks: Tasks) -> Receipt:
        if run.dismissing:
            raise inbox.Closed(f"{run.state.agent} is closed")
        task = inbox.spawn(tasks, order)
        return Receipt(run_id=task.run_id, position=[*run.state.position, *order.to, task.number])

    return _apply(run, order, change)


def _apply(run: Execution, order: Addressed, change: Change) -> Receipt:
    if run.closed:
        raise inbox.Closed(f"{run.state.agent} is closed")
    way = list(inbox.descend(run.state, order.to))
    if not way:
        return change(run.state, run.tasks) or Receipt()
    target = way[-1]
    if target.status == "running" or not target.checkpoint:
        if not workflow.current_update_info():
            raise Refused(f"{target.executor} is running; signal {target.run_id}")
        return Receipt(outcome="elsewhere", run_id=target.run_id, position=order.to[len(way) :])
    receipt = change(target.checkpoint, Tasks(target.checkpoint, target.run_id))
    if inbox.has_work(target.checkpoint):
        for task in way[1:]:
            task.status = "queued"
        run.tasks.mark(way[0], "queued")
    return receipt or Receipt()
