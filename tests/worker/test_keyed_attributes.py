"""Search attributes under encryption."""

import base64

import pytest
from temporalio.common import SearchAttributePair, TypedSearchAttributes

from batonpass import Agent, Client, RunFailed, tool
from batonpass.store import Keys, Store
from batonpass.store.keys import VARIABLE
from batonpass.testing import ScriptedModel, call
from batonpass.types import attributes
from batonpass.types.base import digest
from tests import trees
from tests.waiting import eventually, requests

OLD, NEW = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded."


@tool
def look() -> str:
    return "Seen."


TRIAGE = Agent("Triage", tools=[look], subagents=[Agent("Billing", tools=[refund]).bidirectional])
HANDOFF = call("handoff_to_Billing", input="Go", task_id="secret")
MODEL = ScriptedModel(
    {
        "Triage": [*[call("look")] * 4, HANDOFF, "Done."],
        "Billing": [call("refund"), "Refunded."],
    }
)


def with_keys(client, *keys):
    return Client(client.temporal, client.task_queue, Store(keys=Keys(*keys)))


async def listed(client, **filters):
    return {each.id for each in await client.list(**filters)}


async def all_bytes(client, run):
    histories = await trees.histories(client, run.id)
    return b"".join(event.SerializeToString() for each in histories for event in each.events)


def test_the_keyed_form_never_changes():
    """Or the runs that were started before the change could not be found."""
    assert Keys(OLD).keyed(digest("acme")) == ["d1fea21c53e218e3e98467977888182a"]


async def test_no_history_of_a_tree_holds_an_unkeyed_digest(serve, monkeypatch, run_id):
    monkeypatch.setenv(VARIABLE, OLD)
    label, group, _ = texts = f"label-{run_id}", f"group-{run_id}", "secret"
    async with serve(TRIAGE, model=MODEL, max_history_events=30) as client:
        run = await client.start("Triage", "Go", label=label, group=group)
        await eventually(lambda: client.pending(label=label))
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        written = await all_bytes(client, run)
        assert trees.count(
            await trees.histories(client, run.id), "workflow_execution_continued_as_new"
        )
        await run.retry()
        fork = await run.fork(1)
        for each in (run, fork):
            [request] = await requests(each, 1)
            await each.approve(request.id)
            await each.result()
            written += await all_bytes(client, each)

    async def are_all_found():
        roots = await listed(client, label=label, group=group)
        children = await listed(client, label=label, task="secret")
        return (roots, children) == ({run.id, fork.id}, {f"{id}/1-Billing" for id in roots})

    await eventually(are_all_found)
    assert [text for text in texts if digest(text).encode() in written] == []
    assert all(Keys(OLD).keyed(digest(text))[0].encode() in written for text in texts)


async def test_a_search_finds_runs_under_every_key_and_under_none(serve, monkeypatch, run_id):
    monkeypatch.setenv(VARIABLE, OLD)
    async with serve(Agent("A"), model=ScriptedModel({})) as client:
        pass  # It registers the attributes, and no worker then rewrites them.
    old = await with_keys(client, OLD).start("A", "Go", label=run_id)
    new = await with_keys(client, NEW, OLD).start("A", "Go", label=run_id)
    unkeyed = TypedSearchAttributes([SearchAttributePair(attributes.LABEL, digest(run_id))])
    released = await client.temporal.start_workflow(
        "AgentRun", id=run_id, task_queue=client.task_queue, search_attributes=unkeyed
    )

    async def are_all_found():
        found = await listed(with_keys(client, NEW, OLD), label=run_id)
        return found == {old.id, new.id, released.id}

    await eventually(are_all_found)
    assert await listed(with_keys(client, NEW), label=run_id) == {new.id, released.id}
    for handle in (old.handle, new.handle, released):
        await handle.terminate()


async def test_a_run_from_a_plain_client_gets_its_keyed_label(serve, monkeypatch, run_id):
    monkeypatch.setenv(VARIABLE, OLD)
    async with serve(Agent("A"), model=ScriptedModel({"A": ["Done."]})) as client:
        start = {"agent": "A", "input": "Go", "label": run_id}
        await client.temporal.execute_workflow(
            "AgentRun", start, id=run_id, task_queue=client.task_queue
        )
    [info] = await eventually(lambda: client.list(label=run_id))
    assert [info.label] == Keys(OLD).keyed(digest(run_id))
