"""Reading and answering one run's requests, whether or not a worker is up."""

import unicodedata
from datetime import UTC, datetime

from temporalio.client import WorkflowExecutionDescription

from batonpass.client.core import commands
from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import describe, is_open
from batonpass.client.core.replayer import checkpoint_of, pending_of
from batonpass.client.core.workflow import ApprovalRules
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.requests import REQUEST_MEMO, Answer, Request, RequestMemo


async def open_requests(client: Connection, address: commands.Address) -> list[Request]:
    """The open requests of an agent and of all under it."""
    root = await describe(client.temporal.get_workflow_handle(address.root_id))
    requests, position = await requests_of(client, root), address.position
    return [each for each in requests if tuple(each.position[: len(position)]) == position]


async def requests_of(client: Connection, root: WorkflowExecutionDescription) -> list[Request]:
    if not is_open(root):
        return []
    requests = RequestMemo.model_validate(await root.memo_value(REQUEST_MEMO, {})).pending
    if requests is None:
        requests = await pending_of(client, root.id)
    # With no worker up, the requests that have expired are still listed.
    now = datetime.now(UTC)
    return [each for each in requests if not each.expires_at or each.expires_at > now]


async def deliver_answer(client: Connection, root_id: str, answer: Answer) -> Receipt:
    if answer.ok and isinstance(answer.data, str):
        # Here and not in the workflow, so that it also works against workers of older releases.
        for request in await open_requests(client, commands.Address(root_id)):
            if request.id == answer.id:
                answer = answer.model_copy(update={"data": as_offered(answer.data, request)})
    try:
        return await commands.deliver(client, root_id, "answer", answer)
    except commands.Ended as ended:
        # An answer is often all that a run was waiting for, so a second one finds it closed.
        approvals = ApprovalRules((await checkpoint_of(client, root_id)).approvals)
        if decision := approvals.earlier(answer):
            return Receipt(decision=decision)
        if cause := approvals.how_it_ended(answer.id):
            raise commands.Ended(f"{cause}. {ended}") from None
        raise


def as_offered(typed: str, request: Request) -> str:
    """The choice that `typed` means, whatever its case, surrounding space or Unicode form.

    Text that means none of them is returned unchanged, for the run to judge.
    """
    offered = request.choices or (request.answer_schema or {}).get("enum", [])
    for simplify in (str, _tidied, lambda text: _tidied(_tidied(text).casefold())):
        meant = [
            each for each in offered if isinstance(each, str) and simplify(each) == simplify(typed)
        ]
        if len(set(meant)) > 1:
            raise Refused(
                f"{typed!r} could mean {' or '.join(map(repr, meant))}. Give one exactly."
            )
        if meant:
            return meant[0]
    return typed


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFKC", text).removeprefix("\ufeff").strip()
