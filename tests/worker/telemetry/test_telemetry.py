"""Each worker is a process of its own, since a process can set its providers only once."""

import asyncio
import json
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from batonpass import ConfigError, RunFailed, group
from batonpass.activities.telemetry.spans import CONTENT_VARIABLE
from batonpass.worker.telemetry import exporters
from tests import trees
from tests.model_server import API_KEY, ModelServer, Reply, Status, ToolCall, in_order
from tests.otlp import Receiver

STORY = """
import logging
from opentelemetry import trace
from batonpass import Agent, ModelError, Plugin, Price, tool
from batonpass.testing import ScriptedModel, call

@tool
def look(order: str) -> str:
    with trace.get_tracer("shop").start_as_current_span("SELECT"):
        logging.getLogger("shop").warning("Looking")
    return "classified result"

@tool
def jam() -> str:
    raise OSError("classified error")

@tool(needs_approval=True)
def refund(order: str) -> str:
    return "classified receipt"

looks = [call("look", order="classified argument")] * 3
billing = Agent("Billing", instructions="classified instructions", tools=[look, refund])
triage = Agent("Triage", tools=[look, jam], subagents=[billing.delegate])
doomed = Agent("Doomed")
model = ScriptedModel({
    "Triage": [*looks, call("jam"), call("Billing", input="classified"), *looks, "classified"],
    "Billing": [*looks, call("refund", order="classified"), "classified answer"],
    "Doomed": [ModelError("classified failure")],
})
prices = {model.name: Price(input=3, output=15)}
plugin = Plugin([triage, doomed], model=model, prices=prices, max_history_events=40)
"""
STORY_SPANS = {
    "invoke_agent Triage": 1,
    "invoke_agent Billing": 1,
    "chat model": 14,
    "execute_tool look": 9,
    "SELECT": 9,
    "execute_tool jam": 1,
    "wait_for_approval refund": 1,
    "execute_tool refund": 1,
}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def names(spans):
    """A child has one more span each time that its parent's continue-as-new pauses it."""
    assert len({span.id for span in spans}) == len(spans)
    return Counter(s.name for s in spans if s.attributes.get("batonpass.status") != "paused")


def lineage(spans):
    """Each span's name and agent, with its parent's name."""
    by_id = {span.id: span.name for span in spans}
    return {(s.name, s.attributes.get("gen_ai.agent.name"), by_id.get(s.parent)) for s in spans}


@pytest.mark.slow
async def test_one_trace_spans_a_suspension_a_restart_and_continue_as_new(app, receiver):
    app.write(STORY)
    app.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    service = TracerProvider(shutdown_on_exit=False)
    service.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
    client = await app.client()
    with service.get_tracer("web").start_as_current_span("POST /tickets"), group("batch-7"):
        run = await client.start("Triage", "classified input", metadata={"tenant": "classified"})

    first = await app.start()
    [request] = await run.wait()
    await app.stop(first)
    await run.handle.signal("answer", {"id": request.id, "ok": True, "reason": "classified"})
    second = await app.start()
    result = await run.result()
    doomed = await client.start("Doomed", "classified")
    with pytest.raises(RunFailed):
        await doomed.result()
    await app.stop(second)

    executions = Counter(each.workflow_id for each in await trees.histories(client, run.id))
    assert len(executions) == 2 and min(executions.values()) > 1
    [call] = [span for span in receiver.spans if span.name == "POST /tickets"]
    spans = [span for span in receiver.spans if span.trace == call.trace and span != call]
    assert names(spans) == STORY_SPANS
    assert lineage([call, *spans]) == {
        ("POST /tickets", None, None),
        ("invoke_agent Triage", "Triage", "POST /tickets"),
        ("chat model", "Triage", "invoke_agent Triage"),
        ("execute_tool look", "Triage", "invoke_agent Triage"),
        ("execute_tool jam", "Triage", "invoke_agent Triage"),
        ("invoke_agent Billing", "Billing", "invoke_agent Triage"),
        ("chat model", "Billing", "invoke_agent Billing"),
        ("execute_tool look", "Billing", "invoke_agent Billing"),
        ("wait_for_approval refund", "Billing", "invoke_agent Triage"),
        ("execute_tool refund", "Billing", "invoke_agent Billing"),
        ("SELECT", None, "execute_tool look"),
    }
    starts = {span.id: span.start for span in [call, *spans]}
    assert [span.name for span in spans if span.start < starts[span.parent]] == []
    ours = [span for span in spans if span.name != "SELECT"]
    assert {
        (span.service, span.attributes["batonpass.group.id"], span.attributes["batonpass.root.id"])
        for span in ours
    } == {("batonpass", "batch-7", run.id)}

    errors = {(s.name, s.attributes["error.type"]) for s in receiver.spans if s.is_error}
    assert errors == {
        ("execute_tool jam", "tool_error"),
        ("chat model", "ModelError"),
        ("invoke_agent Doomed", "RunFailed"),
    }
    assert sum(point.as_int for _, point in receiver.points("batonpass.errors")) == 3
    assert b"classified" not in receiver.raw

    cost = pytest.approx(float(result.usage.cost))
    assert sum(point.as_double for _, point in receiver.points("batonpass.cost")) == cost != 0
    assert sum(span.attributes.get("batonpass.usage.cost", 0) for span in spans) == cost
    [root] = [span for span in spans if span.name == "invoke_agent Triage"]
    assert root.attributes["batonpass.usage.total_cost"] == cost

    tokens = Counter()
    for labels, point in receiver.points("gen_ai.client.token.usage"):
        tokens[labels["gen_ai.token.type"]] += point.sum
    assert tokens == {"input": result.usage.input_tokens, "output": result.usage.output_tokens}
    assert sum(s.attributes.get("gen_ai.usage.input_tokens", 0) for s in ours) == tokens["input"]
    for name, count in {"gen_ai.client.operation": 15, "batonpass.tool": 11}.items():
        assert sum(point.count for _, point in receiver.points(f"{name}.duration")) == count
    [(labels, waited)] = receiver.points("batonpass.request.wait")
    [decision] = result.decisions
    assert (labels["batonpass.request.outcome"], waited.count) == ("approved", 1)
    assert waited.sum == pytest.approx((decision.at - request.opened_at).total_seconds())

    assert f"shop: [run={run.id!r} agent='Triage'] Looking" in app.output(first)
    assert f"shop: [run={request.run_id!r} agent='Billing'] Looking" in app.output(first)


OWN_PROVIDER = """
import asyncio
from contextlib import suppress
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from temporalio.client import WorkflowFailureError
from temporalio.contrib.opentelemetry import TracingInterceptor
from temporalio.worker import Worker

from app import plugin
from batonpass import Client
from batonpass.worker.telemetry import exporters

provider = TracerProvider(resource=Resource({"service.name": "shop"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

async def main():
    client = await Client.connect()
    for cached in (100, 0):
        options = {"task_queue": client.task_queue, "max_cached_workflows": cached}
        async with Worker(client.temporal, plugins=[plugin], **options):
            run = await client.start("Triage", "Help", group=f"cache-{cached}")
            await run.approve((await run.wait())[0].id)
            await run.result()

    traced = await Client.connect(interceptors=[TracingInterceptor()])
    async with Worker(client.temporal, plugins=[plugin], task_queue=client.task_queue):
        start = {"agent": "Doomed", "input": "Help"}
        options = {"id": client.task_queue, "task_queue": client.task_queue}
        with suppress(WorkflowFailureError):
            await traced.temporal.execute_workflow("AgentRun", start, **options)
        unsampled = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))
        with trace.use_span(unsampled):
            await (await client.start("Doomed", "Help")).wait()

with exporters.configured():
    asyncio.run(main())
"""


@pytest.mark.slow
async def test_an_own_provider_gets_the_same_spans_with_the_cache_on_and_off(app, receiver):
    app.write(STORY)
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-c", OWN_PROVIDER],
        cwd=app.folder,
        env=app.env | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/v1/traces"},
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert done.returncode == 0, done.stderr
    spans = receiver.spans
    *roots, plain = [span for span in spans if not span.parent]
    assert [root.attributes["batonpass.group.id"] for root in roots] == ["cache-100", "cache-0"]
    for root in roots:
        assert names([span for span in spans if span.trace == root.trace]) == STORY_SPANS
    assert lineage([span for span in spans if span.trace == plain.trace]) == {
        ("StartWorkflow:AgentRun", None, None),
        ("invoke_agent Doomed", "Doomed", "StartWorkflow:AgentRun"),
        ("chat model", "Doomed", "invoke_agent Doomed"),
    }
    assert {span.trace for span in spans} == {span.trace for span in [*roots, plain]}
    assert {span.service for span in spans} == {"shop"}
    assert receiver.received["/v1/metrics"] == []


WITH_A_KEY = """
import logging
from batonpass import Agent, tool

logging.basicConfig(level="DEBUG")

@tool
def look(order: str, ctx) -> str:
    return ctx.ask("Has it left?")

support = Agent("Support", instructions="Be brief.", tools=[look], model="openai-chat:small")
"""


async def test_content_is_exported_on_request_and_an_api_key_never(app, receiver):
    app.write(WITH_A_KEY)
    quoting = {"error": {"message": f"Incorrect API key provided: {API_KEY}"}}
    replies = in_order(Reply(calls=[ToolCall("look", {"order": "A1"})]), Status(401, quoting))
    client = await app.client()
    with ModelServer(replies) as server:
        # As an env file from Windows leaves them.
        options = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{receiver.url}\r", CONTENT_VARIABLE: "true\r"}
        worker = await app.start(**server.env, **options)
        run = await client.start("Support", "Where is A1?")
        await run.answer((await run.wait())[0].id, "shipped")
        with pytest.raises(RunFailed, match=r"Support failed in turn 2: .*Incorrect API key"):
            await run.result()
        await app.stop(worker)

    asked, suspended, waited, looked, refused, _ = sorted(receiver.spans, key=lambda s: s.end)
    assert suspended.attributes["batonpass.request.kind"] == "input"
    assert (suspended.is_error, waited.is_error, waited.name) == (
        False,
        False,
        "wait_for_input look",
    )
    assert (asked.name, asked.attributes["gen_ai.provider.name"]) == ("chat small", "openai")
    assert json.loads(asked.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Where is A1?"}]}
    ]
    assert "Be brief." in asked.attributes["gen_ai.system_instructions"]
    assert json.loads(asked.attributes["gen_ai.output.messages"])[0]["parts"][0]["name"] == "look"
    assert json.loads(looked.attributes["gen_ai.tool.call.arguments"]) == {"order": "A1"}
    assert looked.attributes["gen_ai.tool.call.result"] == "shipped"
    assert "Incorrect API key" in refused.message
    [made] = json.loads(asked.attributes["gen_ai.output.messages"])
    _, repeated, result = json.loads(refused.attributes["gen_ai.input.messages"])
    ids = [message["parts"][0]["id"] for message in (made, repeated, result)]
    assert [*ids, looked.attributes["gen_ai.tool.call.id"]] == ["1.1"] * 4
    assert len(looked.attributes["batonpass.idempotency_key"]) == 32

    events = [event for each in await trees.histories(client, run.id) for event in each.events]
    history = b"".join(event.SerializeToString() for event in events)
    for place in (history, receiver.raw, app.output(worker).encode()):
        assert b"401" in place
        assert API_KEY.encode() not in place


@pytest.mark.parametrize(
    ("variable", "value", "remedy"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "http/protobuf or grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkn", "correct OTEL_TRACES_EXPORTER"),
    ],
)
def test_a_mistaken_variable_is_named(monkeypatch, receiver, variable, value, remedy):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=remedy), exporters.configured():
        pass
