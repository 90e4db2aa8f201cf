"""Finding requests and runs across the namespace. Other tests' runs are there too."""

import base64
from datetime import UTC, datetime, timedelta

import pytest

from batonpass import Agent, ConfigError, Refused, ask_person
from batonpass.testing import ScriptedModel, call
from tests.refunds import chain, chain_script, refunder, refunds
from tests.waiting import eventually, requests


async def settled(search, count, **filters):
    """The index lags behind the runs."""

    async def check():
        found = await search(**filters)
        return [found] if len(found) == count else None

    return (await eventually(check))[0]


async def test_pending_lists_the_requests_of_all_runs_by_agent_kind_and_label(serve, run_id):
    top = chain(refunder(), Top={"tools": [ask_person]})
    model = chain_script(refunds(1))
    model.scripts["Top"][0] = [call("Middle", input="go"), call("ask_person", question="Why?")]
    async with serve(top, model=model) as client:
        tree = await client.start("Top", "go", label=run_id)
        leaves = [await client.start("Leaf", "go", label=run_id) for _ in range(3)]
        elsewhere = await client.start("Leaf", "go", label=f"{run_id}-other")
        await requests(elsewhere, 1)
        everything = await settled(client.pending, 5, label=run_id)
        await settled(client.pending, 4, label=run_id, kind="approval", agent="Leaf")

    async def found(**filters):
        return [(r.root_id, r.agent) for r in await client.pending(label=run_id, **filters)]

    assert await found(kind="question") == await found(agent="Top") == [(tree.id, "Top")]
    assert await found(agent="Leaf") == [(run.id, "Leaf") for run in [*reversed(leaves), tree]]
    assert await found(agent="Top", kind="approval") == await found(agent="Middle") == []
    assert (await elsewhere.pending())[0] in await client.pending()

    first = await client.pending(label=run_id, limit=3)
    last = await client.pending(label=run_id, limit=3, page=first.next_page)
    assert (len(first), first + last, last.next_page) == (3, everything, None)

    await leaves[0].handle.terminate()
    assert leaves[0].id not in dict(await found())


async def test_list_filters_and_pages_runs(serve, run_id):
    model = chain_script(refunds(1))
    model.scripts["Quick"] = ["done"]
    async with serve(chain(refunder()), Agent("Quick"), model=model) as client:
        quick = await client.start("Quick", "go", label=run_id, group=run_id)
        await quick.result()
        killed = await client.start("Leaf", "go", label=run_id)
        await killed.wait()
        await killed.handle.terminate()
        tree = await client.start("Top", "go", label=run_id)
        [request] = await tree.wait()
        await settled(client.list, 1, label=run_id, status="terminated")
        await settled(client.list, 1, label=run_id, status="completed")
        await settled(client.list, 1, label=run_id, state="suspended")

    async def ids(**filters):
        return [run.id for run in await client.list(label=run_id, **filters)]

    assert [(r.id, r.agent, r.status, r.state) for r in await client.list(label=run_id)] == [
        (tree.id, "Top", "running", "suspended"),
        (killed.id, "Leaf", "terminated", None),
        (quick.id, "Quick", "completed", "done"),
    ]
    assert await ids(state="suspended") == await ids(status="running") == [tree.id]
    assert await ids(group=run_id) == await ids(agent="Quick") == [quick.id]
    assert await ids(root=tree.id) == [request.run_id, f"{tree.id}/1-Middle", tree.id]
    assert request.run_id in await ids(task=request.task_id)
    assert len(await ids(children=True)) == 5
    assert len(await ids(since=datetime.now(UTC) - timedelta(hours=1))) == 3
    assert await ids(since=datetime.now(UTC) + timedelta(hours=1)) == []
    first = await client.list(label=run_id, limit=2)
    assert await ids(limit=2, page=first.next_page) == [quick.id]


async def test_a_retried_run_is_listed_once_as_it_is_now(serve, run_id):
    model = ScriptedModel({"A": [refunds(1)]})
    async with serve(Agent("A", tools=[refunder()]), model=model) as client:
        run = await client.start("A", "go", label=run_id)
        [request] = await run.wait()
        await run.handle.terminate()
        await run.retry()
        assert await settled(client.pending, 1, label=run_id) == [request]
    assert [each.status for each in await client.list(label=run_id)] == ["running"]
    assert await client.list(label=run_id, status="terminated") == []


async def test_a_run_under_another_key_hides_no_other_and_is_not_passed_over_in_silence(
    serve, run_id, monkeypatch, caplog
):
    agent, model = Agent(run_id, tools=[refunder()]), ScriptedModel({run_id: [refunds(1)]})
    with monkeypatch.context() as patch:
        patch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())
        async with serve(agent, model=model) as keyed:
            secret = await keyed.start(agent, "go")
            await settled(keyed.pending, 1, agent=run_id)
    async with serve(agent, model=model) as client:
        with pytest.raises(ConfigError, match="BATONPASS_ENCRYPTION_KEYS"):
            await client.pending(agent=run_id)
        run = await client.start(agent, "go", label=run_id)
        [request] = await settled(client.pending, 1, label=run_id)
    assert (await client.pending(agent=run_id), request.root_id) == ([request], run.id)
    assert secret.id in caplog.text
    await secret.handle.terminate()


async def test_a_label_stays_text_in_the_query(serve, run_id):
    odd = ["o'brien", "x' OR BatonpassLabel != 'x", 'a\\"b\\', "%_", "a\nb\tc", "é" * 180]
    async with serve(Agent("A"), model=ScriptedModel({"A": ["done"]})) as client:
        runs = {run_id + text: await client.start("A", "go", label=run_id + text) for text in odd}
    for label, run in runs.items():
        assert [each.id for each in await settled(client.list, 1, label=label)] == [run.id]


async def test_a_bad_filter_is_refused_by_name(serve):
    async with serve(Agent("A"), model=ScriptedModel({})) as client:
        for filters in ({"kind": "aproval"}, {"limit": 0}, {"page": "AAAA"}, {"page": "?.é"}):
            with pytest.raises(Refused, match=f"{next(iter(filters))} must be"):
                await client.pending(**filters)
        for filters in ({"agent": Agent("A")}, {"label": 7}, {"since": "today"}, {"limit": "5"}):
            with pytest.raises(Refused, match=f"{next(iter(filters))} must be"):
                await client.list(**filters)
        with pytest.raises(Refused, match="state must be one of"):
            await client.list(state="waiting")
