"""The `invoke_agent` span and the waits for people, seen from around the workflow.

An agent's span may last weeks and move between workers, so no process holds it open. Its id is
fixed beforehand, for activities and children to name as their parent, and whichever worker sees
the agent stop exports it whole. Headers carry its parent to a child, and its start across
continue-as-new. Nothing here adds a command, so a history replays with or without it.
"""

import asyncio
import copy
import json
import sys
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn

from opentelemetry import trace
from temporalio import worker, workflow
from temporalio.api.common.v1 import Payload

from batonpass.activities.telemetry import logs, spans
from batonpass.types.base import digest
from batonpass.types.redaction import log_error
from batonpass.types.requests import Decision
from batonpass.types.start import WORKFLOW
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait

HEADER = "batonpass-trace"
TEMPORAL_HEADER = "_tracer-data"
"""Where the tracing interceptors of Temporal's SDKs put the calling client's or workflow's span."""

# An application's span processor may block, which a workflow task must not.
_exporting = ThreadPoolExecutor(1, thread_name_prefix="batonpass-spans")
# The ids of recent spans, so that none is exported twice. The server has a workflow task done
# again if a signal came meanwhile, and the SDK does not count that as a replay.
_exported: deque[int] = deque(maxlen=1_000)


class AgentSpans(worker.Interceptor):
    def __init__(self) -> None:
        logs.label_records()

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


def drain() -> None:
    """Wait until the spans of all agents that have stopped are with the provider."""
    _exporting.submit(lambda: None).result()


@dataclass
class _Span:
    """A span that has ended, with ids of our choosing. It is also the tracer's id generator."""

    name: str
    parent: str
    trace_id: int
    span_id: int
    start: int
    end: int
    attributes: dict[str, Any] = field(default_factory=dict)

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False

    def export(self, measure: Callable[[trace.Span], None]) -> None:
        if self.span_id in _exported:
            return
        _exported.append(self.span_id)
        try:
            # The API has no way to choose an id. A copy leaves the application's tracer alone.
            tracer = copy.copy(_tracer())
            tracer.id_generator = self
            parent = spans.under(self.parent)
            span = tracer.start_span(
                self.name, parent, attributes=self.attributes, start_time=self.start
            )
            measure(span)
            span.end(self.end)
        except Exception as error:
            log_error(error, "The span %s was not exported", self.name)


class _Inbound(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self.is_agent = outbound.info().workflow_type == WORKFLOW
        super().init(_Outbound(outbound, self) if self.is_agent else outbound)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        if not self.is_agent:
            return await super().execute_workflow(input)
        execution: Execution = workflow.instance().execution
        self._join_trace(execution, input.headers)
        logs.run_and_agent.set(lambda: (execution.id, execution.state.agent))
        self.reported = len(execution.state.approvals.decisions)
        self.watching = asyncio.create_task(self._watch_requests())
        try:
            return await super().execute_workflow(input)
        finally:
            # An eviction from the cache passes here too, as a replay. So does the garbage
            # collector, outside the workflow, for the runs that a stopped worker had cached.
            collected = isinstance(sys.exception(), GeneratorExit)
            if execution.ending and not collected and not workflow.unsafe.is_replaying():
                self._report_waits()
                if execution.ending.status != "continue":
                    self._report_agent(execution.ending.status, execution.ending.reason or "")

    def _join_trace(self, execution: Execution, headers: Mapping[str, Payload]) -> None:
        header = _read(headers, HEADER)
        candidates = (
            header.get("parent"),
            execution.state.origin.traceparent,
            _read(headers, TEMPORAL_HEADER).get("traceparent"),
        )
        self.execution = execution
        self.parent = next((c for c in candidates if isinstance(c, str) and _ids(c).is_valid), "")
        started = header.get("started")
        begun = _nanoseconds(workflow.info().workflow_start_time)
        self.started = started if isinstance(started, int) else begun
        own = _ids(execution.span)
        if self.parent:
            trace_id, flags = _ids(self.parent).trace_id, int(_ids(self.parent).trace_flags)
        else:
            trace_id, flags = own.trace_id, int(_is_sampled(own.trace_id, self._name()))
        execution.span = f"00-{trace_id:032x}-{own.span_id:016x}-{flags:02x}"

    def _name(self) -> str:
        return f"invoke_agent {self.execution.state.first_agent}".strip()

    async def _watch_requests(self) -> None:
        while self.execution.is_root:
            await wait(lambda: len(self.execution.state.approvals.decisions) != self.reported)
            self._report_waits()

    def _report_waits(self) -> None:
        decisions = self.execution.state.approvals.decisions
        fresh, self.reported = decisions[self.reported :], len(decisions)
        for decision in () if workflow.unsafe.is_replaying() else fresh:
            at_once = decision.how == "always" and decision.at == decision.request.opened_at
            if decision.how != "answerer" and not at_once:
                self._report_wait(decision)

    def _report_wait(self, decision: Decision) -> None:
        request = decision.request
        verdict = "approved" if decision.ok else "rejected"
        labels = {
            "gen_ai.agent.name": request.agent,
            "gen_ai.tool.name": request.tool,
            "batonpass.request.kind": request.kind,
            "batonpass.request.outcome": (
                verdict if decision.how in ("answered", "always") else decision.how
            ),
        }
        asker = {"batonpass.run.id": request.run_id, "batonpass.request.id": request.id}
        span = _Span(
            f"wait_for_{request.kind} {request.tool}",
            self.execution.span,
            _ids(self.execution.span).trace_id,
            int(digest(self.execution.span, request.id, request.opened_at, length=16), 16),
            _nanoseconds(request.opened_at),
            _nanoseconds(decision.at),
            spans.identify(self.execution.caller()) | labels | asker,
        )
        seconds = max((decision.at - request.opened_at).total_seconds(), 0)
        _exporting.submit(span.export, lambda _: spans.WAIT_SECONDS.record(seconds, labels))

    def _report_agent(self, status: str, reason: str) -> None:
        state, own = self.execution.state, _ids(self.execution.span)
        labels = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": state.first_agent}
        outcome = {
            "gen_ai.provider.name": "batonpass",
            "batonpass.status": status,
            "batonpass.last_agent": state.agent,
        }
        # Under another name than a call's, so that a sum over spans counts nothing twice.
        cost = spans.cost_of(state.budget.usage, "batonpass.usage.total_cost")
        attributes = spans.identify(self.execution.caller()) | labels | outcome | cost
        times = self.started, workflow.time_ns()
        span = _Span(self._name(), self.parent, own.trace_id, own.span_id, *times, attributes)

        def measure(span: trace.Span) -> None:
            if status == "failed":
                spans.mark_failed(span, labels, "RunFailed", reason)

        _exporting.submit(span.export, measure)


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, agent: _Inbound) -> None:
        super().__init__(next)
        self.agent = agent

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        input.headers = {**input.headers, **_header(parent=self.agent.execution.span)}
        return await super().start_child_workflow(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        header = _header(parent=self.agent.parent, started=self.agent.started)
        input.headers = {**input.headers, **header}
        super().continue_as_new(input)


def _header(**fields: Any) -> dict[str, Payload]:
    return {HEADER: Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(fields).encode())}


def _read(headers: Mapping[str, Payload], name: str) -> dict[str, Any]:
    with suppress(KeyError, ValueError):
        if isinstance(fields := json.loads(headers[name].data), dict):
            return fields
    return {}


def _ids(traceparent: str) -> trace.SpanContext:
    return trace.get_current_span(spans.under(traceparent)).get_span_context()


def _tracer() -> Any:
    tracer = trace.get_tracer(spans.SCOPE)
    # The provider of Temporal's OpenTelemetry plugin wraps the SDK's tracer.
    return getattr(tracer, "_tracer", tracer)


def _is_sampled(trace_id: int, name: str) -> bool:
    """For a trace that begins here. A worker that exports nothing leaves it open for others."""
    sampler = getattr(_tracer(), "sampler", None)
    return (
        not sampler or sampler.should_sample(spans.under(""), trace_id, name).decision.is_sampled()
    )


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000
