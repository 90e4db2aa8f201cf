"""The desk's news goes into the memo, where it can be read without a worker.

The latest bulletin lists the open requests, for the inbox. History keeps them all, for events.
"""

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.payloads import pack
from batonpass.types.requests import BULLETIN_MEMO
from batonpass.workflows.execution import Execution, wait


async def publish(run: Execution) -> None:
    desk = run.desk
    if not workflow.info().continued_run_id:
        # A retry tells its open requests again, since they were out of reach in between.
        desk.news.requests = desk.pending()
    while True:
        await wait(desk.has_news)
        workflow.upsert_memo({BULLETIN_MEMO: pack(desk.bulletin())})


def memo() -> dict[str, RawValue]:
    """For the next execution, to which Temporal would give the memo that this one began with."""
    return {key: RawValue(payload) for key, payload in workflow.info().raw_memo.items()}
