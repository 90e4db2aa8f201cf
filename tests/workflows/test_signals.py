"""Answers as signals, from senders that have none of our code."""

import asyncio
import json
import subprocess

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from batonpass import Agent, RunFailed
from batonpass.testing import ScriptedModel
from batonpass.worker.devserver.binary import temporal_binary
from tests.refunds import by_amount, chain, chain_script, refunder, refunds, told
from tests.trees import count, histories
from tests.waiting import eventually, requests


def raw(data, encoding=b"json/plain"):
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


async def test_a_malformed_answer_is_listed_as_ignored_and_does_nothing_else(serve):
    refund = refunder()
    model = ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        id = request.id
        yes = {"id": id, "ok": True}
        cases = [
            *(([{"id": id, "ok": ok}], "valid boolean") for ok in ("false", "yes", 1, None, [])),
            ([{"id": id}], "ok: Field required"),
            ([{"ok": True}], "id: Field required"),
            ([{"id": [id], "ok": True}], "id: Input should be a valid string"),
            ([{"id": "0" * 12, "ok": True}], "no such request"),
            ([yes | {"always": "false"}], "always: Input should be a valid boolean"),
            ([yes | {"argumnets": {"amount": 0}}], "argumnets: Extra inputs"),
            ([yes | {"arguments": '{"amount": 0}'}], "arguments: Input should be"),
            ([yes | {"arguments": {"amount": None}}], "amount: Input should be a valid integer"),
            ([yes | {"arguments": {"amount": 0}, "always": True}], "single approval"),
            ([yes | {"data": "no"}], "takes no data"),
            ([yes | {"by": "x" * 201}], "by: String should have at most"),
            ([id], "should be an object"),
            ([json.dumps(yes)], "should be an object"),
            ([True], "should be an object"),
            ([[yes]], "should be an object"),
            ([], "got 0 payloads"),
            ([yes, yes], "got 2 payloads"),
            ([yes | {"arguments": {"amount": float("nan")}}], "not JSON"),
            ([None], "Invalid JSON"),
            ([raw(b"{ok: true")], "Invalid JSON"),
            ([raw(b"\xff\x00", b"no/such")], "Invalid JSON"),
            ([raw(b"[" * 10_000)], "Invalid JSON"),
        ]
        for arguments, _ in cases:
            await run.handle.signal("answer", args=arguments)
        await run.handle.signal("approve", yes)

        async def all_ignored():
            ignored = (await run.status()).ignored
            return ignored if len(ignored) > len(cases) else None

        # Those that a worker must check are listed later than they came.
        causes = [entry.cause for entry in await eventually(all_ignored)]
        for _, expected in [*cases, ([], "the signals are answer,")]:
            [found, *_] = [cause for cause in causes if expected in cause] or [expected]
            causes.remove(found)
        assert (await run.pending(), refund.paid) == ([request], [])

        await run.handle.signal("answer", yes)
        assert (await run.result()).output == "done"
        assert count(await histories(client, run.id), "workflow_task_failed") == 0
    assert refund.paid == [1]


async def test_a_yes_for_an_earlier_run_of_the_same_name_fits_no_later_one(serve, run_id):
    refund = refunder()
    model = ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go", id=run_id)
        [earlier] = await run.wait()
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        await client.temporal.start_workflow(
            "AgentRun", {"agent": "A", "input": "go"}, id=run_id, task_queue=client.task_queue
        )
        [later] = await run.wait()
        await run.handle.signal("answer", {"id": earlier.id, "ok": True})
        status = await run.status()
    assert (status.pending, refund.paid) == ([later], [])
    assert [entry.cause for entry in status.ignored] == [f"no such request: '{earlier.id}'"]


async def test_the_runs_of_a_cron_workflow_share_no_request_id(serve, run_id):
    model = ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refunder()]), model=model) as client:
        options = {"id": run_id, "task_queue": client.task_queue, "cron_schedule": "@every 1s"}
        await client.temporal.start_workflow("AgentRun", {"agent": "A", "input": "go"}, **options)
        run = client.get(run_id)
        [first] = await requests(run, 1)
        await run.approve(first.id)
        await eventually(lambda: len(model.requests) == 3)
        [second] = await requests(run, 1)
        await run.handle.terminate()
    assert first.id != second.id


async def test_temporals_own_command_starts_a_run_reads_its_requests_and_answers(
    serve, temporal_address, run_id
):
    async def temporal(verb, *options):
        command = [await temporal_binary(), "workflow", verb, "--workflow-id", run_id, *options]
        command += ["--address", temporal_address, "--output", "json"]
        return await asyncio.to_thread(subprocess.check_output, command)

    refund, model = refunder(), chain_script(refunds(1, 2, 3))
    async with serve(chain(refund), model=model) as client:
        start = ["--type", "AgentRun", "--task-queue", client.task_queue]
        await temporal("start", *start, "--input", '{"agent": "Top", "input": "go"}')
        asked = by_amount(await requests(client.get(run_id), 3))
        [listed] = json.loads(await temporal("query", "--type", "pending"))["queryResult"]
        assert [(each["id"], each["path"], each["arguments"]) for each in listed] == [
            (request.id, request.path, request.arguments) for request in asked.values()
        ]
        for amount, answer in [
            (3, {"ok": False, "reason": "No"}),
            (3, {"ok": True}),
            (2, {"ok": True, "arguments": {"amount": 20}, "by": "ops"}),
            (1, {"ok": True}),
        ]:
            payload = json.dumps({"id": asked[amount].id, **answer})
            await temporal("signal", "--name", "answer", "--input", payload)
        result = json.loads(await temporal("result"))["result"]
    assert (result["status"], sorted(refund.paid)) == ("done", [1, 20])
    assert [decision["ok"] for decision in result["decisions"]] == [False, True, True]
    assert told(model, "Leaf")[2][0].endswith("rejected: No")


async def test_an_answer_that_is_signalled_to_a_child_reaches_the_root(serve):
    refund = refunder()
    async with serve(chain(refund), model=chain_script(refunds(5))) as client:
        run = await client.start("Top", "Go.")
        [request] = await run.wait()
        child = client.temporal.get_workflow_handle(request.run_id)
        await child.signal("answer", {"id": request.id, "ok": True, "by": "ada"})
        [decision] = (await run.result()).decisions
    assert (refund.paid, decision.by) == ([5], "ada")


async def test_an_ignored_answer_keeps_its_author(serve):
    async with serve(chain(refunder()), model=chain_script(refunds(5))) as client:
        run = await client.start("Top", "Go.")
        await run.wait()
        for answer in (
            {"id": "none", "ok": True, "by": "ada"},
            {"ok": "yes", "by": "bo"},
            {"by": 1},
        ):
            await run.handle.execute_update("answer", answer)
        assert [each.by for each in (await run.status()).ignored] == ["ada", "bo", None]
