"""Answering a request as the signed-in person."""

from typing import Any

from batonpass import Answer, Person, Refused, Run
from batonpass.types import Receipt
from batonpass.web.access import Access
from batonpass.web.problems import Problem


async def answer(access: Access, run_id: str, given: Answer) -> Receipt:
    """Send the answer, signed if its request has approvers. Its `by` and `token` are not used.

    The `Problem` is 403 for someone who is not an approver, 422 for an answer that does not fit,
    and 409 if the request is not open or has this person's vote already.
    """
    run, person = await access.run(run_id, "approve"), access.identity.person
    try:
        receipt = await _send(run, given, person)
    except Refused as refusal:
        raise await _explained(run, given.id, person, str(refusal)) from None
    if receipt.outcome == "queued":
        # No worker has judged it, but we can already tell an answer that will never count.
        problem = await _explained(run, given.id, person, None)
        if problem.status != 422:
            raise problem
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


async def _explained(run: Run[Any], id: str, person: Person, cause: str | None) -> Problem:
    root = run.client.get((await run.origin()).root_id)
    request = next((each for each in await root.pending() if each.id == id), None)
    if request is None:
        return Problem(409, "not_open", cause or f"The run has no open request {id!r}.")
    if request.quorum and (why_not := request.quorum.why_not(person)):
        return Problem(403, "not_an_approver", why_not)
    if request.quorum and request.quorum.vote_of(person) and cause and "already" in cause:
        return Problem(409, "already_voted", cause)
    return Problem(422, "invalid", cause or "")
