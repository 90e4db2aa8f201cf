"""A child that has continued as new, once the retention of its first execution has passed."""

import asyncio

from click.testing import CliRunner

from batonpass import Plugin
from batonpass.cli import main
from batonpass.client.recovery import archive
from batonpass.testing import call
from batonpass.worker.attributes import register_attributes
from batonpass.worker.serving import serving
from tests.client.recovery.world import World, ended, expire


async def test_show_events_export_and_retry_work_from_its_later_executions(elsewhere, tmp_path):
    steps = [f"step {n}" for n in range(6)]
    leaf = [*(call("do", what=step) for step in steps), call("pay", what="pay"), "Paid."]
    world = World({"Top": [call("Leaf", input="go"), "Done."], "Leaf": leaf})
    client, store = await elsewhere()
    address = client.temporal.service_client.config.target_host
    plugin = Plugin(
        [world.agent("Top", world.agent("Leaf"))],
        model_override=world,
        store=store,
        max_history_events=60,
    )
    await register_attributes(client.temporal)
    async with serving(client, plugin):
        run = await client.start("Top", "go")
        [request] = await run.wait()
        child = await client.get(request.run_id).handle.describe()
        assert child.raw_info.first_run_id != child.run_id
        await expire(client, child.id, child.raw_info.first_run_id)

        env = {"TEMPORAL_ADDRESS": address, "BATONPASS_STORE": store}
        for id in (run.id, child.id):
            shown = await asyncio.to_thread(
                CliRunner().invoke, main, ["show", id], None, env, False
            )
            assert shown.exit_code == 0 and "turn 7 → pay" in shown.stdout
            assert "OPEN" in shown.stdout and "step 0" not in shown.stdout

        await run.export(tmp_path / "run.json")
        contents = await archive.read(tmp_path / "run.json", None)
        assert child.run_id in [record.execution for record in contents.records]
        assert contents.checkpoint.tasks[0].checkpoint.turn == 7

        await run.handle.terminate()
        await ended(run, "terminated")
        await run.retry()
        await run.approve((await run.wait())[0].id)
        assert (await run.result()).output == "Done."
        events = [event async for event in run.events()]
    world.assert_all_ran_once(*steps, "pay")
    turns = [(e.agent, e.turn) for e in events if e.type == "turn_ended"]
    assert turns[-3:] == [("Leaf", 7), ("Leaf", 8), ("Top", 2)]
    for at in (3, len(events) // 2):
        rest = [event async for event in run.events(events[at].id)]
        assert [event.at for event in rest] == [event.at for event in events[at + 1 :]]


async def test_so_they_do_once_the_child_has_ended_and_its_id_is_used_again(elsewhere, tmp_path):
    leaf = [*(call("do", what=str(n)) for n in range(6)), "Did it."]
    world = World({"Top": [call("Leaf", input="go"), "Done."], "Leaf": leaf})
    world.down = {("Leaf", 7), ("Top", 2)}
    client, store = await elsewhere()
    plugin = Plugin(
        [world.agent("Top", world.agent("Leaf"))],
        model_override=world,
        store=store,
        max_history_events=60,
    )
    await register_attributes(client.temporal)
    async with serving(client, plugin):
        run = await client.start("Top", "go")
        await ended(run)
        child = await client.get(f"{run.id}/1-Leaf").handle.describe()
        assert child.raw_info.first_run_id != child.run_id
        await expire(client, child.id, child.raw_info.first_run_id)
        world.down.clear()
        await (await run.retry()).result()
    endings = [e.status async for e in run.events() if e.type == "ended" and e.agent == "Leaf"]
    assert endings == ["failed", "done"]
    await run.export(tmp_path / "run.json")
    contents = await archive.read(tmp_path / "run.json", None)
    assert child.run_id in [record.execution for record in contents.records]
