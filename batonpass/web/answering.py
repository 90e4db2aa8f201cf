"""Answering a request as the signed-in person."""

from typing import Any

from batonpass import Answer, Person, Refused, Run
from batonpass.types import Receipt, Request
from batonpass.web.access import Access
from batonpass.web.problems import Problem


async def answer(access: Access, run_id: str, given: Answer) -> Receipt:
    """Send the answer, signed if its request has approvers. Its `by` and `token` are not used.

    The `Problem` is 403 for someone who is not an approver, 422 for an answer that does not fit,
    and 409 if the request is not open or has this person's vote already.
    """
    run, origin = await access.run_with_origin(run_id, "approve")
    root, person = access.client.get(origin.root_id), access.identity.person
    request = await _open_request(root, given.id)
    try:
        receipt = await _send(run, given, person)  # Sent even if it cannot count, to be audited.
    except Refused as refusal:
        request, cause = await _open_request(root, given.id), str(refusal)
        _check_could_count(request, person, cause)
        if request and not request.waits_for(person) and "already" in cause:
            raise Problem(409, "already_voted", cause) from None
        raise Problem(422, "invalid", cause) from None
    if receipt.outcome == "queued":
        _check_could_count(request, person, f"The run has no open request {given.id!r}.")
    return receipt


async def _send(run: Run[Any], given: Answer, person: Person) -> Receipt:
    id, reason, always = given.id, given.reason, given.always
    if not given.ok:
        return await run.reject(id, reason, always=always, person=person)
    if given.data is None:
        edits = given.arguments
        return await run.approve(id, arguments=edits, always=always, reason=reason, person=person)
    if given.arguments is not None or always:
        raise Problem(422, "invalid", "data does not go with arguments or always")
    return await run.answer(id, given.data, reason=reason, person=person)


async def _open_request(root: Run[Any], id: str) -> Request | None:
    return next((each for each in await root.pending() if each.id == id), None)


def _check_could_count(request: Request | None, person: Person, why_not_open: str) -> None:
    if request is None:
        raise Problem(409, "not_open", why_not_open)
    if request.quorum and (why_not := request.quorum.why_not(person)):
        raise Problem(403, "not_an_approver", why_not)
