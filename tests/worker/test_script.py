import asyncio
import threading

import pytest

from batonpass import Agent, Client, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.devserver import server
from tests.processes import free_port
from tests.waiting import eventually


@pytest.fixture
def port(monkeypatch, tmp_path):
    """A machine on which no server is set or running."""
    monkeypatch.setattr(server, "DEFAULT_PORT", free_port())
    monkeypatch.setattr(server, "DEFAULT_UI_PORT", free_port())
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return server.DEFAULT_PORT


async def test_a_script_uses_the_server_that_is_set_and_says_what_it_waits_for(
    temporal_address, monkeypatch, run_id, capsys
):
    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    agent = Agent("A", tools=[pay])
    model = ScriptedModel({"A": [call("pay"), "Paid."]})
    running = asyncio.create_task(agent.run("Pay", id=run_id, model=model))
    await eventually(lambda: f"`batonpass pending {run_id}`" in capsys.readouterr().err)
    run = (await Client.connect()).get(run_id)
    await run.approve((await run.pending())[0].id)
    assert (await running).output == "Paid."
    with pytest.raises(RunFailed, match="script for A"):
        await agent.run("Pay", model=ScriptedModel({}))


async def test_a_script_brings_a_server_and_takes_over_that_of_one_which_ends_first(port):
    first_has_begun, second_has_begun, first_has_ended = (threading.Event() for _ in range(3))

    def meeting(arrived, awaited):
        async def answer(request):
            arrived.set()
            await eventually(awaited.is_set, timeout=90)
            return request.messages[0].text

        return Agent("A", model=ScriptedModel({"A": answer}))

    async def first_script():
        agent = meeting(first_has_begun, second_has_begun)
        return await asyncio.gather(agent.run("one"), agent.run("two"))

    first = asyncio.create_task(asyncio.to_thread(asyncio.run, first_script()))
    first.add_done_callback(lambda _: first_has_ended.set())
    await eventually(first_has_begun.is_set, timeout=90)
    second = await meeting(second_has_begun, first_has_ended).run("three")
    assert [result.output for result in [*await first, second]] == ["one", "two", "three"]
    assert not server.is_listening(port)
