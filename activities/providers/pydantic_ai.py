"""`PydanticAI`: any pydantic-ai model as one of ours. The package is an extra, imported on use."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from pydantic_core import to_jsonable_python

from batonpass.activities.providers import failures, schemas
from batonpass.activities.providers.endpoint import redact
from batonpass.activities.providers.files import Base64, with_files
from batonpass.activities.providers.history import History, Item, Result, encode
from batonpass.activities.providers.reply import RawReply
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types import base
from batonpass.types.errors import ConfigError, ModelError
from batonpass.types.files import Attachment
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

if TYPE_CHECKING:
    from pydantic_ai import messages, models, settings

_SECRET_VARIABLE = re.compile("(KEY|KEY_ID|TOKEN|SECRET|PASSWORD)$|BEARER")


class PydanticAI:
    """A model that pydantic-ai calls, such as one on Bedrock or Vertex.

    Args:
        model: A pydantic-ai model object, or its name there, such as "mistral:mistral-large".
            A name is looked up when the model is first used, so it can be built without a key.
    """

    provider = "pydantic-ai"
    streams = True

    def __init__(self, model: models.Model | str) -> None:
        if not find_spec("pydantic_ai"):
            raise ConfigError(
                "PydanticAI needs the package pydantic_ai. "
                "Run: pip install 'batonpass[pydantic-ai]'"
            )
        self._model_or_name = model
        own_name = model if isinstance(model, str) else f"{model.system}:{model.model_name}"
        self.name = f"{self.provider}:{own_name}"

    @property
    def rate_limit_key(self) -> str | None:
        """A digest of the URL and the key, where the model's client shows them."""
        model = self._model_or_name
        if isinstance(model, str):
            return model
        key = getattr(getattr(model, "client", None), "api_key", None)
        return base.digest(model.base_url, key) if key and isinstance(key, str) else None

    def __repr__(self) -> str:
        return f"<PydanticAI {self.name}>"

    def check(self) -> None:
        """Raise `ConfigError` if the name is unknown, or a package or key is missing."""
        _ = self._model

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Make one attempt, and raise `ModelError` if it fails."""
        try:
            self.check()
        except ConfigError as error:
            raise ModelError(str(error)) from None
        try:
            return await self._attempt(request)
        except Exception as error:
            failure = _failure(error)
        # A new error, raised outside the handler, so that no chained one carries a secret.
        raise failures.for_history(self.name, redact(str(failure), self._secrets()), failure)

    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]:
        parts = [
            {
                "part_kind": "tool-return",
                "tool_name": result.name,
                "tool_call_id": result.call_id,
                "content": result.text,
                "outcome": "failed" if result.is_error else "success",
            }
            for result in results
        ]
        # Not every model of pydantic-ai's takes files in a tool's result.
        prompts: list[Any] = [
            [each.files_heading, *map(_file, each.files)] for each in results if each.files
        ]
        prompts += [*texts[:-1], [texts[-1], *map(_file, files)]] if files else texts
        parts += [{"part_kind": "user-prompt", "content": each} for each in prompts]
        return [{"kind": "request", "parts": parts}]

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        written = [
            {
                "part_kind": "tool-call",
                "tool_name": call.name,
                "tool_call_id": call.id,
                "args": call.arguments,
            }
            for call in calls
        ]
        if state and sum(map(_is_call, state["parts"])) == len(calls):
            rest = iter(written)
            parts = [part | next(rest) if _is_call(part) else part for part in state["parts"]]
            return [state | {"kind": "response", "parts": parts}]
        said = [{"part_kind": "text", "content": text}] if text else []
        return [{"kind": "response", "parts": said + written}]

    @cached_property
    def _model(self) -> models.Model:
        from pydantic_ai import UserError, models

        try:
            return models.infer_model(self._model_or_name)
        except (UserError, ImportError, ValueError) as error:
            raise ConfigError(f"{self.name} cannot be used: {error}") from None

    async def _attempt(self, request: ModelRequest) -> ModelReply:
        from pydantic_ai import ToolDefinition, messages, models

        instructions = request.instructions.strip()
        if request.output_schema is not None:
            instructions += "\n\n" + schemas.as_instructions(request.output_schema)
        tools = [schemas.acceptable(tool) for tool in request.tools]
        origin = [self.name]
        # Claude refuses its reasoning once anything before it has changed, whoever hosts it.
        if bound := "claude" in self.name.lower():
            origin += [instructions, encode([vars(tool) for tool in tools]).decode()]
        history = History.of(request, self, origin, bound=bound)
        transcript, digest = with_files(history.between(b"[", b"]"), request), history.digest()
        parameters = models.ModelRequestParameters(
            instruction_parts=[messages.InstructionPart(instructions)] if instructions else None,
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.parameters,
                    strict=False,
                )
                for tool in tools
            ],
        )
        said = messages.ModelMessagesTypeAdapter.validate_json(transcript)
        return _reply(await self._respond(request, said, parameters)).finish(digest)

    async def _respond(
        self,
        request: ModelRequest,
        said: list[messages.ModelMessage],
        parameters: models.ModelRequestParameters,
    ) -> messages.ModelResponse:
        from pydantic_ai import direct

        model, on_text = self._model, request.on_text
        options: dict[str, Any] = {
            "model_settings": _settings(request),
            "model_request_parameters": parameters,
        }
        if not (on_text and request.settings.stream):
            return await direct.model_request(model, said, **options)
        async with direct.model_request_stream(model, said, **options) as stream:
            async for event in stream:
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    on_text(event.part.content)
                elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    on_text(event.delta.content_delta)
        return stream.get()

    def _secrets(self) -> list[str]:
        """pydantic-ai does not say which credentials it sent, so these are the likely ones."""
        found = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
        found.append(getattr(getattr(self._model, "client", None), "api_key", ""))
        return [value for value in found if isinstance(value, str) and len(value) >= 8]


def _file(file: Attachment) -> Item:
    return {"kind": "binary", "media_type": file.media_type, "data": Base64(file)}


def _is_call(part: Item) -> bool:
    return bool(part["part_kind"] == "tool-call")


def _settings(request: ModelRequest) -> settings.ModelSettings:
    ours = request.settings
    theirs = {
        "temperature": ours.temperature,
        "top_p": ours.top_p,
        "max_tokens": ours.max_output_tokens,
        "parallel_tool_calls": False if request.tools and not ours.parallel_tool_calls else None,
        **ours.extra,
    }
    return cast("settings.ModelSettings", {k: v for k, v in theirs.items() if v is not None})


def _reply(response: messages.ModelResponse) -> RawReply:
    usage, reason = response.usage, response.finish_reason
    # pydantic-ai gives no finish reason for one that it does not know, but keeps the provider's.
    original = (response.provider_details or {}).get("finish_reason")
    if reason == "error" or (original and not reason):
        raise failures.stopped(original or reason)
    if response.state != "complete":
        raise failures.stopped(response.state)
    return RawReply(
        text=response.text or "",
        calls=[
            {
                "provider_id": call.tool_call_id,
                "name": call.tool_name,
                "arguments": call.args if isinstance(call.args, str) else call.args_as_json_str(),
            }
            for call in response.tool_calls
        ],
        usage=Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        ),
        stop="length" if reason == "length" else "refusal" if reason == "content_filter" else "end",
        announces_calls=reason == "tool_call",
        state=_state(response),
        id=response.provider_response_id,
        model=response.model_name,
    )


def _state(response: messages.ModelResponse) -> Item | None:
    """The parts to send back, if they hold reasoning or signatures that the transcript lacks."""
    kept = [part for part in response.parts if part.part_kind in ("thinking", "text", "tool-call")]
    if not any(part.part_kind == "thinking" or part.provider_details for part in kept):
        return None
    # A call's arguments are in the transcript already.
    parts = [to_jsonable_python(part, exclude={"args"}, exclude_none=True) for part in kept]
    names = {"provider_name": response.provider_name, "model_name": response.model_name}
    return {"parts": parts, **names}


def _failure(error: Exception) -> ModelError:
    from pydantic_ai import exceptions as theirs

    match error:
        case ModelError():
            return error
        case theirs.ModelContextWindowExceededError():
            return ModelError(str(error), context_overflow=True)
        case theirs.ModelQuotaExceededError():
            return ModelError(str(error))
        case theirs.ModelHTTPError():
            failure = failures.from_status(
                error.status_code, error.body or str(error), error.headers or {}
            )
            failure.retry_after = error.retry_after or failure.retry_after
            return failure
        case theirs.ModelRequestRejectedError() | theirs.ContentFilterError():
            return ModelError(str(error))
        case theirs.ModelAPIError():
            return ModelError(str(error), retryable=True, retry_after=error.retry_after)
        case theirs.UnexpectedModelBehavior():
            return ModelError(str(error), retryable=True)
    return ModelError(f"{type(error).__name__}: {error}")
