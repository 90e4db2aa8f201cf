"""OpenAI's Responses API, used without its server-side state."""

from collections.abc import Sequence
from typing import Any

from batonpass.activities.providers import failures
from batonpass.activities.providers.base import Body, Draft, HttpModel
from batonpass.activities.providers.history import Item, Result
from batonpass.activities.providers.schemas import Schema
from batonpass.activities.providers.stream import Events
from batonpass.agents.model import ModelRequest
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

    def user_items(self, results: Sequence[Result], texts: Sequence[str]) -> list[Item]:
        outputs = [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.labelled}
            for result in results
        ]
        return outputs + [{"type": "message", "role": "user", "content": text} for text in texts]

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

    async def read(self, events: Events, body: Body) -> Draft:
        finished: list[Item] = []
        async for event in events:
            match event.get("type"):
                case "response.output_item.done":
                    finished.append(event["item"])
                case "response.failed":
                    raise failures.from_event(event["response"].get("error") or "no reason given")
                case "response.completed" | "response.incomplete":
                    return _draft(event["response"], finished, body.get("max_output_tokens"))
        raise failures.cut_short()


def _draft(response: Item, finished: list[Item], cap: int | None) -> Draft:
    # Only an item's own last event is sure to hold its encrypted reasoning, and only the
    # response holds an item that was cut off.
    listed = response.get("output") or []
    items = finished if len(finished) >= len(listed) else listed
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    usage = response.get("usage") or {}
    cache = usage.get("input_tokens_details") or {}
    draft = Draft(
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
            output_tokens=usage.get("output_tokens") or 0,
            cache_read_tokens=cache.get("cached_tokens") or 0,
            cache_write_tokens=cache.get("cache_write_tokens") or 0,
        ),
        state=_state(items),
        id=response.get("id"),
        model=response.get("model"),
    )
    if refusal or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        draft.stop = "refusal"
    # llama.cpp calls a reply completed even when it was cut at the cap.
    elif response.get("status") == "incomplete" or (cap and draft.usage.output_tokens >= cap):
        draft.stop = "length"
    return draft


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
