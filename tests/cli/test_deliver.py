import pytest

from tests.waiting import eventually

APP = """
    from batonpass import Agent, ToolContext, tool
    from batonpass.testing import ScriptedModel, call

    @tool
    def check(ctx: ToolContext):
        with open("started", "a") as file:
            file.write("x")
        return ctx.defer("job-7", expires_in=3600)

    script = [call("check"), lambda request: request.messages[-1].text]
    agent = Agent("Checks", tools=[check], model=ScriptedModel({"Checks": script}))
"""


@pytest.mark.slow
async def test_a_job_shows_and_is_delivered_while_its_worker_is_dead(app, command):
    app.write(APP)
    worker = await app.start()
    client = await app.client()
    run = await client.start("Checks", "Go.")

    async def is_shown():
        return "waits for the job job-7 until" in (await command("show", run.id)).output

    await eventually(is_shown)
    assert "curly" in (await command("deliver", run.id, "job-7", "{“a”: 1}")).output
    await app.kill(worker)
    assert (await command("deliver", run.id, "job-7", "-", input='{"a": 1}\r\n')).exit_code == 0
    await app.start()
    assert (await run.result()).output == '{"a":1}'
    assert (app.folder / "started").read_text() == "x"
    await client.store.close()
