"""During an upgrade, a released client or worker meets today's."""

import asyncio
import base64
import os
import subprocess
import sys

import pytest

from batonpass import NoWorker, RunFailed
from tests.held import turn_of
from tests.releases import shop
from tests.releases.code import ROOT
from tests.releases.visit import REFUNDED, start_list_answer_and_read
from tests.waiting import eventually

pytestmark = pytest.mark.slow


async def python(*arguments, env):
    command = [sys.executable, *arguments]
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_the_released_code_is_imported_even_in_the_checkout(old):
    script = "import batonpass.workflows as w; print(w.__file__)"
    path = await python("-c", script, env=os.environ | old)
    assert path.startswith(old["PYTHONPATH"].split(os.pathsep)[0])


async def test_an_old_client_starts_lists_answers_and_reads_with_a_new_worker(app, old):
    await app.start(app=shop.__file__)
    run_id = await python("-m", "tests.releases.visit", env=app.env | old)
    assert (await (await app.client()).get(run_id.strip()).result()).output == REFUNDED


async def test_an_old_command_line_lists_and_approves_with_a_new_worker(app, cli, old):
    await app.start(app=shop.__file__)
    client = await app.client()
    run = await client.start("Triage", "Refund.", user="ada", label=app.folder.name)
    [request] = await eventually(lambda: client.pending(label=app.folder.name))

    assert request.id in (await cli("pending", "--label", app.folder.name, **old)).stdout
    approved = await cli("approve", run.id, request.id, **old)
    assert approved.returncode == 0, approved.stderr
    assert (await run.result()).output == REFUNDED


async def test_a_new_client_works_with_an_old_worker(app, old):
    await app.start(app=shop.__file__, **old)
    client = await app.client()
    run = await start_list_answer_and_read(client)
    transcript = await run.transcript()
    assert [message.role for message in transcript] == ["user", "assistant", "tool", "assistant"]
    events = [event async for event in run.events()]
    assert (events[-1].type, events[-1].output) == ("ended", REFUNDED)

    fork = await run.fork(1)
    [request] = await fork.wait()
    await fork.send("Refund.", wake=False)  # Read after the retry, it leads to a second request.
    await fork.cancel()
    with pytest.raises(RunFailed):
        await fork.result()

    await fork.retry()
    assert [again.id for again in await fork.wait()] == [request.id]
    await fork.reject(request.id, "No.")
    [second] = await fork.wait(besides=[request.id])
    await fork.approve(second.id, arguments={"amount": 4})
    assert "refunded 4 for ada" in (await fork.result()).output
    await client.store.close()


async def test_a_run_that_waits_on_an_old_worker_finishes_on_a_new_one(app, old):
    worker = await app.start(app=shop.__file__, **old)
    client = await app.client()
    run = await client.start("Triage", "Refund.", user="ada", conversation_id="chat")
    [request] = await run.wait()
    await app.kill(worker)

    await app.start(app=shop.__file__)
    await run.approve(request.id)
    result = await run.result()
    assert (result.output, result.usage.tool_calls) == (REFUNDED, 3)
    await client.store.close()


async def test_turns_pass_between_old_and_new_workers_whichever_queue_they_were_on(app, old):
    app.write("""
        import asyncio, pathlib
        from batonpass import Agent, Plugin, tool
        from batonpass.testing import ScriptedModel, call

        @tool(needs_approval=True)
        def pay() -> str:
            return "Paid."

        async def think(request):
            while not pathlib.Path("go").exists():
                await asyncio.sleep(0.05)
            return call("pay")

        model = ScriptedModel({"A": [think, "Done."]})
        plugin = Plugin([Agent("A", tools=[pay], model=model)], max_model_calls=4)
    """)
    client, runs, workers = await app.client(), [], []
    for code, queue in ((old, client.task_queue), ({}, f"{client.task_queue}/turns")):
        for worker in workers:
            await app.kill(worker)
        workers.append(await app.start(**code))
        runs.append(await client.start("A", "Go"))
        assert (await turn_of(runs[-1])).activity_options.task_queue.name == queue
    (app.folder / "go").touch()
    waiting = [(run, *await run.wait()) for run in runs]

    await app.start(**old)
    together = [await client.start("A", "Go") for _ in range(4)]
    waiting += [(run, *await run.wait()) for run in together]
    await app.kill(workers[-1])
    for run, request in waiting:
        await run.approve(request.id)
    assert [(await run.result()).output for run, _ in waiting] == ["Done."] * 6
    await client.store.close()


async def test_keyed_search_attributes_replay_on_an_old_worker_and_back(app, old, monkeypatch):
    keys = {"BATONPASS_ENCRYPTION_KEYS": base64.b64encode(b"k" * 32).decode()}
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", keys["BATONPASS_ENCRYPTION_KEYS"])
    worker = await app.start(app=shop.__file__, **keys)
    client, label = await app.client(), app.folder.name
    runs = []
    for code in (old, {}):
        runs.append(await client.start("Triage", "Refund.", user="ada", label=label))
        await runs[-1].wait()
        await app.kill(worker)
        worker = await app.start(app=shop.__file__, **keys, **code)
        [request] = await eventually(lambda: client.pending(label=label))
        await runs[-1].approve(request.id)
        assert (await runs[-1].result()).output == REFUNDED
    assert {each.id for each in await client.list(label=label)} == {run.id for run in runs}
    await client.store.close()


@pytest.mark.parametrize("key", ["", base64.b64encode(b"k" * 32).decode()], ids=["plain", "keyed"])
async def test_waiting_and_answering_outlast_an_old_worker_that_cannot_replay_the_run(
    app, old, monkeypatch, key
):
    app.write("""
        import asyncio
        from batonpass import Agent, tool
        from batonpass.testing import ScriptedModel, call

        # Its unknown outcome leaves a marker in the history that 0.1.0 does not know.
        @tool(timeout=1)
        async def hang() -> str:
            await asyncio.Event().wait()

        @tool(needs_approval=True)
        def pay() -> str:
            return "Paid."

        model = ScriptedModel({"A": [call("hang"), call("pay"), "Done."]})
        agent = Agent("A", tools=[hang, pay], model=model)
    """)
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", key)
    worker = await app.start(BATONPASS_ENCRYPTION_KEYS=key)
    client = await app.client()
    run = await client.start("A", "Go")
    [request] = await run.wait()
    await app.kill(worker)

    await app.start(BATONPASS_ENCRYPTION_KEYS=key, **old)
    waiting = asyncio.create_task(run.wait(besides=[request.id]))
    with pytest.raises(NoWorker, match=r"cannot replay .* older release"):
        await run.status()
    await run.approve(request.id)

    await app.start(BATONPASS_ENCRYPTION_KEYS=key)
    assert await waiting == []
    assert (await run.result()).output == "Done."
    await client.store.close()
