import asyncio
import json
import signal

import pytest

from tests.cli.terminals import terminal

APP = """
from pydantic import BaseModel

from batonpass import Agent, Plugin, ToolContext, ask_person, tool
from batonpass.testing import ScriptedModel, call

class Box(BaseModel):
    size: int

@tool(needs_approval=True)
def pay(amount: int) -> str:
    return f"paid {amount}"

@tool
def pack(ctx: ToolContext) -> int:
    return ctx.ask("Which box?", Box).size

@tool
def tenant(ctx: ToolContext) -> str:
    return ctx.metadata["tenant"]

def recap(request):
    return " / ".join(m.text for m in request.messages if m.role != "assistant")

clerk, echo = Agent("Clerk", tools=[pay, pack, ask_person]), Agent("Echo", tools=[tenant])
plugin = Plugin(model=ScriptedModel({
    "Clerk": [
        call("pay", amount=1), call("pay", amount=2), call("ask_person", question="Name?"),
        call("pack"), recap,
    ],
    "Echo": [call("tenant"), recap],
}))
"""


@pytest.mark.slow
async def test_requests_are_put_to_the_terminal_and_ctrl_c_loses_nothing(app, run_id):
    app.write(APP)
    command = ["run", "Clerk", "Go", "--app", "app.py", "--id", run_id]
    run = (await app.client()).get(run_id)
    with terminal(app, *command) as screen:
        await screen.shows("amount = 1")
        await screen.shows("Approve?")
        await run.approve((await run.pending())[0].id, by="elsewhere")
        await screen.shows("approved by elsewhere")
        await screen.shows("Approve?")
        screen.process.send_signal(signal.SIGINT)
        assert await screen.ends() == 130
        assert f"repeat this command with `--id {run_id}`" in screen.text

    with terminal(app, *command) as screen:
        for prompt, keys in [
            ("Approve?", "perhaps"),
            ("Approve?", "Y"),
            ("Answer, or /reject:", "Zoë"),
            ("Answer in JSON", '{"size": "large"}'),
            ("Answer in JSON", '{"size": 3}'),
        ]:
            await screen.shows(prompt)
            screen.type(f"{keys}\n")
        assert await screen.ends() == 0
        assert "That did not count" in screen.text
        assert screen.text.endswith("\nGo / paid 1 / paid 2 / Zoë / 3\n")


@pytest.mark.slow
async def test_in_a_pipe_the_answer_alone_is_on_standard_output(app, cli):
    app.write(APP)
    options = ["--app", "app.py", "--metadata", '{"tenant": "acme"}']
    done, short, unknown = await asyncio.gather(
        cli("run", "Echo", "-", *options, input="\ufeffcafé \x1b[2J"),
        cli("run", "Echo", "Hi", *options, "--max-turns", 1, "--json"),
        cli("run", "Eco", "Hi", *options),
    )
    assert (done.returncode, done.stdout) == (0, "café \\x1b[2J / acme\n")
    assert "Echo tenant → acme" in done.stderr
    assert "\x1b" not in done.stderr
    assert (short.returncode, json.loads(short.stdout)["status"]) == (1, "incomplete")
    assert "Error: The run is incomplete" in short.stderr
    assert unknown.stderr == "Error: The app has no agent 'Eco'. Its agents are: Clerk, Echo.\n"


async def test_it_says_when_no_worker_is_polling(app, cli, run_id):
    with terminal(app, "run", "A", "Hi") as screen:
        detached = await cli("run", "A", "Hi", "--detach", "--id", run_id)
        await screen.shows("No worker is polling")
    assert (detached.returncode, detached.stdout) == (0, f"{run_id}\n")
    assert "No worker is polling" in detached.stderr


async def test_the_remedy_for_no_worker_names_the_runs_own_task_queue(command, run_id):
    started = await command("run", "A", "Hi", "-d", "--id", run_id, "--task-queue", run_id)
    for done in (started, await command("send", run_id, "Hi"), await command("cancel", run_id)):
        assert f"`batonpass worker APP --task-queue {run_id}`" in done.stderr
