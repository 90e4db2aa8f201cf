"""Reading and answering one run's requests, whether or not a worker is up."""

from datetime import UTC, datetime

from temporalio.client import WorkflowExecutionDescription

from batonpass.client.core import commands
from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import describe
from batonpass.client.core.replayer import checkpoint_of
from batonpass.client.core.workflow import ApprovalRules
from batonpass.types.control import Receipt
from batonpass.types.requests import REQUEST_MEMO, Answer, Request, RequestMemo


async def open_requests(client: Connection, address: commands.Address) -> list[Request]:
    """Those of an agent and of all under it."""
    root = await describe(client.temporal.get_workflow_handle(address.root_id))
    requests, position = await posted_by(client, root), address.position
    return [each for each in requests if tuple(each.position[: len(position)]) == position]


async def posted_by(client: Connection, root: WorkflowExecutionDescription) -> list[Request]:
    if not commands.is_open(root):
        return []
    requests = RequestMemo.model_validate(await root.memo_value(REQUEST_MEMO, {})).pending
    if requests is None:
        requests = ApprovalRules((await checkpoint_of(client, root.id)).approvals).pending()
    # With no worker up, nothing has taken down those that have expired.
    now = datetime.now(UTC)
    return [each for each in requests if not each.expires_at or each.expires_at > now]


async def deliver_answer(client: Connection, root_id: str, answer: Answer) -> Receipt:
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
