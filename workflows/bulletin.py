"""The desk's news goes into the memo, where it can be read without a worker.

The latest bulletin lists the open requests, for the inbox. History keeps them all, for events.
"""

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.payloads import pack
from batonpass.types.requests import REQUEST_MEMO
from batonpass.workflows.execution import Execution, bounded, wait


async def publish(run: Execution) -> None:
    desk = run.desk
    if not workflow.info().continued_run_id:
        # A retry tells its open requests again, since they were out of reach in between.
        desk.news.requests = desk.pending()
    while True:
        await wait(desk.has_news)
        # Guarded one by one, since an execution does not end until its news is out.
        await run.guard(_post(run), "posting its requests")


async def _post(run: Execution) -> None:
    workflow.upsert_memo({REQUEST_MEMO: bounded(pack(run.desk.bulletin()))})


def memo() -> dict[str, RawValue]:
    """For the next execution, to which Temporal would give the memo that this one began with."""
    return {key: RawValue(payload) for key, payload in workflow.info().raw_memo.items()}
