"""The treasurer: passes shares of the budget between parent and children, and keeps the clock."""

from temporalio import workflow

from batonpass.types.budget import Limit, Report
from batonpass.workflows.execution import Ending, Execution, wait


async def keep_books(run: Execution) -> None:
    """Decide on children's requests. The supervisor takes the grants to them."""
    run.serve(_keep_time(run), "its budget")
    run.serve(_keep_parent_informed(run), "its budget")
    while True:
        await wait(lambda: not run.ending and run.ledger.can_answer())
        run.ledger.answer()


async def _keep_parent_informed(run: Execution) -> None:
    on_its_way = False

    def due() -> Report | None:
        # One at a time, since Temporal keeps no order among signals that are in flight together.
        if on_its_way or run.ending:
            return None
        return run.ledger.report(run.wants, is_paused(run))

    async def send(report: Report) -> None:
        nonlocal on_its_way
        await run.tell_parent(report=report)
        on_its_way = False

    while run.state.budget.share.metered:
        await wait(due)
        if report := due():
            on_its_way = True
            run.ledger.sent(report)
            run.chore(send(report), "its budget")


def is_paused(run: Execution) -> bool:
    """Whether all that this agent and those under it wait for is a person."""
    state = run.state
    if run.activities or run.wants:
        return False
    if run.tasks.running:
        return all(
            state.budget.loans[number].borrower.waits_for_person for number in run.tasks.running
        )
    waits = state.idle or run.waiting_for or None in run.asked.values()
    # A child that was interrupted holds this agent up until someone sends it a message.
    return bool(waits) or any(t.status == "idle" and t.mode != "spawned" for t in state.tasks)


async def _keep_time(run: Execution) -> None:
    books = run.state.budget

    def reading() -> tuple[bool, tuple[float, Limit] | None]:
        return is_paused(run), None if run.state.stale else run.ledger.deadline

    def changed() -> bool:
        return run.is_over or reading() != last

    # It runs on while the execution drains to continue as new, which can take as long as a tool.
    while not run.is_over:
        paused, deadline = last = reading()
        run.clock_since = None if paused else workflow.time()
        if paused or not deadline:
            await wait(changed)
        elif (left := deadline[0] - books.seconds) > 0.001:
            await wait(changed, left, "The budget's max_seconds")
        elif not run.state.finish:
            run.stop(Ending("incomplete", str(deadline[1]), deadline[1], abort=True))
        else:
            await wait(lambda: changed() or not run.state.finish)
        run.read_clock()
