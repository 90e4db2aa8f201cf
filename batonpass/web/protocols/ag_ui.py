"""AG-UI, which CopilotKit speaks.

Each stream begins with a snapshot of the conversation, so the browser needs to remember nothing. A
run of AG-UI's lasts until it is the customer's turn, and so is only a part of one of ours.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header
from pydantic import BaseModel, Field, StrictBool, ValidationError
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass.types import Request
from batonpass.web.problems import Problem, describe_invalid, for_customer, problem_of
from batonpass.web.protocols.conversation import FAILED, WAIT_FOR_TASKS, Conversation
from batonpass.web.protocols.items import OUR_IDS, Item, Said, Step, Text, details_of
from batonpass.web.streams import EventStream, Messages

router = APIRouter(prefix="/ag-ui")

Event = dict[str, Any]
CANCELLED: dict[str, Any] = {"ok": False}


class Source(BaseModel):
    type: str
    value: str
    mime_type: str = Field("", alias="mimeType")


class ContentPart(BaseModel):
    type: str
    text: str = ""
    source: Source | None = None
    metadata: Any = None


class InputMessage(BaseModel):
    id: str = Field(min_length=1)
    role: str
    content: str | list[ContentPart] | dict[str, Any] | None = None


class ResumeEntry(BaseModel):
    interrupt_id: str = Field(alias="interruptId")
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Verdict(BaseModel):
    approved: StrictBool
    reason: str | None = None
    edited_args: dict[str, Any] | None = Field(None, alias="editedArgs")


class RunAgentInput(BaseModel):
    """The browser's `tools`, `context` and `state` are left out, as no agent is to believe them."""

    thread_id: str = Field(alias="threadId", min_length=1)
    run_id: str = Field(alias="runId")
    messages: list[InputMessage] = []
    resume: list[ResumeEntry] = []


@router.post("", response_class=Response)
async def run_ag_ui(
    request: HttpRequest,
    agent: str,
    body: RunAgentInput,
    wait_for_tasks: Annotated[bool, Header(alias=WAIT_FOR_TASKS)] = False,
) -> Response:
    """Answer the interrupts, and say the last message if it is new. With neither, only resume."""
    conversation = await Conversation.open(request, agent, body.thread_id)
    requests = [(conversation.request(each.interrupt_id), each) for each in body.resume]
    answers = [(asked, _answer(conversation, asked, each)) for asked, each in requests if asked]
    for asked, fields in answers:
        if fields is not CANCELLED:
            await conversation.answer(asked, **fields)
    unread = None
    last = body.messages[-1] if body.messages else None
    if last and last.role == "user" and not last.id.startswith(OUR_IDS):
        text, files = _content(last)
        await conversation.say(last.id, text, files)
        unread, wait_for_tasks = Said(last.id, text, [each["name"] for each in files]), False
    # After the message, so that the agent does not take a turn without it.
    for asked, fields in answers:
        if fields is CANCELLED:
            await conversation.answer(asked, **fields)
    window = Window(conversation, await conversation.earlier_items(), unread)
    window.keep_ids(each.id for each in body.messages)
    ids = {"threadId": body.thread_id, "runId": body.run_id}

    async def messages() -> Messages:
        yield {"data": json.dumps({"type": "RUN_STARTED", **ids, "protocolVersion": "1.0"})}
        try:
            async with aclosing(conversation.changes(wait_for_tasks=wait_for_tasks)) as changes:
                async for _ in changes:
                    for event in window.news():
                        yield {"data": json.dumps(event)}
            last = list(window.end(ids))
        except Exception as error:
            problem = for_customer(problem_of(error))
            last = [{"type": "RUN_ERROR", "code": problem.code, "message": problem.message}]
        for event in last:
            yield {"data": json.dumps(event)}

    return EventStream(request, messages(), allowed=conversation.is_offered)


@router.post("/{id:path}/stop", status_code=204)
async def stop_ag_ui(request: HttpRequest, agent: str, id: str) -> None:
    """Stop the reply in the thread with this id. Closing the stream does not."""
    await (await Conversation.open(request, agent, id)).stop()


def _content(message: InputMessage) -> tuple[str, list[dict[str, str]]]:
    if not isinstance(message.content, list):
        return message.content if isinstance(message.content, str) else "", []
    files: list[dict[str, str]] = []
    for part in (each for each in message.content if each.type != "text"):
        if not part.source or part.source.type != "data":
            raise Problem(422, "invalid", "A file must come with its data, and not by reference.")
        name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
        source = {"media_type": part.source.mime_type, "data": part.source.value}
        files.append({"name": name or f"{part.type}-{len(files) + 1}", **source})
    return "\n\n".join(part.text for part in message.content if part.type == "text"), files


def _answer(conversation: Conversation, request: Request, entry: ResumeEntry) -> dict[str, Any]:
    if entry.status == "cancelled":
        return CANCELLED
    if request.kind in ("question", "input"):
        return {"ok": True, "data": entry.payload}
    try:
        verdict = Verdict.model_validate(entry.payload)
    except ValidationError as error:
        raise Problem(422, "invalid", f"payload: {describe_invalid(error.errors())}") from None
    fields, edited = {"ok": verdict.approved, "reason": verdict.reason}, verdict.edited_args
    if not verdict.approved or edited is None or edited == request.arguments:
        return fields
    if request.tool not in conversation.chat.edits:
        raise Problem(403, "forbidden", f"The arguments of {request.tool} may not be changed.")
    # These replace all of the arguments, whereas our edits would keep those that are left out.
    if missing := sorted(request.arguments.keys() - edited.keys()):
        raise Problem(422, "invalid", f"editedArgs: it lacks {', '.join(missing)}")
    return fields | {"arguments": edited}


class Window:
    """Turns the view into the events that the browser lacks."""

    def __init__(
        self, conversation: Conversation, earlier: list[Item], unread: Said | None
    ) -> None:
        self._conversation, self._view, self._earlier = conversation, conversation.view, earlier
        self._unread = unread
        self._sent: dict[str, int] | None = None
        """For each item, how many characters of a text the browser has, or 1 for a step's end."""
        self._open_text: Text | None = None
        self._waits_for_staff = False
        self._message_ids: dict[str, str] = {}
        """Text that follows withdrawn text has a new id, since some clients join deltas by id."""

    def keep_ids(self, ids: Iterable[str]) -> None:
        """Keep the new ids that the browser has for texts, or a snapshot would reorder them."""
        self._message_ids = {id.partition("~")[0]: id for id in ids if "~" in id}

    def _message_id(self, item: Item) -> str:
        return self._message_ids.get(item.id, item.id)

    def news(self) -> Iterator[Event]:
        is_withdrawn = not any(item is self._open_text for item in self._view.items)
        if self._open_text and is_withdrawn:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._message_id(self._open_text)}
            self._message_ids[self._open_text.id] = f"{self._open_text.id}~{uuid.uuid4().hex[:8]}"
            self._open_text = self._sent = None
        if self._conversation.has_read:
            self._unread = None
        if self._sent is None or any(each.id not in self._sent for each in self._view.said):
            yield self._snapshot()
        for item in self._shown():
            if isinstance(item, Text):
                yield from self._text(item)
            elif isinstance(item, Step):
                yield from self._step(item)
        if self._waits_for_staff != self._view.waits_for_staff:
            self._waits_for_staff = self._view.waits_for_staff
            yield {"type": "CUSTOM", "name": "waiting", "value": {"staff": self._waits_for_staff}}

    def end(self, ids: dict[str, str]) -> Iterator[Event]:
        outcome: dict[str, Any] = {"type": "success"}
        asking = self._conversation.asking
        if interrupts := [self._interrupt(step, step.request) for step in asking if step.request]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        elif self._view.ending and self._view.ending.status == "cancelled":
            outcome = {"type": "cancelled"}
        if self._conversation.has_failed:
            yield {"type": "RUN_ERROR", "code": "run_failed", "message": FAILED}
        else:
            yield {"type": "RUN_FINISHED", **ids, "outcome": outcome}

    def _shown(self) -> list[Item]:
        items = self._view.items
        return [each for each in items if not (isinstance(each, Step) and each.state == "unseen")]

    def _snapshot(self) -> Event:
        """Text that is not whole is left for `_text`, which streams it from its beginning."""
        items = [each for each in self._shown() if not isinstance(each, Text) or each.is_whole]
        self._sent = {item.id: _progress(item) for item in items}
        items = [*self._earlier, *items, *filter(None, [self._unread])]
        messages = [
            message for item in items for message in _messages(item, self._message_id(item))
        ]
        return {"type": "MESSAGES_SNAPSHOT", "messages": messages}

    def _text(self, text: Text) -> Iterator[Event]:
        assert self._sent is not None
        id = {"messageId": self._message_id(text)}
        if text.id not in self._sent:
            self._sent[text.id] = 0
            self._open_text = self._open_text if text.is_whole else text
            is_open = True
            yield {"type": "TEXT_MESSAGE_START", **id, "role": "assistant", "name": text.agent}
        else:
            is_open = text is self._open_text
        if delta := text.text[self._sent[text.id] :]:
            self._sent[text.id] = len(text.text)
            yield {"type": "TEXT_MESSAGE_CONTENT", **id, "delta": delta}
        if is_open and text.is_whole:
            self._open_text = None if text is self._open_text else self._open_text
            yield {"type": "TEXT_MESSAGE_END", **id}

    def _step(self, step: Step) -> Iterator[Event]:
        assert self._sent is not None
        id = {"toolCallId": step.id}
        if step.id not in self._sent:
            self._sent[step.id] = 0
            call = {**id, "toolCallName": step.tool, "parentMessageId": step.id}
            yield {"type": "TOOL_CALL_START", **call}
            yield {"type": "TOOL_CALL_ARGS", **id, "delta": json.dumps(step.arguments)}
            yield {"type": "TOOL_CALL_END", **id}
        if step.has_ended and not self._sent[step.id]:
            self._sent[step.id] = 1
            result = _messages(step, step.id)[-1]
            content = {"messageId": result["id"], "content": result["content"]}
            yield {"type": "TOOL_CALL_RESULT", **id, **content, "role": "tool"}

    def _interrupt(self, step: Step, request: Request) -> dict[str, Any]:
        reason, schema = "input_required", request.answer_schema or {"type": "string"}
        if request.kind not in ("question", "input"):
            properties = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
            if request.tool in self._conversation.chat.edits:
                properties["editedArgs"] = {"type": "object"}
            reason = "tool_call" if request.kind == "approval" else "confirmation"
            schema = {"type": "object", "properties": properties, "required": ["approved"]}
        elif request.choices:
            schema = {"type": "string", "enum": request.choices}
        details = details_of(request)
        expiry = {"expiresAt": details["expires_at"]} if request.expires_at else {}
        asked = {"id": request.id, "reason": reason, "message": request.prompt, **expiry}
        return asked | {"toolCallId": step.id, "responseSchema": schema, "metadata": details}


def _progress(item: Item) -> int:
    return int(item.has_ended) if isinstance(item, Step) else len(item.text)


def _messages(item: Item, id: str) -> list[dict[str, Any]]:
    if isinstance(item, Said):
        files = {"metadata": {"files": item.files}} if item.files else {}
        return [{"id": id, "role": "user", "content": item.text, **files}]
    if isinstance(item, Text):
        return [{"id": id, "role": "assistant", "name": item.agent, "content": item.text}]
    function = {"name": item.tool, "arguments": json.dumps(item.arguments)}
    calls = [{"id": id, "type": "function", "function": function}]
    messages: list[dict[str, Any]] = [{"id": id, "role": "assistant", "toolCalls": calls}]
    if item.has_ended:
        content = item.state if item.result is None else item.result
        result = {"id": f"{id}-result", "role": "tool", "toolCallId": id}
        messages.append(result | {"content": content})
    return messages
