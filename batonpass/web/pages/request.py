"""A request's page, and the answer that its form sends."""

from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass import Answer, Run
from batonpass.tree import Tree
from batonpass.types import Decision, Request
from batonpass.web.access import Access, Caller
from batonpass.web.answering import answer
from batonpass.web.pages import story
from batonpass.web.pages.forms import AnswerForm, EditForm, form_for
from batonpass.web.pages.rendering import Posted, redirect, render, text_in
from batonpass.web.problems import Problem, describe_invalid

router = APIRouter()


@dataclass
class Draft:
    """What the person has filled in, and what became of it."""

    form: AnswerForm | EditForm
    reason: str = ""
    always: bool = False
    is_posted: bool = False
    to_confirm: str = ""
    """A digest of the edits under review. They are sent only if the form posts the same digest."""
    refusal: str | None = None
    is_queued: bool = False


@dataclass
class Shown:
    """A request as it now stands."""

    run: Run[Any]
    label: str | None
    request: Request
    is_open: bool
    others: list[Request]
    """The run's other open requests."""
    tree: Tree = field(default_factory=Tree)
    decision: Decision | None = None


async def _look_up(access: Access, run_id: str, id: str, with_steps: bool) -> Shown:
    origin = (await access.run_with_origin(run_id))[1]
    run = access.client.get(origin.root_id)
    waiting = {each.id: each for each in await run.pending()}
    request = waiting.pop(id, None)
    tree = Tree() if request and not with_steps else (await story.so_far(run))[0]
    if request:
        return Shown(run, origin.label, request, True, list(waiting.values()), tree)
    request, decision = story.find_request(tree, id)
    if request is None:
        raise Problem(404, "no_request", f"Run {run.id!r} has no request {id!r}.")
    return Shown(run, origin.label, request, False, list(waiting.values()), tree, decision)


@router.get("/request")
async def request_page(
    http: HttpRequest, access: Caller, run: str, id: str, brief: bool = False
) -> Response:
    """`brief` leaves out the steps, for the script that keeps the rest of the page current."""
    shown = await _look_up(access, run, id, with_steps=not brief)
    return _page(http, access, shown, Draft(form_for(shown.request)))


@router.post("/request")
async def answer_request(
    http: HttpRequest, posted: Posted, access: Caller, run: str, id: str
) -> Response:
    request = (await _look_up(access, run, id, with_steps=False)).request
    always, status = "always" in posted, 200
    draft = Draft(form_for(request), text_in(posted, "reason"), always, is_posted=True)
    draft.form.take(lambda name: [each for each in posted.getlist(name) if isinstance(each, str)])
    try:
        if given := _answer_in(posted, draft, id):
            if (await answer(access, run, given)).outcome != "queued":
                return redirect("request", run=run, id=id)
            draft.is_queued, status = True, 202
    except Problem as problem:
        draft.refusal, status = problem.message, problem.status
    return _page(http, access, await _look_up(access, run, id, with_steps=True), draft, status)


def _answer_in(posted: FormData, draft: Draft, id: str) -> Answer | None:
    """None if the person must first see their edits."""
    form, action = draft.form, text_in(posted, "action")
    if action not in ("yes", "no", "review"):
        raise Problem(422, "invalid", "The form did not say which button was pressed.")
    fields: dict[str, Any] = {"id": id, "ok": action != "no", "always": draft.always}
    if action != "no":
        fields |= {"data": form.data()} if isinstance(form, AnswerForm) else {}
        fields |= {"arguments": form.edits() or None} if isinstance(form, EditForm) else {}
        if form.has_errors:
            raise Problem(422, "invalid", "Please correct the fields that are marked.")
    if isinstance(form, EditForm) and action != "no":
        if form.changes and draft.always:
            raise Problem(422, "invalid", "A change applies to this call only, not to the others.")
        if (action == "review" or "confirmed" in posted) and not form.changes:
            raise Problem(422, "invalid", "The fields hold no change, so nothing was sent.")
        if form.changes and (action == "review" or posted.get("confirmed") != form.digest):
            draft.to_confirm = form.digest
            return None
    try:
        return Answer(**fields, reason=draft.reason or None)
    except ValidationError as error:
        raise Problem(422, "invalid", describe_invalid(error.errors())) from None


def _page(
    http: HttpRequest, access: Access, shown: Shown, draft: Draft, status: int = 200
) -> Response:
    request, decision = shown.request, shown.decision
    return render(
        http,
        "request.html",
        status,
        shown=shown,
        request=request,
        decision=decision,
        draft=draft,
        why_not=_why_not(access, shown),
        has_voted=bool(request.quorum and request.quorum.vote_of(access.identity.person)),
        ignored=story.ignored_answers(shown.tree, request.id),
        files=story.files_behind(shown.tree, request),
        tree=shown.tree,
    )


def _why_not(access: Access, shown: Shown) -> str | None:
    """Why this person is given no form."""
    if not access.may("approve", shown.label):
        return "You may read this request, but not answer it."
    quorum = shown.request.quorum
    if quorum and (cause := quorum.why_not(access.identity.person)):
        return f"{cause}."
    return None
