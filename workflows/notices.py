"""The hooks for a request's opening and settling. They run beside it, and never hold it up."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import NOTIFY, Caller, NotifyInput
from batonpass.types.requests import Notification, Request
from batonpass.workflows.execution import Execution, cause_of, wait
from batonpass.workflows.ui import summaries

# Short rounds, since an execution finishes the current one before it ends.
ROUND = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_attempts=4)
ROUNDS = 12
FIRST_PAUSE_SECONDS = 15


def caller_of(run: Execution, request: Request) -> Caller:
    """The agent that asked."""
    place = {"run_id": request.run_id, "task_id": request.task_id, "chain": request.path[:-1]}
    return run.caller().model_copy(update={"agent": request.agent, "root_id": run.id, **place})


def owed(run: Execution) -> list[Notification]:
    notices = run.desk.books.notifications
    due = (notice for notice in notices if notice.decision or not notice.announced)
    return [notice for notice in due if id(notice) not in run.posting]


async def post(run: Execution) -> None:
    while True:
        await wait(lambda: owed(run))
        for notice in owed(run):
            run.posting.add(id(notice))
            run.chore(_deliver(run, notice), "a request's hooks")


async def _deliver(run: Execution, notice: Notification) -> None:
    """Fire the one hook that is next for this notice."""
    opening = not notice.announced
    told = notice.model_copy(update={"decision": None}) if opening else notice
    for number in range(ROUNDS):
        try:
            given = NotifyInput(caller=caller_of(run, notice.request), notification=told)
            summary = summaries.notice(told)
            noted = await run.call(NOTIFY, given, summary, timeout=60, retry_policy=ROUND)
            notice.note = noted.note
            break
        except ActivityError as error:
            workflow.logger.warning("A hook of %s failed: %s", notice.request.id, cause_of(error))
        await wait(
            lambda: run.ending or (opening and notice.decision),
            FIRST_PAUSE_SECONDS * 2**number,
            "Before trying a request's hook again",
        )
        if run.ending and run.ending.status == "continue":
            return  # It is still owed, so the next execution fires it.
        if run.ending or (opening and notice.decision):
            break
    notice.announced = True
    if not opening:
        run.desk.books.notifications.remove(notice)
    run.posting.remove(id(notice))
