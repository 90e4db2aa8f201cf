"""What the wire formats share: settings, the course of one attempt, and safe errors."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import httpx

from batonpass.activities.providers import schemas, stream
from batonpass.activities.providers.connections import pool
from batonpass.activities.providers.endpoint import Endpoint
from batonpass.activities.providers.history import History, Item, Result, encode
from batonpass.activities.providers.presets import PRESETS
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.base import shorten
from batonpass.types.errors import ConfigError, ModelError
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

Body = dict[str, Any]

# What reading raises when an event is not of the shape that its format promises.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class Draft:
    """A reply as it was read, before its text is made safe to store."""

    text: str = ""
    calls: list[dict[str, str]] = field(default_factory=list)
    """The fields of each `Call`."""
    usage: Usage = field(default_factory=Usage)
    stop: Literal["end", "length", "refusal"] = "end"
    state: Any = None
    """Comes back to `assistant_items`, for as long as the provider would accept it."""
    id: str | None = None
    model: str | None = None


class HttpModel(ABC):
    default_provider: ClassVar[str]
    path: ClassVar[str]
    messages_field: ClassVar[str] = "messages"

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        http_client: httpx.AsyncClient | None = None,
        headers: Mapping[str, str] | None = None,
        structured_output: bool | None = None,
        provider: str | None = None,
    ) -> None:
        """The environment is read when the model is first used, so it can be built without a key.

        Args:
            model: The provider's name for the model.
            api_key: By default, the provider's variable. An empty one sends no key.
            base_url: By default, the provider's variable, or else its public API.
            http_client: Used in place of the shared pool, and never closed.
            headers: Added to every request.
            structured_output: Whether the server enforces an output schema while still calling
                tools. By default, only OpenAI's and Anthropic's own hosts are taken to.
            provider: A preset that speaks this format, such as "ollama".
        """
        self._provider = provider or self.default_provider
        own_format = PRESETS[self.default_provider].format
        known = [name for name, preset in PRESETS.items() if preset.format == own_format]
        if self._provider not in known:
            raise ConfigError(
                f"{type(self).__name__} has no provider {provider!r}. It has: {', '.join(known)}."
            )
        self.model = model.strip()
        if not self.model:
            raise ConfigError(f"The model has no name. Write {self._provider}:MODEL.")
        self._preset = PRESETS[self._provider]
        self._api_key = api_key
        self._base_url = base_url
        self._http_client = http_client
        self._headers = dict(headers or {})
        self._structured_output = structured_output

    @property
    def name(self) -> str:
        return f"{self._provider}:{self.model}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def check(self) -> None:
        """Raise `ConfigError` if the key is missing or the URL is malformed. Sends nothing."""
        _ = self._endpoint

    async def complete(self, request: ModelRequest) -> ModelReply:
        try:
            endpoint = self._endpoint
        except ConfigError as error:
            raise ModelError(str(error)) from None
        try:
            return await self._attempt(endpoint, request)
        except ModelError as error:
            failure = error
        except (httpx.HTTPError, OSError) as error:  # httpx lets some TLS errors through.
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            failure = ModelError(f"the connection failed ({cause})", retryable=True)
        # A new error, raised outside the handler, so that no chained one carries a secret.
        line = " ".join(endpoint.redact(str(failure)).split())
        line = "".join(filter(str.isprintable, shorten(line, 1500)))
        raise ModelError(
            f"{self.name} at {endpoint.url.netloc.decode()}: {line}",
            retryable=failure.retryable,
            retry_after=failure.retry_after,
            context_overflow=failure.context_overflow,
        )

    @abstractmethod
    def body(self, request: ModelRequest, instructions: str, schema: schemas.Schema | None) -> Body:
        """The request without its transcript. Fields that are None are left out."""

    @abstractmethod
    def user_items(self, results: Sequence[Result], texts: Sequence[str]) -> list[Item]: ...

    @abstractmethod
    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]: ...

    @abstractmethod
    async def read(self, events: stream.Events, body: Body) -> Draft:
        """Read up to the format's last event, and fail if it never comes."""

    def format_headers(self, body: Body) -> dict[str, str]:
        return {}

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(
            self.name,
            self._preset,
            self.path,
            api_key=self._api_key,
            base_url=self._base_url,
            headers=self._headers,
        )

    async def _attempt(self, endpoint: Endpoint, request: ModelRequest) -> ModelReply:
        body = self._head(endpoint, request)
        history = self._history(endpoint, request, body)
        # With the messages as the last field, the history's bytes go in before its closing "]}".
        opening = body.pop(self.messages_field, [])
        head = encode(body | {self.messages_field: opening})[:-2] + (b"," if opening else b"")
        content, seal = history.between(head, b"]}"), history.seal()

        headers = httpx.Headers(stream.HEADERS | self.format_headers(body))
        headers.update(endpoint.headers)
        async with (
            nullcontext(self._http_client) if self._http_client else pool() as client,
            stream.post(client, endpoint.url, headers, content) as events,
        ):
            try:
                return _finish(await self.read(events, body), seal)
            except _MALFORMED as error:
                raise ModelError(
                    f"the reply is not in the {self._preset.format} format "
                    f"({type(error).__name__})",
                    retryable=True,
                ) from None

    def _history(self, endpoint: Endpoint, request: ModelRequest, body: Body) -> History:
        origin = [self.name, endpoint.public_url]
        if bound := self._preset.binds_reasoning:
            origin += [encode(body.get(part)).decode() for part in ("system", "tools", "messages")]
        history: History | None = request.memo.pop("history", None)
        if not (history and history.leads_to(request.messages, origin)):
            history = History(self, origin, bound=bound)
        history.extend_to(request.messages)
        request.memo["history"] = history
        return history

    def _head(self, endpoint: Endpoint, request: ModelRequest) -> Body:
        enforces = self._structured_output
        if enforces is None:
            enforces = self._preset.structured_output and endpoint.is_default
        instructions, schema = request.instructions.strip(), None
        if request.output_schema is not None:
            schema = schemas.enforceable(request.output_schema) if enforces else None
            if schema is None:
                instructions += "\n\n" + schemas.as_instructions(request.output_schema)
        settings = request.settings
        body = {
            "model": self.model,
            "stream": True,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            **self.body(request, instructions.strip(), schema),
        }
        merged = _merge(body, settings.extra)
        return {name: value for name, value in merged.items() if value is not None}


def _merge(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Body:
    merged = dict(body)
    for name, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(body.get(name), Mapping)
        merged[name] = _merge(body[name], value) if nested else value
    return merged


def _finish(draft: Draft, seal: str) -> ModelReply:
    parts = [draft.text, draft.calls, draft.state, draft.id, draft.model]
    # Through UTF-16, which joins a pair that was split between events and replaces a lone half.
    encoded = json.dumps(parts, ensure_ascii=False).encode("utf-16", "surrogatepass")
    text, calls, state, response_id, model = json.loads(encoded.decode("utf-16", "replace"))
    return ModelReply(
        text=text,
        calls=[Call(**call | {"arguments": _arguments(call, draft)}) for call in calls],
        usage=draft.usage,
        stop=draft.stop,
        # Reasoning that was cut off is unsigned, or lacks the item that must follow it.
        native={"seal": seal, "state": state} if state and draft.stop == "end" else None,
        response_id=response_id,
        response_model=model,
    )


def _arguments(call: Mapping[str, str], draft: Draft) -> str:
    """A finished call with nothing written takes no arguments."""
    written = call["arguments"]
    return "{}" if draft.stop == "end" and not written.strip() else written
