"""The root writes its requests and decisions to its memo, where they can be read with no worker.

The latest memo lists the open requests, for `pending`. History keeps every memo, for the events.
"""

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.payloads import pack_memo
from batonpass.types.requests import REQUEST_MEMO
from batonpass.workflows.approvals.rules import ApprovalRules
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import bounded
from batonpass.workflows.kernel.waiting import wait


class MemoWriter(Component):
    description = "posting its requests"

    def __init__(self, execution: Execution, rules: ApprovalRules) -> None:
        self.execution, self.rules = execution, rules

    def is_quiet(self) -> bool:
        return not self.rules.news.has_any()

    async def run(self) -> None:
        if not workflow.info().continued_run_id:
            # A retry announces its open requests again, since nobody could answer them meanwhile.
            self.rules.news.unwritten.requests = list(self.rules.pending())
        while True:
            await wait(self.rules.news.has_any)
            # A failure must not end this loop, or the execution would never be quiet.
            await self.execution.guard(self._write(), self.description)

    async def _write(self) -> None:
        memo = self.rules.news.take_memo(self.rules.pending())
        workflow.upsert_memo({REQUEST_MEMO: bounded(pack_memo(memo))})


def current_memo() -> dict[str, RawValue]:
    """For continue-as-new. Left to itself, Temporal passes on the memo as it was at the start."""
    return {key: RawValue(payload) for key, payload in workflow.info().raw_memo.items()}
