"""OpenAI's Chat Completions, and the many servers that copy it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from batonpass.activities.providers import failures
from batonpass.activities.providers.base import Body, HttpModel
from batonpass.activities.providers.files import Base64, is_image, pdf_name
from batonpass.activities.providers.history import Item, Result, is_object
from batonpass.activities.providers.presets import NO_SIGNATURE
from batonpass.activities.providers.reply import RawReply, Stop, output_tokens
from batonpass.activities.providers.schemas import Schema
from batonpass.activities.providers.transport import DONE, Events
from batonpass.agents.model import ModelRequest
from batonpass.types.files import Attachment
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

_REASONING_FIELDS = ("reasoning_content", "reasoning")
# The finish reasons that hosts are known to give. Any other is a failed attempt.
_FOR_CALLS = ("tool_calls", "tool_call", "function_call", "tool_use")
_ENDED = ("", "stop", "stop_sequence", "end_turn", "eos", "eos_token", *_FOR_CALLS)
_CUT = ("length", "max_tokens")
_OUT_OF_CONTEXT = ("model_length", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content")


class OpenAIChat(HttpModel):
    """A model behind `/chat/completions`."""

    default_provider = "openai-chat"
    path = "/chat/completions"

    def body(self, request: ModelRequest, instructions: str, schema: Schema | None) -> Body:
        body: Body = {
            "messages": [{"role": "system", "content": instructions}] if instructions else [],
            "stream_options": {"include_usage": True},
            self._preset.output_cap: request.settings.max_output_tokens,
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            if not request.settings.parallel_tool_calls:
                body["parallel_tool_calls"] = False
        if schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": schema, "strict": True},
            }
        return body

    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]:
        items: list[Item] = [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.labelled}
            for result in results
        ]
        # As one message, since many chat templates insist that the roles alternate.
        text, parts = "\n\n".join(texts), []
        for result in results:
            if result.files:
                parts += [{"type": "text", "text": result.files_heading}, *map(_file, result.files)]
        if texts and (parts or files):
            parts += [{"type": "text", "text": text}, *map(_file, files)]
        return [*items, {"role": "user", "content": parts or text}] if parts or texts else items

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        reasoning = state["message"] if state else {}
        message: Item = {"role": "assistant", "content": text or None}
        message |= {**self._preset.message_filler, **reasoning}
        if details := self._details(reasoning.get("reasoning_details", []), calls):
            message["reasoning_details"] = details
        extras = dict(enumerate(state["calls"] if state else ()))
        tool_calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **extras.get(position, self._preset.call_filler),
            }
            for position, call in enumerate(calls)
        ]
        return [{**message, "tool_calls": tool_calls} if calls else message]

    async def read_stream(self, events: Events, body: Body) -> RawReply:
        reader = _Reader()
        async for chunk in events:
            if chunk is DONE and reader.began:
                return reader.reply()
            reader.add(chunk)
        # Some servers never say [DONE]. Nothing comes after the reason and the usage.
        if reader.finish_reason and reader.usage:
            return reader.reply()
        raise failures.cut_short()

    def read_whole(self, reply: Item, body: Body) -> RawReply:
        """A whole reply is read as a stream of one chunk."""
        choice = reply["choices"][0]
        message = choice["message"]
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        reader = _Reader()
        reader.add(reply | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]})
        return reader.reply()

    def _details(self, details: list[Item], calls: Sequence[Call]) -> list[Item]:
        """OpenRouter finds a call's signature by the call's id, which we may have replaced."""
        ids = {call.provider_id: call.id for call in reversed(calls) if call.provider_id}
        details = [d | {"id": ids[d["id"]]} if d.get("id") in ids else d for d in details]
        if calls and not details and self._preset.signs_calls_in_details:
            placeholder = {"data": NO_SIGNATURE, "format": "google-gemini-v1", "id": calls[0].id}
            return [{"type": "reasoning.encrypted", **placeholder}]
        return details


def _file(file: Attachment) -> Item:
    if is_image(file):
        return {"type": "image_url", "image_url": {"url": Base64.url(file)}}
    return {"type": "file", "file": {"filename": pdf_name(file), "file_data": Base64.url(file)}}


@dataclass
class _OpenCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Item = field(default_factory=dict)

    def ends_before(self, id: str, name: str, arguments: str) -> bool:
        """Gemini and others give every call the same index, or none, and perhaps no id."""
        if not (name and self.name):
            return False
        if name != self.name or (id and self.id and id != self.id):
            return True
        return arguments.startswith("{") and is_object("".join(self.arguments))


class _Reader:
    def __init__(self) -> None:
        self.began = False
        self.finish_reason = ""
        self.usage: Item = {}
        self._id: str | None = None
        self._model: str | None = None
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Item] = []
        self._extra: Item = {}
        self._calls: list[_OpenCall] = []
        self._call_at: dict[int | None, _OpenCall] = {}

    def add(self, chunk: Item) -> None:
        self._id = chunk.get("id") or self._id
        self._model = chunk.get("model") or self._model
        self.usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self.usage
        choices = [choice for choice in chunk.get("choices") or () if not choice.get("index")]
        for choice in choices:
            self.began = True
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            # OpenRouter may report Gemini's broken call as an ordinary stop.
            if choice.get("native_finish_reason") == "MALFORMED_FUNCTION_CALL":
                self.finish_reason = choice["native_finish_reason"]
        for error in filter(None, (each.get("error") for each in (chunk, *choices))):
            failure = failures.from_event(error)
            # OpenRouter adds an error to a reply that only reached its limit of output tokens.
            if self.finish_reason != "length" or failure.retryable or failure.context_overflow:
                raise failure
        for choice in choices:
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *_REASONING_FIELDS):
                if delta.get(name):
                    self._texts[name].append(_text_of(delta[name]))
            if delta.get("extra_content"):
                self._extra = {"extra_content": delta["extra_content"]}
            for detail in delta.get("reasoning_details") or ():
                self._add_detail(detail)
            for call in delta.get("tool_calls") or ():
                self._add_call(call)

    def reply(self) -> RawReply:
        texts = {name: "".join(parts) for name, parts in self._texts.items()}
        cache = self.usage.get("prompt_tokens_details") or {}
        reply = RawReply(
            text=texts.get("refusal") or texts.get("content", ""),
            calls=[
                {"provider_id": call.id, "name": call.name, "arguments": "".join(call.arguments)}
                for call in self._calls
            ],
            usage=Usage(
                input_tokens=self.usage.get("prompt_tokens") or 0,
                output_tokens=output_tokens(self.usage, "prompt_tokens", "completion_tokens"),
                cache_read_tokens=cache.get("cached_tokens") or 0,
                cache_write_tokens=cache.get("cache_write_tokens") or 0,
            ),
            stop="refusal" if "refusal" in texts else _stop(self.finish_reason),
            announces_calls=self.finish_reason.lower() in _FOR_CALLS,
            id=self._id,
            model=self._model,
        )
        reasoning: Item = {name: texts[name] for name in _REASONING_FIELDS if name in texts}
        if self._details:  # They repeat the reasoning, with its signatures.
            reasoning = {"reasoning_details": self._details}
        reasoning |= self._extra
        extras = [call.extra for call in self._calls]
        if reasoning or any(extras):
            reply.state = {"message": reasoning, "calls": extras if any(extras) else []}
        return reply

    def _add_call(self, delta: Item) -> None:
        function = delta.get("function") or {}
        id, name = delta.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._call_at.get(delta.get("index"))
        if call is None or call.ends_before(id, name, arguments):
            call = self._call_at[delta.get("index")] = _OpenCall()
            self._calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        if delta.get("extra_content"):
            call.extra = {"extra_content": delta["extra_content"]}

    def _add_detail(self, detail: Item) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        part = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if part and same_block and not last.get("signature"):
            joined = (last.get(part) or "") + (detail.get(part) or "")
            last |= {key: value for key, value in detail.items() if value} | {part: joined}
        else:
            self._details.append(detail)


def _stop(finish_reason: str) -> Stop:
    reason = finish_reason.lower()
    if reason in _ENDED:
        return "end"
    if reason in _CUT:
        return "length"
    if reason.startswith(_REFUSED):  # Gemini adds the name of the filter.
        return "refusal"
    if reason in _OUT_OF_CONTEXT:
        raise failures.out_of_context()
    raise failures.stopped(finish_reason)


def _text_of(content: str | list[Item]) -> str:
    """Mistral sends a list of parts, of which some are its thinking."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
