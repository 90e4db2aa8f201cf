"""The root posts its open requests in its memo, where they can be read without a worker."""

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.payloads import pack
from batonpass.types.requests import BOARD_MEMO, Board, Request
from batonpass.workflows.execution import Execution, wait

# Recorded histories depend on this: changing it needs a `workflow.patched` marker.
BOARD_BYTES = 16 * 2**10
"""Each change writes the whole board to history, so it must stay small."""


async def keep_posted(run: Execution) -> None:
    posted = Board.model_validate(workflow.memo_value(BOARD_MEMO, {}))
    seen = -1

    def has_news() -> bool:
        return run.desk.changes != seen

    while True:
        await wait(has_news)
        seen = run.desk.changes
        if (board := _board_of(run.desk.pending())) != posted:
            workflow.upsert_memo({BOARD_MEMO: pack(posted := board)})


def memo() -> dict[str, RawValue]:
    """For the next execution, to which Temporal would give the memo that this one began with."""
    return {key: RawValue(payload) for key, payload in workflow.info().raw_memo.items()}


def _board_of(requests: list[Request]) -> Board:
    size = 0
    for request in requests:
        size += len(request.encode())
        if size > BOARD_BYTES:
            return Board(requests=None)
    return Board(requests=requests)
