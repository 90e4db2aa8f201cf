import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from batonpass import (
    Agent,
    BatonpassError,
    Client,
    Run,
    RunNotFound,
    SyncClient,
    SyncRun,
    group,
    tool,
)
from batonpass.testing import ScriptedModel, call
from tests.processes import free_port


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


BILLING = Agent("Billing", tools=[refund])
TRIAGE = Agent("Triage", subagents=[BILLING.delegate])
MODEL = ScriptedModel(
    {
        "Triage": [call("Billing", input="Refund"), "Done."],
        "Billing": [call("refund", amount=5), lambda request: request.messages[-1].text],
    }
)


@pytest.fixture
async def settings(serve, temporal_address, tmp_path):
    """What a client needs to reach a worker that is running."""
    async with serve(TRIAGE, model=MODEL) as client:
        yield {
            "address": temporal_address,
            "task_queue": client.task_queue,
            "store": f"sqlite:///{tmp_path / 'store.db'}",
        }


@pytest.mark.parametrize(("blocking", "original"), [(SyncClient, Client), (SyncRun, Run)])
def test_it_has_every_method_with_the_same_parameters(blocking, original):
    def methods(kind):
        return {
            name: list(inspect.signature(method).parameters)
            for name, method in inspect.getmembers(kind, inspect.isfunction)
            if not name.startswith("_")
        }

    assert methods(blocking) == methods(original)


async def test_a_script_follows_a_run_from_start_to_end(settings, run_id):
    def script():
        client = SyncClient(**settings)
        run = client.start("Triage", "Help", id=run_id)
        [request] = run.wait()
        with pytest.raises(TimeoutError):
            run.wait(0.05, besides=[request.id])
        [child] = run.children()
        assert child.pending() == [request]
        client.get(run_id).approve(request.id, arguments={"amount": 3})
        assert run.result().tasks[0].output.endswith("refunded 3")
        events = list(run.events())
        assert list(run.events(after=events[0].id)) == events[1:] != []
        with pytest.raises(RunNotFound):
            client.get("no-such-run").result()

    await asyncio.to_thread(script)


async def test_threads_share_a_client_and_each_keeps_its_group_and_trace(settings):
    client = SyncClient(**settings)

    def view(number):
        span = trace.NonRecordingSpan(trace.SpanContext(number, 1, is_remote=False))
        with group(f"group-{number}"), trace.use_span(span):
            run = client.start("Billing", "Refund")
        run.approve(run.wait()[0].id, arguments={"amount": number})
        return run.id, run.result().output

    numbers = range(1, 5)
    with ThreadPoolExecutor(4) as threads:
        done = await asyncio.to_thread(list, threads.map(view, numbers))
    reader = await Client.connect(**settings)
    for number, (id, output) in zip(numbers, done, strict=True):
        origin = (await reader.temporal.get_workflow_handle(id).query("checkpoint"))["origin"]
        assert output.endswith(f"refunded {number}")
        assert origin["group"] == f"group-{number}"
        assert origin["traceparent"].startswith(f"00-{number:032x}-")


FORKING = """
import os, sys
import pytest
from batonpass import ConfigError, SyncClient

client = SyncClient(sys.argv[1], task_queue=sys.argv[2], store=sys.argv[3])

def in_a_child(work):
    sys.stdout.flush()
    if not (pid := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0

for _ in range(2):
    in_a_child(lambda: print(client.has_worker()))
run = client.start("Billing", "Refund")
in_a_child(lambda: print(pytest.raises(ConfigError, run.wait).value))
run.approve(run.wait()[0].id)
print(run.result().output)
"""


async def test_it_can_be_made_before_a_fork_and_says_so_if_it_was_also_used(settings):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING]
    done = await asyncio.to_thread(
        subprocess.run, [*command, *settings.values()], capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, done.stderr) == (0, "")
    first, second, refusal, output = done.stdout.splitlines()
    assert (first, second, output) == ("True", "True", "refunded 5")
    assert "Make the first call after the fork" in refusal


def test_it_can_be_made_while_the_server_is_down():
    client = SyncClient(f"127.0.0.1:{free_port()}")
    with pytest.raises(BatonpassError, match="No Temporal server answers"):
        client.start("Triage", "Help")
