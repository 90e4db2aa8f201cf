"""`retry`, `resume`, `fork`, `export`, `replay` and `prune`, as a user runs them."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from batonpass import Agent, Budget, Refused, tool
from batonpass.client.recovery import failed_since
from batonpass.testing import call
from tests.client.recovery.world import World, ended, three_deep
from tests.waiting import eventually

EXPORTS = sorted(Path(__file__).parents[1].glob("histories/*/failed.json"))


async def test_retry_failed_takes_up_a_whole_outage_and_nothing_else(serve, command, run_id):
    name = f"Top-{run_id}"
    world = World({name: [call("Leaf", input="go"), "Done."], "Leaf": ["Hello."]})
    world.down = {("Leaf", 1), (name, 2)}
    async with serve(world.agent(name, Agent("Leaf")), model=world) as client:
        await ended(await client.start(name, "go", id=f"{run_id}-before"))
        since = datetime.now(UTC)
        runs = [await client.start(name, "go", id=f"{run_id}-{n}") for n in range(3)]
        await asyncio.gather(*map(ended, runs))
        await ended(await runs[0].retry())
        world.down.clear()
        await (await runs.pop().retry()).result()

        async def are_listed():
            ids = [each.id async for each in failed_since(client, since) if run_id in each.id]
            return sorted(ids) == [run.id for run in runs]

        await eventually(are_listed)
        outage = "retry", "--failed", "--since", since.isoformat(), "--agent", name
        dry = json.loads((await command(*outage, "--dry-run", "--json")).stdout)["runs"]
        assert sorted(row["id"] for row in dry) == [run.id for run in runs]
        assert all("the provider is down" in row["cause"] for row in dry)
        await asyncio.gather(*map(ended, runs))

        lines = (await command(*outage)).stdout.splitlines()
        assert [line.split()[0::2] for line in lines[:2]] == [
            [f"[{n}/2]", "retried"] for n in (1, 2)
        ]
        assert lines[2:] == ["Retried 2 of 2."]
        await asyncio.gather(*(run.result() for run in runs))
        assert (await command(*outage)).stdout == "No run has failed since then.\n"
    assert world.turns == {(name, 1): 4, ("Leaf", 1): 3, (name, 2): 3}


async def test_retry_fork_export_and_replay_one_run(serve, cli, command, app):
    world = World({"A": [call("do", what="it"), "Done."]})
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start(
            "A", "go", id=f"a/../{app.folder.name}", budget=Budget(max_turns=1)
        )
        await run.result()
        assert (await command("retry", run.id, "--max-turns", 2)).stdout.startswith("Retried a/")
        assert (await run.result()).output == "Done."
        refused = await command("retry", run.id)
        assert (refused.exit_code, "has finished" in refused.stderr) == (1, True)

        forked = await command("fork", run.id, "--at", 2, "--message", "Again.", "--json")
        await client.get(json.loads(forked.stdout)["id"]).result()
        assert world.last("A").messages[-1].text == "Again."

        asked = len(world.requests)
        exported = json.loads((await cli("export", run.id, "--json")).stdout)
        assert exported["file"] == f"a%2F..%2F{app.folder.name}.batonpass.json"
        live = await command("replay", run.id)
        filed = await command("replay", app.folder / exported["file"])
    assert live.stdout == filed.stdout
    assert live.stdout.splitlines()[-2:] == ["Replayed 2 histories.", f"{run.id} (done)"]
    assert (len(world.requests), world.effects) == (asked, ["it"])


async def test_replay_of_a_file_needs_no_server_and_ends_at_the_cause(command):
    done = await command("replay", EXPORTS[-1], TEMPORAL_ADDRESS="not an address")
    lines = [line[len("12:00:00 ") :] for line in done.stdout.splitlines()]
    assert lines[0] == "Triage starts: I was charged twice."
    assert '  Billing calls look_up(order="A-1")' in lines
    assert "Triage turn 1 → Billing" in lines
    assert "  Billing turn 2 failed: the provider is down" in lines
    assert done.stdout.endswith("Billing failed in turn 2: the provider is down\n")


@pytest.mark.parametrize("file", EXPORTS, ids=lambda file: file.parent.name)
async def test_a_file_from_each_release_resumes(serve, command, run_id, file):
    world = World({"Triage": [None, "Done."], "Billing": [None, "Found."]})
    triage = Agent("Triage", subagents=[Agent("Billing").delegate])
    async with serve(triage, model=world) as client:
        await command("resume", file, "--id", run_id, BATONPASS_TASK_QUEUE=client.task_queue)
        assert (await client.get(run_id).result()).output == "Done."
    assert list(world.turns) == [("Billing", 2), ("Triage", 2)]
    assert world.last("Billing").messages[-1].text == "A-1 was charged twice"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("retry", "Give either RUN, or --failed with --since"),
        ("retry --failed", "Give either RUN, or --failed with --since"),
        ("retry a --dry-run", "--dry-run go with --failed"),
        ("retry --failed --since soon", "give an age such as"),
        ("retry a --max-turns 0", "max_turns: Input should be greater than or equal to 1"),
        ("retry nobody", "There is no run 'nobody'"),
        ("replay missing.json", "missing.json cannot be read: No such file"),
        ("resume missing.json", "missing.json cannot be read: No such file"),
        ("prune", "no run in namespace default at 127.0.0.1"),
        ("prune --yes --older-than 2999-01-01", "must not be negative"),
    ],
)
async def test_a_mistake_is_named(command, arguments, cause):
    done = await command(*arguments.split(), input="n\n")
    assert done.exit_code and cause in done.stderr


async def test_a_waiting_run_is_exported_and_parked_in_one_step(serve, command, tmp_path):
    world, file = three_deep(call("pay", what="pay")), tmp_path / "parked.json"
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        [request] = await run.wait()
        with pytest.raises(Refused, match="cannot be written"):
            await run.export(tmp_path / "missing" / "parked.json", park=True)
        assert await run.pending() == [request]
        assert (await command("export", run.id, "--park", "-o", file)).stdout.startswith("Parked")
        assert "parked in an export" in await ended(run, "cancelled")
        await client.resume(file)
        assert [each.id for each in await run.wait()] == [request.id]
        await run.approve(request.id)
        await run.result()
    world.assert_all_ran_once("top", "middle", "leaf", "pay")


async def test_a_run_with_a_call_in_flight_is_not_parked(serve, tmp_path):
    release = asyncio.Event()

    @tool
    async def slow() -> None:
        await release.wait()

    world = World({"A": [[call("pay", what="pay"), call("slow")]]})
    async with serve(world.agent("A", tools=[slow]), model=world) as client:
        run = await client.start("A", "go")
        await run.wait()
        with pytest.raises(Refused, match="still working"):
            await run.export(tmp_path / "run.json", park=True)
        assert len(await run.pending()) == 1
        release.set()


async def test_the_reason_for_a_cancel_is_shown(serve, command):
    world = three_deep(call("pay", what="pay"))
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        await run.wait()
        await command("cancel", run.id, "--reason", "She withdrew it.")
        assert await ended(run, "cancelled") == f"Run {run.id} was cancelled: She withdrew it."
    reasons = [event.reason async for event in run.events() if event.type == "ended"]
    assert reasons == [None, None, "She withdrew it."]
    assert (await command("show", run.id)).stdout.endswith("is cancelled: She withdrew it.\n")
