"""The AI SDK's UI message stream, which `useChat` speaks.

The browser keeps one assistant message for all that follows a message of the customer's. A stream
that resumes replaces that message, and one that follows an approval adds to it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header
from pydantic import BaseModel, Field, StrictBool
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass.types import Request
from batonpass.web.problems import Problem, for_customer, problem_of
from batonpass.web.protocols.conversation import FAILED, WAIT_FOR_TASKS, Conversation
from batonpass.web.protocols.items import Said, Step, Text, details_of
from batonpass.web.streams import EventStream, Messages

router = APIRouter(prefix="/ai-sdk")

Chunk = dict[str, Any]
TOOL_FAILED = "This step did not succeed."
FINAL_STATES = {"done": "output-available", "failed": "output-error", "denied": "output-denied"}


class Approval(BaseModel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class Part(BaseModel):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    media_type: str = Field("", alias="mediaType")
    tool_call_id: str | None = Field(None, alias="toolCallId")
    state: str | None = None
    preliminary: bool | None = None
    approval: Approval | None = None
    provider_metadata: dict[str, dict[str, Any]] | None = Field(None, alias="providerMetadata")


class UIMessage(BaseModel):
    id: str = Field(min_length=1)
    role: str
    parts: list[Part]


class ChatRequest(BaseModel):
    id: str = Field(min_length=1)
    messages: list[UIMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, alias="messageId")


@router.post("", response_class=Response)
async def send_ui_message(request: HttpRequest, agent: str, body: ChatRequest) -> Response:
    """Say the last message, or answer the approvals of an assistant's. The rest is not believed."""
    conversation = await Conversation.open(request, agent, body.id)
    named = (each for each in body.messages if each.id == body.message_id)
    message = next(named, body.messages[-1])
    if message.role == "assistant":
        await _answer(conversation, message)
        return _stream(request, conversation, Reply(conversation, continued=message))
    if message.role != "user":
        raise Problem(422, "invalid", "The last message must be the user's.")
    if body.trigger == "submit-message" and message.id == body.message_id:
        raise Problem(422, "invalid", "A message that was sent cannot be changed. Send a new one.")
    text = "\n\n".join(part.text for part in message.parts if part.type == "text")
    files = [_file(part) for part in message.parts if part.type == "file"]
    await conversation.say(message.id, text, files)
    return _stream(request, conversation, Reply(conversation))


@router.get("/{id:path}/stream", response_class=Response)
async def resume_ui_message(
    request: HttpRequest,
    agent: str,
    id: str,
    wait_for_tasks: Annotated[bool, Header(alias=WAIT_FOR_TASKS)] = False,
) -> Response:
    """The latest reply from its beginning, or 204 if the conversation has no open run."""
    conversation = await Conversation.open(request, agent, id)
    if not conversation.run:
        return Response(status_code=204)
    return _stream(request, conversation, Reply(conversation), wait_for_tasks)


@router.get("/{id:path}/messages")
async def list_ui_messages(request: HttpRequest, agent: str, id: str) -> list[dict[str, Any]]:
    """The conversation so far, for a page that has been loaded anew."""
    conversation = await Conversation.open(request, agent, id)
    messages: list[dict[str, Any]] = []
    for item in [*await conversation.earlier_items(), *conversation.view.items]:
        if isinstance(item, Said):
            parts = [{"type": "data-file", "data": {"name": name}} for name in item.files]
            parts += [{"type": "text", "text": item.text}] if item.text else []
            messages.append({"id": item.id, "role": "user", "parts": parts})
        elif messages and not (isinstance(item, Step) and item.state == "unseen"):
            if messages[-1]["role"] == "user":
                id = _reply_id(messages[-1]["id"])
                messages.append({"id": id, "role": "assistant", "parts": []})
            is_asking = isinstance(item, Step) and item.state == "asking"
            shown = messages[-1]["parts"]
            if not (is_asking and shown and shown[-1].get("state") == "approval-requested"):
                shown.append({"type": "step-start"})
            shown.append(_part(item))
    return messages


@router.post("/{id:path}/stop", status_code=204)
async def stop_ui_message(request: HttpRequest, agent: str, id: str) -> None:
    """Stop the reply. Closing the stream does not."""
    await (await Conversation.open(request, agent, id)).stop()


def _file(part: Part) -> dict[str, str]:
    head, _, data = part.url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise Problem(422, "invalid", "A file must come as a data: URL in base64.")
    return {"name": part.filename or "file", "media_type": part.media_type, "data": data}


async def _answer(conversation: Conversation, message: UIMessage) -> None:
    responded = (part for part in message.parts if part.state == "approval-responded")
    approvals = [part.approval for part in responded if part.approval]
    if not approvals or any(each.approved is None for each in approvals):
        raise Problem(422, "invalid", "The assistant's message has no answered approval.")
    requests = [conversation.request(each.id) for each in approvals]
    steps = (item for item in conversation.view.items if isinstance(item, Step))
    known = {step.request.id for step in steps if step.request}
    # A stream could not settle such a part, and the browser would send it again for ever.
    if any(each.id not in known for each in approvals):
        raise Problem(409, "not_open", "This request is not open any more. Load the chat anew.")
    for approval, request in zip(approvals, requests, strict=True):
        if request and approval.approved and request.kind in ("question", "input"):
            await conversation.answer(request, ok=True, data=_data(request, approval.reason))
        elif request:
            await conversation.answer(request, ok=approval.approved, reason=approval.reason)


def _data(request: Request, reason: str | None) -> Any:
    """An approval has only a text to carry the answer to a question."""
    if reason is None or (request.answer_schema or {}).get("type", "string") == "string":
        return reason
    try:
        return json.loads(reason)
    except ValueError:
        raise Problem(422, "invalid", "reason: this request takes its answer as JSON") from None


def _stream(
    request: HttpRequest, conversation: Conversation, reply: "Reply", wait_for_tasks: bool = False
) -> Response:
    async def messages() -> Messages:
        try:
            async with aclosing(conversation.changes(wait_for_tasks=wait_for_tasks)) as changes:
                async for _ in changes:
                    for chunk in reply.news():
                        yield {"data": json.dumps(chunk)}
                    if reply.is_overtaken:
                        break
            last = list(reply.end())
        except Exception as error:
            last = [{"type": "error", "errorText": for_customer(problem_of(error)).message}]
        for chunk in last:
            yield {"data": json.dumps(chunk)}
        yield {"data": "[DONE]"}

    headers = {"x-vercel-ai-ui-message-stream": "v1"}
    return EventStream(request, messages(), headers, conversation.is_offered)


class Reply:
    """Turns the view into the chunks that the browser lacks for one assistant message."""

    def __init__(self, conversation: Conversation, *, continued: UIMessage | None = None) -> None:
        self._conversation, self._view = conversation, conversation.view
        self._id = continued.id if continued else None
        self._has_started = False
        self._waits_for_staff = False
        self._open_text: Text | None = None
        self._sent_chars = 0
        self._sent: dict[str, str] = {}
        """The state in which the browser has each item."""
        self._said = len(self._view.said)
        self._elsewhere: set[str] = set()
        """The items of the browser's other messages."""
        if continued:
            self._sent = dict(filter(None, map(_id_and_state, continued.parts)))
            own = {item.id for item in self._items_of(continued.id)}
            self._elsewhere = {item.id for item in self._view.items} - own - self._sent.keys()

    @property
    def is_overtaken(self) -> bool:
        """Whether the agent has gone on to a later message, whose sender has a stream for it."""
        return self._id is not None and len(self._view.said) > self._said

    def news(self) -> Iterator[Chunk]:
        if self._open_text and not any(item is self._open_text for item in self._view.items):
            self._open_text = None
            yield {"type": "reset-step"}
        for item in self._items():
            for chunk in self._text(item) if isinstance(item, Text) else self._step(item):
                yield from self._start()
                yield chunk
            # A reset drops all of the current step, so nothing may follow text that is not whole.
            if item is self._open_text:
                break
        if self._waits_for_staff != self._view.waits_for_staff:
            self._waits_for_staff = self._view.waits_for_staff
            data = {"staff": self._waits_for_staff}
            yield {"type": "data-waiting", "data": data, "transient": True}

    def end(self) -> Iterator[Chunk]:
        yield from self.news()
        own = {item.id for item in self._items()}
        asking = [step for step in self._conversation.asking if step.id in own]
        if asking:
            yield from self._start()
        # The browser sends its answers once every call of the last step has one.
        if any(step.id not in self._sent for step in asking):
            yield {"type": "start-step"}
        for step in asking:
            if step.id not in self._sent:
                yield _call(step)
            approval = _part(step)["approval"]
            yield {
                "type": "tool-approval-request",
                "toolCallId": step.id,
                "approvalId": approval["id"],
                "reason": approval["requestReason"],
                "approvalDescriptor": approval["descriptor"],
            }
        if self._conversation.has_failed and not self.is_overtaken:
            yield {"type": "error", "errorText": FAILED}
        else:
            yield {"type": "finish", "finishReason": "tool-calls" if asking else "stop"}

    def _start(self) -> Iterator[Chunk]:
        """Sent only with the first part, since several messages may turn out to share one reply."""
        if not self._has_started:
            if self._id is None:
                self._said = len(self._view.said)
                self._id = _reply_id(self._view.said[-1].id)
                own = {item.id for item in self._items_of(self._id)}
                self._elsewhere = {item.id for item in self._view.items} - own
            self._has_started = True
            yield {"type": "start", "messageId": self._id}

    def _items(self) -> Sequence[Text | Step]:
        said = self._view.said
        if self._id is not None:
            items = (item for item in self._view.items if item.id not in self._elsewhere)
            return [item for item in items if not isinstance(item, Said)]
        if said and self._conversation.has_read:
            return self._items_of(_reply_id(said[-1].id))
        return []

    def _items_of(self, reply_id: str) -> list[Text | Step]:
        items, is_within = [], False
        for item in self._view.items:
            if isinstance(item, Said):
                is_within = _reply_id(item.id) == reply_id
            elif is_within:
                items.append(item)
        return items

    def _text(self, text: Text) -> Iterator[Chunk]:
        if text.id in self._sent:
            return
        if text is not self._open_text:
            self._open_text, self._sent_chars = text, 0
            yield {"type": "start-step"}
            yield {"type": "text-start", "id": text.id, "providerMetadata": _metadata(text)}
        if delta := text.text[self._sent_chars :]:
            self._sent_chars = len(text.text)
            yield {"type": "text-delta", "id": text.id, "delta": delta}
        if text.is_whole:
            self._open_text, self._sent[text.id] = None, "done"
            yield {"type": "text-end", "id": text.id}

    def _step(self, step: Step) -> Iterator[Chunk]:
        sent = self._sent.get(step.id)
        if step.state in ("unseen", "asking") or sent == step.state or sent in FINAL_STATES:
            return
        self._sent[step.id] = step.state
        if sent is None:
            yield _call(step)
        call = {"toolCallId": step.id}
        if step.state == "done":
            yield {"type": "tool-output-available", **call, "output": step.result}
        elif step.state == "failed":
            yield {"type": "tool-output-error", **call, "errorText": TOOL_FAILED}
        elif step.state == "denied":
            yield {"type": "tool-output-denied", **call}
        elif sent is not None:
            # Without this, the browser would think that it has yet to send its approval.
            yield {"type": "tool-output-available", **call, "output": None, "preliminary": True}


def _reply_id(said_id: str) -> str:
    return f"{said_id}-reply"


def _metadata(text: Text) -> dict[str, Any]:
    return {"batonpass": {"id": text.id, "agent": text.agent}}


def _call(step: Step) -> Chunk:
    """With `providerExecuted`, the browser does not try to run the tool."""
    call = {"toolCallId": step.id, "toolName": step.tool, "input": step.arguments}
    return {"type": "tool-input-available", **call, "providerExecuted": True}


def _part(item: Text | Step) -> dict[str, Any]:
    if isinstance(item, Text):
        return {"type": "text", "text": item.text, "providerMetadata": _metadata(item)}
    part: dict[str, Any] = {"type": f"tool-{item.tool}", "toolCallId": item.id}
    part |= {"input": item.arguments, "providerExecuted": True}
    part["state"] = FINAL_STATES.get(item.state, "input-available")
    if item.state == "done":
        part["output"] = item.result
    elif item.state == "failed":
        part["errorText"] = TOOL_FAILED
    elif item.state == "denied":
        part["approval"] = {"id": item.id, "approved": False}
    elif item.state == "asking" and (request := item.request):
        part["state"] = "approval-requested"
        part["approval"] = {"id": request.id, "requestReason": request.prompt}
        part["approval"]["descriptor"] = details_of(request)
    return part


def _id_and_state(part: Part) -> tuple[str, str] | None:
    """What the browser says that it has. That decides only what it is not sent again."""
    if part.tool_call_id:
        if part.state in ("approval-requested", "approval-responded"):
            return part.tool_call_id, "asking"
        has_ended = part.state in FINAL_STATES.values() and not part.preliminary
        return part.tool_call_id, "done" if has_ended else "running"
    id = (part.provider_metadata or {}).get("batonpass", {}).get("id")
    return (id, "done") if isinstance(id, str) else None
