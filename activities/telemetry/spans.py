"""Spans and metrics for model calls and tools, named as OpenTelemetry's GenAI conventions ask.

Only activities make them, so a replay adds none. Their parent is the agent's span, which
`worker/telemetry/agent_spans.py` exports once the agent has stopped.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from opentelemetry import context, metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio import activity

from batonpass.activities.telemetry import logs
from batonpass.agents.model import Model, ModelReply, ModelRequest
from batonpass.store.settings import setting
from batonpass.types.artifacts import as_text
from batonpass.types.base import explain, shorten
from batonpass.types.caller import Caller
from batonpass.types.messages import AssistantMessage, Message, ToolResult
from batonpass.types.tool_calls import ToolInput, ToolOutcome
from batonpass.types.usage import Usage

SCOPE = "batonpass"
CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
MAX_CONTENT_BYTES = 16 * 2**10
"""For each message, argument list and result. Collectors refuse a batch of over 4 MiB."""
MAX_MESSAGES = 20

Labels = dict[str, str]

_tracer, _meter = trace.get_tracer(SCOPE), metrics.get_meter(SCOPE)
_SECONDS = [0.01 * 2**power for power in range(17)]
_TOKENS = _meter.create_histogram(
    "gen_ai.client.token.usage",
    "{token}",
    "Tokens used by a model call",
    explicit_bucket_boundaries_advisory=[4**power for power in range(12)],
)
_COST = _meter.create_counter("batonpass.cost", "{USD}", "What model calls cost, in US dollars")
_UNPRICED = _meter.create_counter(
    "batonpass.unpriced_calls", "{call}", "Model calls whose cost is unknown"
)
_MODEL_SECONDS = _meter.create_histogram(
    "gen_ai.client.operation.duration",
    "s",
    "How long a model call took",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
_TOOL_SECONDS = _meter.create_histogram(
    "batonpass.tool.duration",
    "s",
    "How long a tool call took",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
ERRORS = _meter.create_counter("batonpass.errors", "{error}", "Failed calls and agents")
WAIT_SECONDS = _meter.create_histogram(
    "batonpass.request.wait",
    "s",
    "How long a request waited for a person",
    explicit_bucket_boundaries_advisory=[4**power for power in range(12)],
)

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_FINISHES = {"end": "stop", "length": "length", "refusal": "content_filter"}


@lru_cache(1024)
def under(traceparent: str) -> context.Context:
    """A context whose span is this one, or that has none if it is not valid."""
    return TraceContextTextMapPropagator().extract({"traceparent": traceparent}, context.Context())


def work_for(caller: Caller) -> None:
    """Put the rest of this activity's spans and log records, users' too, under its agent."""
    logs.run_and_agent.set(lambda: (caller.run_id, caller.agent))
    # Never detached, since an activity's task has a context of its own, which ends with it.
    context.attach(trace.set_span_in_context(trace.get_current_span(under(caller.span))))


def identify(caller: Caller) -> Labels:
    """What every span of an agent carries."""
    values = {
        "gen_ai.agent.name": caller.agent,
        "gen_ai.conversation.id": caller.conversation_id,
        "batonpass.run.id": caller.run_id,
        "batonpass.root.id": caller.root_id or caller.run_id,
        "batonpass.group.id": caller.group,
    }
    return {name: value for name, value in values.items() if value}


def cost_of(usage: Usage, name: str) -> dict[str, float]:
    """An attribute in US dollars, which is left out if the cost is unknown."""
    return {} if (cost := usage.cost) is None else {name: float(cost)}


def shows_content() -> bool:
    return setting(CONTENT_VARIABLE).lower() in ("true", "span_only", "span_and_event")


def mark_failed(span: trace.Span, labels: Labels, kind: str, cause: str) -> None:
    """An error's message counts as content, since it can quote anything."""
    labels["error.type"] = kind
    ERRORS.add(1, labels)
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, shorten(cause, 2000) if shows_content() else None)


@contextmanager
def chat(
    caller: Caller, model: Model, request: ModelRequest
) -> Iterator[Callable[[ModelReply], None]]:
    provider, _, name = model.name.partition(":")
    labels = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": caller.agent,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": name or provider,
    }

    def record(reply: ModelReply) -> None:
        usage = reply.usage
        _TOKENS.record(usage.input_tokens, labels | {"gen_ai.token.type": "input"})
        _TOKENS.record(usage.output_tokens, labels | {"gen_ai.token.type": "output"})
        if (cost := usage.cost) is None:
            _UNPRICED.add(1, labels)
        else:
            _COST.add(float(cost), labels)
        if span.is_recording():
            span.set_attributes(_of_reply(reply) | cost_of(usage, "batonpass.usage.cost"))

    title = f"chat {name or provider}"
    with _operation(title, trace.SpanKind.CLIENT, caller, labels, _MODEL_SECONDS) as span:
        if span.is_recording():
            span.set_attributes(_of_request(request))
        yield record


@contextmanager
def tool(call: ToolInput) -> Iterator[Callable[[ToolOutcome], None]]:
    labels = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": call.caller.agent,
        "gen_ai.tool.name": call.tool,
    }

    def record(outcome: ToolOutcome) -> None:
        if outcome.ask:
            span.set_attribute("batonpass.request.kind", outcome.ask.kind)
        if outcome.status != "ok":
            kind = "unknown_outcome" if outcome.status == "unknown" else "tool_error"
            mark_failed(span, labels, kind, outcome.ask.prompt if outcome.ask else outcome.text)
        elif span.is_recording() and shows_content() and not outcome.ask:
            span.set_attribute("gen_ai.tool.call.result", _bounded(outcome.text))

    title = f"execute_tool {call.tool}"
    with _operation(title, trace.SpanKind.INTERNAL, call.caller, labels, _TOOL_SECONDS) as span:
        if span.is_recording():
            ids = {"gen_ai.tool.call.id": _step_id(), "batonpass.idempotency_key": call.key}
            span.set_attributes({"gen_ai.tool.type": "function", **ids})
        if span.is_recording() and shows_content():
            span.set_attribute("gen_ai.tool.call.arguments", _bounded(as_text(call.arguments)))
        yield record


@contextmanager
def _operation(
    title: str, kind: trace.SpanKind, caller: Caller, labels: Labels, seconds: metrics.Histogram
) -> Iterator[trace.Span]:
    started = time.monotonic()
    span = _tracer.start_span(title, kind=kind, attributes=identify(caller) | labels)
    with trace.use_span(
        span, end_on_exit=True, record_exception=False, set_status_on_exception=False
    ):
        try:
            yield span
        except Exception as error:
            # A Temporal failure has its kind in `type`.
            name = getattr(error, "type", None)
            mark_failed(
                span,
                labels,
                name if isinstance(name, str) else type(error).__name__,
                explain(error),
            )
            raise
        finally:
            seconds.record(time.monotonic() - started, labels)


def _step_id() -> str:
    """This turn's number or this call's id, from an activity id such as `tool-3.1-1`."""
    return activity.info().activity_id.partition("-")[2].rpartition("-")[0]


def _of_request(request: ModelRequest) -> dict[str, Any]:
    values: dict[str, Any] = {
        "gen_ai.request.temperature": request.settings.temperature,
        "gen_ai.request.top_p": request.settings.top_p,
        "gen_ai.request.max_tokens": request.settings.max_output_tokens,
    }
    if shows_content():
        messages = [_message(each) for each in request.messages[-MAX_MESSAGES:]]
        values["gen_ai.system_instructions"] = as_text([_text(request.instructions)])
        values["gen_ai.input.messages"] = as_text(messages)
    return {name: value for name, value in values.items() if value is not None}


def _of_reply(reply: ModelReply) -> dict[str, Any]:
    finish = "tool_call" if reply.calls and reply.stop == "end" else _FINISHES[reply.stop]
    values: dict[str, Any] = {
        "gen_ai.response.id": reply.response_id,
        "gen_ai.response.model": reply.response_model,
        "gen_ai.response.finish_reasons": [finish],
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": reply.usage.cache_write_tokens,
    }
    if shows_content():
        # The ids that the calls will have in the transcript, in place of the provider's.
        numbered = enumerate(reply.calls, 1)
        calls = [call.model_copy(update={"id": f"{_step_id()}.{n}"}) for n, call in numbered]
        said = _message(AssistantMessage(text=reply.text, calls=calls))
        values["gen_ai.output.messages"] = as_text([said | {"finish_reason": finish}])
    return {name: value for name, value in values.items() if value is not None}


def _message(message: Message) -> dict[str, Any]:
    if isinstance(message, ToolResult):
        response = _bounded(message.text)
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": response}]
    else:
        parts = [_text(message.text)] if message.text else []
    if not isinstance(message, AssistantMessage):
        parts += [_text(f"[File {file.label}]") for file in message.files]
    else:
        parts += [
            {"type": "tool_call", "id": c.id, "name": c.name, "arguments": _bounded(c.arguments)}
            for c in message.calls
        ]
    return {"role": message.role, "parts": parts}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "content": _bounded(text)}


def _bounded(text: str) -> str:
    return shorten(text, MAX_CONTENT_BYTES)
