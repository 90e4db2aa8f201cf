"""What the Temporal UI is given to show."""

import json
import re

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata

from batonpass import Agent, Budget, RunFailed, ask_person, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types import attributes
from batonpass.worker.ui_metadata import METADATA_QUERY
from tests import trees
from tests.waiting import eventually, requests


@tool(needs_approval=True, approval_expires_in=3600)
def refund(note: str) -> str:
    return "refunded"


@tool(on_error="fail")
def jam() -> str:
    raise OSError("out of paper")


BILLING = Agent("Billing", tools=[refund, ask_person, jam])
TRIAGE = Agent("Triage", subagents=[BILLING.bidirectional])


def story(*billing):
    handoff = call("handoff_to_Billing", input="Refund", task_id="*urgent*")
    return ScriptedModel({"Triage": [handoff, "Done."], "Billing": [*billing, "Done."]})


async def metadata(run):
    return await run.handle.query(METADATA_QUERY, result_type=WorkflowMetadata)


async def details(run):
    return (await metadata(run)).current_details


def payloads(details):
    return [json.loads(found) for found in re.findall(r'\{\n  "id"[^`]*', details)]


async def test_the_details_hold_the_payloads_that_answer_a_run(serve):
    question = call("ask_person", question="Which card?", choices=["Visa", "Amex"])
    model = story([call("refund", note="twice"), question])
    async with serve(TRIAGE, model=model) as client:
        run = await client.start("Triage", "Help")
        await requests(run, 2)
        [child] = await run.children()
        assert f"answered at the root: {run.id}" in await details(child)
        await run.handle.signal("answer", {"id": "stale", "ok": True})

        shown = await metadata(run)
        signals = [signal.name for signal in shown.definition.signal_definitions]
        assert signals == ["answer", "deliver", "send", "interrupt", "close", "spawn"]
        for part in (
            "**Triage** is waiting for a person.",
            "1 turn · 0 tool calls",
            "Tasks: 1 running",
            "no such request: 'stale'",
            "### Approval: refund",
            "Asked by Triage → Billing",
            "Expires at",
            '"note": "twice"',
            "Which card?",
        ):
            assert part in shown.current_details
        for payload in payloads(shown.current_details):
            if payload.get("data") != "Visa":
                await run.handle.signal("answer", payload)
        usage = (await run.result()).usage
        assert (await details(run)).startswith(
            "**Triage** is done.  \n4 turns · 2 tool calls · "
            f"{usage.input_tokens} tokens in, {usage.output_tokens} out · cost unknown  \n"
            "Tasks: 1 done"
        )
    assert [text for text, _ in trees.results(model.requests[-2])] == ["refunded", "Amex"]


async def test_the_details_fit_the_servers_limit_and_count_what_they_leave_out(serve):
    model = story([call("refund", note="é" * 9_000)] * 12)
    async with serve(BILLING, model=model) as client:
        run = await client.start("Billing", "Help")
        await requests(run, 12)
        shown = await details(run)
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
    assert 10_000 < len(shown.encode()) <= 20_000
    assert "Cut short" in shown
    assert f"**{12 - len(payloads(shown))} more** are open" in shown


async def test_every_run_activity_and_timer_says_what_it_is(serve):
    async with serve(TRIAGE, model=story(call("refund", note="twice"))) as client:
        run = await client.start("Triage", "Help", budget=Budget(max_seconds=600))
        await run.approve((await run.wait())[0].id)
        await run.result()
        histories = await trees.histories(client, run.id)
    kinds = ("workflow_execution_started", "activity_task_scheduled", "timer_started")
    assert {
        json.loads(event.user_metadata.summary.data or "null")
        for history in histories
        for event in history.events
        if any(event.HasField(f"{kind}_event_attributes") for kind in kinds)
    } == {
        "Triage",
        "Triage: turn 1",
        "Triage → Billing: task `*urgent*`",
        "Billing: turn 1",
        "Billing: refund",
        "Billing: turn 2",
        "Triage: turn 2",
        "Until the next request expires",
        "The budget's max_seconds",
    }


async def test_attributes_find_a_run_by_agent_state_root_task_and_group(serve, run_id):
    async def found(query):
        listed = client.temporal.list_workflows(f"BatonpassRoot = '{run_id}' AND {query}")
        return {each.id async for each in listed}

    async def finds(query, *ids):
        async def agrees():
            return await found(query) == set(ids)

        await eventually(agrees)

    async with serve(TRIAGE, model=story(call("refund", note="twice"))) as client:
        # As another language would start it, with no attribute set.
        given = {"agent": "Triage", "input": "Help", "group": "nightly"}
        await client.temporal.start_workflow(
            "AgentRun", given, id=run_id, task_queue=client.task_queue
        )
        run, child = client.get(run_id), f"{run_id}/1-Billing"
        [request] = await run.wait()
        await finds("BatonpassState = 'suspended' AND BatonpassGroup = 'nightly'", run_id, child)
        await finds("BatonpassAgent = 'Billing' AND BatonpassTask = '*urgent*'", child)
        await finds("BatonpassWaiting = 'kind:approval'", run_id)
        await run.approve(request.id)
        await finds("BatonpassState = 'done' AND BatonpassWaiting IS NULL", run_id, child)


def test_the_attributes_leave_room_on_a_sql_server():
    kinds = [key.indexed_value_type.name for key in attributes.ALL]
    assert sorted(kinds) == ["KEYWORD"] * 6 + ["KEYWORD_LIST"]


async def test_a_failure_names_the_agent_the_step_and_the_cause(serve):
    async with serve(BILLING, model=story(call("jam"))) as client:
        run = await client.start("Billing", "Help")
        await run.wait()
        shown, history = await details(run), await run.handle.fetch_history()
    message = history.events[-1].workflow_execution_failed_event_attributes.failure.message
    assert message == "Billing failed in tool jam: OSError: out of paper"
    assert shown.startswith("**Billing** failed.") and f"`{message}`" in shown
