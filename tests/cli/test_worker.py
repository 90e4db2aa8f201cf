import asyncio
import base64

import httpx

from tests.processes import free_port
from tests.waiting import eventually

APP = """
import asyncio
import threading
from contextlib import asynccontextmanager
from pathlib import Path

from batonpass import Agent, ModelError, Plugin, ToolContext, tool
from batonpass.testing import ScriptedModel, call

@asynccontextmanager
async def pool():
    yield "the pool"
    Path("closed").touch()

@tool
async def slow(ctx: ToolContext) -> str:
    Path("started").touch()
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    return ctx.resources

@tool(timeout=0.1)
def stuck() -> None:
    threading.Event().wait()

agent = Agent("A", tools=[stuck, slow], subagents=[Agent("Reached")])
tries = iter([ModelError("Overloaded", retryable=True), call("stuck")])
script = [lambda request: next(tries), call("slow"), "Done."]
plugin = Plugin(resources=pool, model=ScriptedModel({"A": script}))
"""


async def test_sigterm_lets_a_call_finish_and_does_not_wait_for_an_abandoned_thread(app):
    app.write(APP)
    worker = await app.start("--grace", "60")
    url = f"http://127.0.0.1:{worker.args[worker.args.index('--ready-port') + 1]}"
    run = await (await app.client()).start("A", "Go")
    await eventually((app.folder / "started").exists)

    worker.terminate()
    await eventually(lambda: "Stopping" in app.output(worker))
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        assert (await http.get(f"{url}/ready")).status_code == 503
        assert (await http.get(f"{url}/other")).status_code == 404
    (app.folder / "go").touch()

    assert await asyncio.to_thread(worker.wait, 60) == 0
    assert (app.folder / "closed").exists()
    assert "Serving A, Reached on task queue" in app.output(worker)
    assert app.output(worker).count("Overloaded") == 1
    assert "agent='A'] An attempt failed: 'Overloaded'" in app.output(worker)
    assert (await run.transcript())[-1].text == "the pool"


async def test_a_mistake_is_one_sentence_and_the_apps_own_exception_keeps_its_traceback(app, cli):
    app.write(APP)
    app.write("import batonpass\nraise KeyError('mine')", "broken.py")
    address = f"127.0.0.1:{free_port()}"
    unreachable, broken = await asyncio.gather(
        cli("worker", "app.py", TEMPORAL_ADDRESS=address), cli("worker", "broken.py")
    )
    assert (unreachable.returncode, broken.returncode) == (1, 1)
    [line] = unreachable.stderr.splitlines()
    assert line.startswith(f"Error: No Temporal server answers at {address}")
    assert 'broken.py", line 2' in broken.stderr
    assert broken.stderr.endswith("KeyError: 'mine'\n")


async def test_the_worker_encrypts_and_stores_what_is_large(app, monkeypatch):
    app.write("""
        from batonpass import Agent, Plugin, tool
        from batonpass.testing import ScriptedModel, call

        @tool
        def fail() -> None:
            raise OSError("zanzibar")

        agent = Agent("A", tools=[fail])
        plugin = Plugin(model=ScriptedModel({"A": [call("fail"), "zanzibar" * 200_000]}))
    """)
    key = base64.b64encode(bytes(range(32))).decode()
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", key)
    await app.start(BATONPASS_ENCRYPTION_KEYS=key)
    run = await (await app.client()).start("A", "Go")

    assert (await run.result()).output == "zanzibar" * 200_000
    assert "zanzibar" in (await run.transcript())[2].text
    history = b"".join(
        [each.SerializeToString() async for each in run.handle.fetch_history_events()]
    )
    assert b"zanzibar" not in history
    assert len(history) < 100_000
