import asyncio
import subprocess
import sys
import threading

import pytest

from batonpass import Agent, Answer, Client, Refused, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker import script
from batonpass.worker.devserver import server
from tests.processes import free_port
from tests.refunds import refunder, refunds, told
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


async def test_a_script_can_return_at_a_suspension_and_go_on_later(temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    monkeypatch.setattr(script, "GRACE_SECONDS", 0)
    looks, is_working = [], script.is_working

    async def look(*arguments):
        looks.append(await is_working(*arguments))
        return looks[-1]

    @tool
    async def slow() -> str:
        await eventually(lambda: len(looks) > 2)
        return "finished"

    monkeypatch.setattr(script, "is_working", look)
    refund = refunder()
    model = ScriptedModel({"A": [[*refunds(1), call("slow")], refunds(2), "Paid."]})
    agent = Agent("A", tools=[refund, slow], model=model)
    first = await agent.run("Pay", wait=False)
    assert (first.status, first.requests[0].arguments["amount"]) == ("suspended", 1)
    with pytest.raises(Refused, match="unheard-of"):
        await agent.run(id=first.run_id, answers=[Answer(id="unheard-of", ok=True)])
    answers = [Answer(id=first.requests[0].id, ok=True)]
    second = await agent.run(id=first.run_id, answers=answers, wait=False)
    answers.append(Answer(id=second.requests[0].id, ok=True))
    result = await agent.run(id=first.run_id, answers=answers, wait=False)
    assert (result.status, result.output, refund.paid) == ("done", "Paid.", [1, 2])
    assert ("finished", False) in told(model, "A")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'Hi', model='nobody:model'", "nobody"),
        ("'Hi', model=ScriptedModel({})", "script for A"),
        ("'Hi', model=ScriptedModel({}), lable='x'", "lable"),
    ],
)
async def test_a_mistake_is_not_buried_in_our_frames(app, arguments, cause):
    source = f"""
import asyncio
from batonpass import Agent
from batonpass.testing import ScriptedModel
asyncio.run(Agent("A").run({arguments}))
"""
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-c", source],
        env=app.env,
        capture_output=True,
        encoding="utf-8",
    )
    frames = [line for line in done.stderr.splitlines() if line.lstrip(" |").startswith("File ")]
    ours = [line for line in frames if "/asyncio/" not in line and "<string>" not in line]
    assert len(ours) == 1 and cause in done.stderr.splitlines()[-1], done.stderr
