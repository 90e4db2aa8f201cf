"""Reading and answering one run's requests, whether or not a worker is up."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from temporalio.client import WorkflowExecutionDescription

from batonpass.client import orders
from batonpass.client.lookup import describe
from batonpass.client.recovery import checkpoint_of
from batonpass.types.control import Receipt
from batonpass.types.requests import REQUEST_MEMO, Answer, Request, RequestMemo
from batonpass.workflows.approvals.rules import ApprovalRules

if TYPE_CHECKING:
    from batonpass.client.client import Client


async def open_requests(client: "Client", address: orders.Address) -> list[Request]:
    """Those of an agent and of all under it."""
    root = await describe(client.temporal.get_workflow_handle(address.root_id))
    requests, position = await posted_by(client, root), address.position
    return [each for each in requests if tuple(each.position[: len(position)]) == position]


async def posted_by(client: "Client", root: WorkflowExecutionDescription) -> list[Request]:
    if not orders.is_open(root):
        return []
    requests = RequestMemo.model_validate(await root.memo_value(REQUEST_MEMO, {})).pending
    if requests is None:
        requests = ApprovalRules((await checkpoint_of(client, root.id)).approvals).pending()
    # With no worker up, nothing has taken down those that have expired.
    now = datetime.now(UTC)
    return [each for each in requests if not each.expires_at or each.expires_at > now]


async def deliver_answer(client: "Client", root_id: str, answer: Answer) -> Receipt:
    try:
        return await orders.deliver(client, root_id, "answer", answer)
    except orders.Ended as ended:
        # An answer is often all that a run was waiting for, so a second one finds it closed.
        desk = ApprovalRules((await checkpoint_of(client, root_id)).approvals)
        if decision := desk.earlier(answer):
            return Receipt(decision=decision)
        if cause := desk.how_it_ended(answer.id):
            raise orders.Ended(f"{cause}. {ended}") from None
        raise
