"""Reading and answering one run's requests, whether or not a worker is up."""

import logging
import unicodedata
import uuid
from datetime import UTC, datetime

from temporalio.client import WorkflowExecutionDescription

from batonpass.client.core import commands, keys
from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import describe, is_open
from batonpass.client.core.replayer import checkpoint_of, pending_of
from batonpass.client.core.workflow import ApprovalRules, AuditRules, decided_by, how_it_ended
from batonpass.signing import tokens
from batonpass.store import StoreUnavailable
from batonpass.types.approvers import Person
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.requests import (
    BRIEF_RECEIPT,
    REQUEST_MEMO,
    Answer,
    Ignored,
    Request,
    RequestMemo,
)

logger = logging.getLogger("batonpass")


async def open_requests(client: Connection, address: commands.Address) -> list[Request]:
    """The open requests of an agent and of all under it."""
    root = await describe(client.temporal.get_workflow_handle(address.root_id))
    requests, position = await requests_of(client, root), address.position
    return [each for each in requests if tuple(each.position[: len(position)]) == position]


async def requests_of(client: Connection, root: WorkflowExecutionDescription) -> list[Request]:
    if not is_open(root):
        return []
    requests = (await _memo_of(root)).pending
    if requests is None:
        requests = await pending_of(client, root.id)
    # With no worker up, the requests that have expired are still listed.
    now = datetime.now(UTC)
    return [each for each in requests if not each.expires_at or each.expires_at > now]


async def _memo_of(root: WorkflowExecutionDescription) -> RequestMemo:
    return RequestMemo.model_validate(await root.memo_value(REQUEST_MEMO, {}))


async def deliver_answer(
    client: Connection, root_id: str, answer: Answer, person: Person | None = None
) -> Receipt:
    """The answer is signed for `person`, if there is one and the request has approvers."""
    if not isinstance(person, Person | None):
        raise Refused(f"person must be a Person, unlike {person!r}.")
    root = await describe(client.temporal.get_workflow_handle(root_id))
    request = await _answered(client, root, answer, must_find=person is not None)
    if request and answer.ok and isinstance(answer.data, str):
        # Here and not in the workflow, so that it also works against workers of older releases.
        answer = answer.model_copy(update={"data": as_offered(answer.data, request)})
    if person:
        answer = answer.model_copy(update={"by": person.id})
        answer.token = tokens.sign(request, answer, person) if request and request.quorum else None
    try:
        prefix = BRIEF_RECEIPT if request else ""
        receipt = await commands.deliver(client, root_id, "answer", answer, root, prefix)
    except commands.Ended as ended:
        # An answer is often all that a run was waiting for, so a second one finds it closed.
        state = await checkpoint_of(client, root_id)
        approvals = ApprovalRules(state.approvals)
        if decision := decided_by(approvals, answer):
            return Receipt(decision=decision)
        cause = how_it_ended(approvals, answer.id)
        await _audit_late_answer(
            client, state, answer, f"{cause}. {ended}" if cause else str(ended)
        )
        if cause:
            raise commands.Ended(f"{cause}. {ended}") from None
        raise
    if request and receipt.decision:
        receipt.decision = receipt.decision.restored(request.arguments)
    if request and receipt.request:
        receipt.request.arguments = request.arguments
    return receipt


async def _audit_late_answer(
    client: Connection, state: Checkpoint, answer: Answer, cause: str
) -> None:
    """A run that has closed cannot record a refusal, so the client does."""
    if not state.profile.audit:
        return
    late = Ignored(
        at=datetime.now(UTC), name="answer", cause=cause, by=answer.by, request_id=answer.id
    )
    entry = AuditRules(state, "").refusal(late, answer.key or uuid.uuid4().hex)
    try:
        await client.store.audit.add([entry])
    except StoreUnavailable as error:
        logger.warning("A late answer to %s is not in the audit trail. %s", answer.id, error)


async def _answered(
    client: Connection, root: WorkflowExecutionDescription, answer: Answer, must_find: bool
) -> Request | None:
    """The request that is being answered, if it is at hand or is needed."""
    if not is_open(root):
        return None
    await keys.check_client(root)
    if must_find or (answer.ok and isinstance(answer.data, str)):
        requests = await requests_of(client, root)
    else:
        memo = await _memo_of(root)
        requests = memo.pending or memo.requests
    return next((each for each in requests if each.id == answer.id), None)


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
