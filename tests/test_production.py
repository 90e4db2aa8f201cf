"""Workers as they are deployed: behind TLS, and on more than one task queue."""

from contextlib import nullcontext

import httpx
import pytest

from batonpass import Agent, BatonpassError, Client, Plugin, ToolContext, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests import trees
from tests.gateway import gateway
from tests.waiting import eventually

API_KEY = "temporal-key-5e1f"
APP = """
import logging
from batonpass import Agent
from batonpass.testing import ScriptedModel

logging.basicConfig(level="DEBUG")
greeter = Agent("Greeter", model=ScriptedModel({"Greeter": ["Hello."]}))
"""


async def test_tls_and_an_api_key_come_from_the_environment(app, temporal_address, monkeypatch):
    async def readiness():
        port = worker.args[worker.args.index("--ready-port") + 1]
        async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
            return (await http.get(f"http://127.0.0.1:{port}/ready")).status_code

    app.write(APP)
    async with gateway(temporal_address, API_KEY) as (gate, variables):
        worker = await app.start(**variables)
        for name, value in (app.env | variables).items():
            monkeypatch.setenv(name, value)
        client = await Client.connect()
        run = await client.start("Greeter", "Hi")
        assert (await run.result()).output == "Hello."
        assert API_KEY not in (await run.handle.fetch_history()).to_json() + app.output(worker)

        monkeypatch.setenv("TEMPORAL_API_KEY", "expired-key")
        with pytest.raises(BatonpassError, match="TEMPORAL_API_KEY") as refusal:
            await Client.connect()
        assert "expired-key" not in str(refusal.value)
        monkeypatch.delenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA")
        with pytest.raises(BatonpassError, match="TEMPORAL_TLS"):
            await Client.connect()

        gate.is_down = True
        assert await readiness() == 503
        gate.is_down = False
        assert await readiness() == 200


async def test_a_tool_waits_for_a_worker_on_its_own_task_queue(serve, temporal_address, run_id):
    queue = f"gpu-{run_id}"

    @tool(task_queue=queue)
    def render(ctx: ToolContext) -> str:
        return f"{ctx.artifacts['scene'].value} on {ctx.resources}"

    async def is_queued():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return [each for each in pending if each.activity_type.name == "batonpass.tool"]

    artist = Agent("Artist", tools=[render])
    model = ScriptedModel({"Artist": [call("render"), "Done."]})
    async with serve(artist, model=model) as client:
        run = await client.start("Artist", "Draw", artifacts={"scene": "a teapot"})
        await eventually(is_queued)
        other = Client(client.temporal, queue, client.store)
        async with serving(other, Plugin([artist], resources=lambda: nullcontext("the GPU"))):
            await run.result()
    assert trees.results(model.requests[-1]) == [("a teapot on the GPU", False)]
