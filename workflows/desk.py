"""The root is the front desk: every request in the tree is listed and answered there."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError

from batonpass.types.activities import CHECK, Checked, CheckInput
from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, Decision, OpenRequest, Withdrawal
from batonpass.workflows import notices
from batonpass.workflows.approvals.rules import needs_types
from batonpass.workflows.execution import Execution, Halted, cause_of, wait
from batonpass.workflows.ui import summaries

# Any agent's side.


def answerers(state: Checkpoint) -> list[str]:
    above = state.place.answerers if state.place else []
    return list(dict.fromkeys([state.agent, *above] if state.profile.has_answerer else above))


async def decide(run: Execution, ticket: OpenRequest) -> Decision:
    id = ticket.request.id
    run.asked[id] = None
    try:
        if run.is_root:
            run.desk.open(ticket, workflow.now())
        else:
            await _send_up(run, ticket)
        while not (decision := run.asked[id]):
            await run.until(lambda: run.asked[id])
        return decision
    except Halted:
        # A parent takes down a cancelled child's requests, unless it was itself terminated.
        if run.ending and run.ending.abort and not run.is_root and len(run.asked) == 1:
            order = Withdrawal(position=run.state.position, reason=f"{run.state.agent} has stopped")
            run.chore(withdraw(run, order), "withdrawing its requests")
        raise
    finally:
        del run.asked[id]


async def _send_up(run: Execution, ticket: OpenRequest) -> None:
    """A turn's requests share one signal, so that they appear together and spare the server."""
    run.unsent.append(ticket)
    await asyncio.sleep(0)
    tickets, run.unsent = run.unsent, []
    if tickets:
        await run.tell(run.state.origin.root_id, requests=tickets)


def hear(run: Execution, decisions: list[Decision]) -> None:
    run.asked |= {each.request.id: each for each in decisions if each.request.id in run.asked}


async def withdraw(run: Execution, order: Withdrawal) -> None:
    if run.is_root:
        run.desk.withdraw(order, workflow.now())
    else:
        await run.tell(run.state.origin.root_id, withdrawal=order)


async def drop(run: Execution, task: Task, reason: str) -> None:
    """Take the requests of a child that has stopped, and of its children, off the desk."""
    await withdraw(run, Withdrawal(position=[*run.state.position, task.number], reason=reason))


# The root's side.


async def staff(run: Execution) -> None:
    """Deliver decisions, consult answerers, fire hooks and let requests expire."""
    if not run.is_root:
        return
    desk = run.desk
    run.serve(_expire(run), "a request's expiry")
    run.serve(notices.post(run), "a request's hooks")
    while True:
        await wait(lambda: desk.outbox or (desk.for_answerers and not run.ending))
        for run_id, decisions in desk.collect().items():
            if run_id == run.id:
                hear(run, decisions)
            else:
                run.chore(run.tell(run_id, decisions=decisions), "a decision")
        while desk.for_answerers and not run.ending:
            if desk.holds(ticket := desk.for_answerers.popleft()):
                run.chore(_consult(run, ticket), "an answerer")


async def answer(run: Execution, given: Answer) -> Receipt:
    """The first valid answer wins, even if it takes an activity to know that it is valid."""
    if not run.is_root:
        raise Refused(f"requests are answered at the root, {run.state.origin.root_id}")
    # One queue for all requests, or a later "always" could overtake an edit that is being checked.
    async with run.answering:
        if decision := run.desk.earlier(given):
            return Receipt(decision=decision)
        ticket = run.desk.admit(given, workflow.now())
        if needs_types(ticket, given):
            checked = await _check(run, ticket, given)
            if not checked.answer:
                raise Refused(checked.cause)
            given = checked.answer
        return Receipt(decision=run.desk.settle(given, workflow.now()))


async def _consult(run: Execution, ticket: OpenRequest) -> None:
    checked = await _check(run, ticket, None)
    if checked.answer:
        with suppress(Refused):
            run.desk.settle(checked.answer, workflow.now(), how="answerer")
    if not (run.ending and run.ending.abort):
        run.desk.show(ticket)


async def _check(run: Execution, ticket: OpenRequest, given: Answer | None) -> Checked:
    try:
        return await run.call(
            CHECK,
            CheckInput(
                caller=notices.caller_of(run, ticket.request), open_request=ticket, answer=given
            ),
            summaries.check(ticket.request, consulting=given is None),
            abort=lambda: (run.ending and run.ending.abort) or not run.desk.holds(ticket),
        )
    except ActivityError as error:
        return Checked(cause=f"the answer could not be checked: {cause_of(error)}")
    except Halted:
        return Checked(cause=run.desk.how_it_ended(ticket.request.id) or "the run is stopping")


async def _expire(run: Execution) -> None:
    desk = run.desk

    def changed() -> bool:
        return desk.next_expiry() != expiry

    while True:
        desk.expire(workflow.now())
        if expiry := desk.next_expiry():
            left = max((expiry - workflow.now()).total_seconds(), 0.001)
            await wait(changed, left, "Until the next request expires")
        else:
            await wait(changed)
