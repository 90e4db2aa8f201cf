"""OpenAI's Responses API, used without its server-side state."""

from collections.abc import Sequence
from typing import Any

from batonpass.activities.providers import failures
from batonpass.activities.providers.base import Body, HttpModel
from batonpass.activities.providers.files import Base64, is_image, pdf_name
from batonpass.activities.providers.history import Item, Result
from batonpass.activities.providers.reply import RawReply, output_tokens
from batonpass.activities.providers.schemas import Schema
from batonpass.activities.providers.transport import Events
from batonpass.agents.model import ModelRequest
from batonpass.types.files import Attachment
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

_ECHOED_FIELDS = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    # The rest of a call is in the transcript already.
    "function_call": ("type", "id"),
}


class OpenAIResponses(HttpModel):
    """A model behind `/responses`."""

    default_provider = "openai"
    path = "/responses"
    messages_field = "input"

    def body(self, request: ModelRequest, instructions: str, schema: Schema | None) -> Body:
        body: Body = {
            "instructions": instructions or None,
            "max_output_tokens": request.settings.max_output_tokens,
            "store": False,
        }
        if request.tools:
            # Left to itself, this API makes a tool strict, and so every parameter required.
            body["tools"] = [
                {"type": "function", **vars(tool), "strict": False} for tool in request.tools
            ]
            if not request.settings.parallel_tool_calls:
                body["parallel_tool_calls"] = False
        if schema:
            body["text"] = {
                "format": {
                    "type": "json_schema",
                    "name": "answer",
                    "schema": schema,
                    "strict": True,
                }
            }
        return body

    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]:
        outputs = [
            {
                "type": "function_call_output",
                "call_id": result.call_id,
                "output": _content(result.labelled, result.files),
            }
            for result in results
        ]
        contents = [*texts[:-1], *(_content(text, files) for text in texts[-1:])]
        return outputs + [{"type": "message", "role": "user", "content": each} for each in contents]

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        written = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
            for call in calls
        ]
        if state and sum(item["type"] == "function_call" for item in state) == len(calls):
            rest = iter(written)
            return [
                item | next(rest) if item["type"] == "function_call" else item for item in state
            ]
        said = [{"type": "message", "role": "assistant", "content": text}] if text else []
        return said + written

    async def read_stream(self, events: Events, body: Body) -> RawReply:
        finished: list[Item] = []
        async for event in events:
            if event.get("error"):
                raise failures.from_event(event["error"])
            match kind := event.get("type", ""):
                case "response.output_item.done":
                    finished.append(event["item"])
                case "response.completed" | "response.incomplete" | "response.failed":
                    response = {"status": kind.removeprefix("response."), **event["response"]}
                    return _reply(response, finished, body.get("max_output_tokens"))
        raise failures.cut_short()

    def read_whole(self, reply: Item, body: Body) -> RawReply:
        return _reply(reply, [], body.get("max_output_tokens"))


def _content(text: str, files: Sequence[Attachment]) -> str | list[Item]:
    return [{"type": "input_text", "text": text}, *map(_file, files)] if files else text


def _file(file: Attachment) -> Item:
    if is_image(file):
        return {"type": "input_image", "image_url": Base64.url(file), "detail": "auto"}
    return {"type": "input_file", "filename": pdf_name(file), "file_data": Base64.url(file)}


def _reply(response: Item, finished: list[Item], cap: int | None) -> RawReply:
    if response.get("error"):
        raise failures.from_event(response["error"])
    if response["status"] not in ("completed", "incomplete"):
        raise failures.stopped(response["status"])
    reason = (response.get("incomplete_details") or {}).get("reason")
    if reason and reason not in ("max_output_tokens", "max_tokens", "content_filter"):
        raise failures.stopped(reason)
    # Only an item's own last event is sure to hold its encrypted reasoning, and only the
    # response holds an item that was cut off.
    listed = response.get("output") or []
    items = finished if len(finished) >= len(listed) else listed
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    usage = response.get("usage") or {}
    cache = usage.get("input_tokens_details") or {}
    reply = RawReply(
        text=refusal or _text(items),
        calls=[
            {
                "provider_id": item.get("call_id") or "",
                "name": item.get("name") or "",
                "arguments": item.get("arguments") or "",
            }
            for item in items
            if item["type"] == "function_call"
        ],
        usage=Usage(
            input_tokens=usage.get("input_tokens") or 0,
            output_tokens=output_tokens(usage, "input_tokens", "output_tokens"),
            cache_read_tokens=cache.get("cached_tokens") or 0,
            cache_write_tokens=cache.get("cache_write_tokens") or 0,
        ),
        state=_state(items),
        id=response.get("id"),
        model=response.get("model"),
    )
    if refusal or reason == "content_filter":
        reply.stop = "refusal"
    # llama.cpp calls a reply completed even when it was cut at the cap.
    elif response["status"] == "incomplete" or (cap and reply.usage.output_tokens >= cap):
        reply.stop = "length"
    return reply


def _text(items: list[Item]) -> str:
    """Commentary that comes with a final answer is not part of it, and would spoil its JSON."""
    messages = [item for item in items if item["type"] == "message"]
    answers = [message for message in messages if message.get("phase") == "final_answer"]
    return "\n\n".join(
        "".join(part["text"] for part in message["content"] if part["type"] == "output_text")
        for message in answers or messages
    )


def _state(items: list[Item]) -> list[Item] | None:
    """The items to send back, if they hold more than the transcript does."""
    kept = [
        {name: item[name] for name in fields if item.get(name) is not None}
        if (fields := _ECHOED_FIELDS.get(item["type"]))
        else item
        for item in items
    ]
    while kept and kept[-1]["type"] == "reasoning":  # Refused without an item to follow it.
        kept.pop()
    reasoning = [item for item in kept if item["type"] == "reasoning"]
    # Nothing is stored, so an id alone would refer to nothing.
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return None
    return kept if reasoning or any("phase" in item for item in kept) else None
