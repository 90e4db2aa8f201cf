"""What the wire formats share: settings, the course of one attempt, and safe errors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import httpx

from batonpass.activities.providers import deltas, failures, schemas, transport
from batonpass.activities.providers.connections import pool
from batonpass.activities.providers.endpoint import Endpoint
from batonpass.activities.providers.files import LIMITS, with_files
from batonpass.activities.providers.history import History, Item, Result, encode
from batonpass.activities.providers.presets import PRESETS
from batonpass.activities.providers.reply import RawReply
from batonpass.agents.file_limits import FileLimits
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.base import digest
from batonpass.types.errors import ConfigError, ModelError
from batonpass.types.files import Attachment
from batonpass.types.messages import Call

Body = dict[str, Any]

# What reading raises when an event is not of the shape that its format promises.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
# No context is smaller than this, so a shorter conversation cannot have been cut.
_SMALLEST_CONTEXT = 1024


class HttpModel(ABC):
    default_provider: ClassVar[str]
    path: ClassVar[str]
    messages_field: ClassVar[str] = "messages"
    streams = True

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
        self._preset = PRESETS[self._provider].for_model(self.model)
        self.file_limits = LIMITS.get(self._provider, FileLimits())
        """Which files this model is shown. Set it where a server takes more, or less."""
        self._api_key = api_key
        self._base_url = base_url
        self._http_client = http_client
        self._headers = dict(headers or {})
        self._structured_output = structured_output

    @property
    def name(self) -> str:
        return f"{self._provider}:{self.model}"

    @property
    def rate_limit_key(self) -> str | None:
        """A digest of the URL and the credentials. A user's own client may add others."""
        try:
            endpoint = self._endpoint
        except ConfigError:
            return None
        client = self._http_client and id(self._http_client)
        return digest(str(endpoint.url), sorted(endpoint.headers.multi_items()), client)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def check(self) -> None:
        """Raise `ConfigError` if the key is missing or the URL is malformed. Sends nothing."""
        _ = self._endpoint

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Make one attempt, and raise `ModelError` if it fails."""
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
        source = f"{self.name} at {endpoint.url.netloc.decode()}"
        raise failures.for_history(source, endpoint.redact(str(failure)), failure)

    @abstractmethod
    def body(self, request: ModelRequest, instructions: str, schema: schemas.Schema | None) -> Body:
        """The request without its transcript. Fields that are None are left out."""

    @abstractmethod
    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]: ...

    @abstractmethod
    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]: ...

    @abstractmethod
    async def read_stream(self, events: transport.Events, body: Body) -> RawReply:
        """Read up to the format's last event, and fail if it never comes."""

    @abstractmethod
    def read_whole(self, reply: Item, body: Body) -> RawReply:
        """Read a reply that came as one JSON object."""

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
        content = with_files(history.between(head, b"]}"), request)
        history_digest = history.digest()

        accept = transport.EVENT_STREAM if body.get("stream") else "application/json"
        headers = httpx.Headers({"Content-Type": "application/json", "Accept": accept})
        headers.update(self.format_headers(body))
        headers.update(endpoint.headers)
        async with nullcontext(self._http_client) if self._http_client else pool() as client:
            try:
                async with transport.post(
                    client, endpoint.url, headers, content, is_watched=bool(request.on_text)
                ) as sent:
                    if isinstance(sent, dict):
                        raw = self.read_whole(sent, body)
                    else:
                        events = deltas.passing_on(sent, self._preset.format, request.on_text)
                        raw = await self.read_stream(events, body)
                if self._preset.cuts_silently:
                    _check_all_was_read(request, raw.usage.input_tokens)
                return raw.finish(history_digest)
            except OSError:
                raise  # A refused certificate is also a ValueError.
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
        return History.of(request, self, origin, bound=bound)

    def _head(self, endpoint: Endpoint, request: ModelRequest) -> Body:
        enforces = self._structured_output
        if enforces is None:
            enforces = self._preset.structured_output and endpoint.is_default
        instructions, schema = request.instructions.strip(), None
        if request.output_schema is not None:
            schema = schemas.enforceable(request.output_schema) if enforces else None
            if schema is None:
                instructions += "\n\n" + schemas.as_instructions(request.output_schema)
        request = replace(request, tools=[schemas.acceptable(tool) for tool in request.tools])
        settings = request.settings
        body = {
            "model": self.model,
            "stream": settings.stream,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            **self.body(request, instructions.strip(), schema),
        }
        merged = _merge(body, settings.extra)
        if not merged["stream"]:
            merged["stream_options"] = None  # OpenAI refuses it without a stream.
        return {name: value for name, value in merged.items() if value is not None}


def _merge(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Body:
    merged = dict(body)
    for name, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(body.get(name), Mapping)
        merged[name] = _merge(body[name], value) if nested else value
    return merged


def _check_all_was_read(request: ModelRequest, input_tokens: int) -> None:
    """Every word takes at least one token, so fewer tokens than words means that some were cut."""
    texts = [request.instructions, *(message.text for message in request.messages)]
    words = sum(len(text.split()) for text in texts)
    if 0 < input_tokens < words and words > _SMALLEST_CONTEXT:
        raise ModelError(
            f"the server read only {input_tokens} tokens of {words} words, and dropped the rest. "
            "Give it a longer context, with OLLAMA_CONTEXT_LENGTH.",
            context_overflow=True,
        )
