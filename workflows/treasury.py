"""The treasurer: passes shares of the budget between parent and children, and keeps the clock."""

from temporalio import workflow

from batonpass.types.budget import Limit, Standing
from batonpass.workflows.execution import Ending, Execution, wait


async def keep_books(run: Execution) -> None:
    ledger, books = run.ledger, run.state.accounts
    run.serve(_keep_time(run), "its budget")

    def news() -> Standing | None:
        if not books.share.metered:
            return None
        standing = ledger.standing(run.wants, is_paused(run))
        return standing if standing != books.reported else None

    while True:
        await wait(lambda: not run.ending and (ledger.can_answer() or news()))
        for number, grant in ledger.answer():
            run.chore(run.tell(run.tasks[number].run_id, grant=grant), "its budget")
        if standing := news():
            run.chore(run.tell_parent(report=ledger.report(standing)), "its budget")


def is_paused(run: Execution) -> bool:
    """Whether all that this agent and those under it wait for is a person."""
    state = run.state
    if run.activities or run.wants:
        return False
    loans = state.accounts.loans
    children = [loans[number].standing.paused for number in run.tasks.running]
    waits = state.idle or run.waiting_for or None in run.asked.values()
    return all(children) and bool(children or waits)


async def _keep_time(run: Execution) -> None:
    books = run.state.accounts

    def reading() -> tuple[bool, tuple[float, Limit] | None]:
        return is_paused(run), None if run.state.stale else run.ledger.deadline

    def changed() -> bool:
        return run.ending is not None or reading() != last

    while not run.ending:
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
