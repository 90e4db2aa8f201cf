"""The wire contract, with nothing on the caller's side but the stock `temporal` command."""

import asyncio
import base64
import json
import subprocess

from jsonschema import validate

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.devserver.binary import temporal_binary
from tests.schemas import published, schemas
from tests.waiting import eventually


def decoded(payload):
    return json.loads(base64.b64decode(payload["data"]))


def test_the_published_schemas_are_current():
    assert published() == schemas(), "Run: python -m tests.schemas"


async def test_a_run_is_started_once_answered_and_retried_in_plain_json(
    serve, temporal_address, run_id
):
    calls, schema, program = [], published(), await temporal_binary()

    @tool(needs_approval=True, on_error="fail")
    def refund(amount: int) -> str:
        calls.append(amount)
        if len(calls) == 1:
            raise ConnectionError("bank is down")
        return "paid"

    async def temporal(*arguments):
        where = ["--address", temporal_address, "--workflow-id", run_id, "--output", "json"]
        # Its shorthand turns [] into null.
        command = [program, "workflow", *arguments, *where, "--no-json-shorthand-payloads"]
        return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)

    async def query(name):
        done = await temporal("query", "--name", name)
        assert done.returncode == 0, done.stderr
        return decoded(json.loads(done.stdout)["queryResult"]["payloads"][0])

    async def start(given, reuse):
        validate(given, schema["input"])
        options = ["--task-queue", client.task_queue, "--id-reuse-policy", reuse]
        return await temporal("start", "--type", "AgentRun", "--input", json.dumps(given), *options)

    async def ending():
        return json.loads((await temporal("result")).stdout)

    model = ScriptedModel({"A": [call("refund", amount=40), "Done."]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        given = {"agent": "A", "input": "go", "metadata": {"tenant": "acme"}}
        await start(given, "RejectDuplicate")
        [request] = await eventually(lambda: query("pending"))
        answer = {"id": request["id"], "ok": True, "by": "ops"}
        await temporal("signal", "--name", "answer", "--input", json.dumps(answer))
        assert (await ending())["status"] == "FAILED"

        await start(given, "RejectDuplicate")
        await start({"agent": "A", "checkpoint": await query("checkpoint")}, "AllowDuplicate")
        result = decoded((await ending())["result"])
        status = await query("status")

    assert (result["status"], result["output"], calls) == ("done", "Done.", [40, 40])
    assert len(model.requests) == 2
    seen = {"request": request, "answer": answer, "result": result, "status": status}
    for name, value in seen.items():
        validate(value, schema[name])
