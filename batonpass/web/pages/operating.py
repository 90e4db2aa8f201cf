"""What operators do: start a run, send it a message, close it, cancel it and retry it."""

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass import Budget, File
from batonpass.web.access import Caller
from batonpass.web.pages.paging import PAGE_SIZE
from batonpass.web.pages.rendering import Posted, redirect, render, text_in
from batonpass.web.problems import Problem, describe_invalid

router = APIRouter()


@router.get("/start")
async def start_page(http: HttpRequest, access: Caller) -> Response:
    if (labels := access.labels("operate")) == []:
        raise Problem(403, "forbidden", "Starting a run needs the role operate.")
    # The app imports no agent, so the names that it can suggest are those of recent runs.
    agents = sorted({run.agent for run in await access.runs(limit=PAGE_SIZE) if run.agent})
    return render(http, "start.html", labels=labels, agents=agents)


@router.post("/start")
async def start(posted: Posted, access: Caller) -> Response:
    text, files, long_lived = text_in(posted, "text"), await _files(posted), "chat" in posted
    if not (text or files or long_lived):
        raise Problem(422, "invalid", "Write a message for the agent, or attach a file.")
    run = await access.start(
        text_in(posted, "agent"),
        text or None,
        long_lived=long_lived,
        id=text_in(posted, "id") or None,
        label=text_in(posted, "label") or None,
        # So that `exclude_user` keeps someone from approving what they have asked for.
        user=access.identity.id,
        files=files,
        stream=True,
    )
    return redirect("run", id=run.id)


@router.post("/send")
async def send(posted: Posted, access: Caller, id: str) -> Response:
    run, text, files = (
        await access.run(id, "operate"),
        text_in(posted, "text"),
        await _files(posted),
    )
    if not (text or files):
        raise Problem(422, "invalid", "Write a message, or attach a file.")
    message_id = text_in(posted, "id") or None
    receipt = await run.send(text, files=files, id=message_id, by=access.identity.id)
    return redirect("run", id=id, sent=receipt.outcome)


@router.post("/close")
async def close(access: Caller, id: str) -> Response:
    receipt = await (await access.run(id, "operate")).close()
    return redirect("run", id=id, sent="queued" if receipt.outcome == "queued" else None)


@router.post("/cancel")
async def cancel(access: Caller, id: str) -> Response:
    await (await access.run(id, "operate")).cancel(f"Cancelled by {access.identity.id}")
    return redirect("run", id=id)


@router.post("/retry")
async def retry(posted: Posted, access: Caller, id: str) -> Response:
    run, budget = await access.run(id, "operate"), _budget(posted)
    if budget is not None:
        access.check_may_set("budget")
    await run.retry(budget=budget, if_moved_on="refuse")
    return redirect("run", id=id)


def _budget(posted: FormData) -> Budget | None:
    if not (amount := text_in(posted, "amount")):
        return None
    try:
        return Budget.model_validate({text_in(posted, "limit"): amount}, strict=False)
    except ValidationError as error:
        raise Problem(422, "invalid", describe_invalid(error.errors())) from None


async def _files(posted: FormData) -> list[File]:
    files = []
    for each in posted.getlist("files"):
        # A browser sends a nameless file when none was chosen.
        if isinstance(each, UploadFile) and each.filename:
            data, media_type = await each.read(), each.content_type or ""
            try:
                files.append(File(name=each.filename[-200:], data=data, media_type=media_type))
            except ValidationError as error:
                cause = describe_invalid(error.errors())
                raise Problem(422, "invalid", f"{each.filename} cannot be used: {cause}.") from None
    return files
