"""Encryption from end to end. The codec and the store have their own tests."""

import base64

import pytest
from temporalio.api.common.v1 import Payload

from batonpass import (
    Agent,
    Client,
    ConfigError,
    ModelError,
    RunFailed,
    ToolContext,
    ask_person,
    memory_tools,
    tool,
)
from batonpass.store.keys import VARIABLE, Keys
from batonpass.testing import ScriptedModel, call
from tests import trees
from tests.waiting import eventually, requests

KEY, OTHER_KEY = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))
PLANTED = {
    *("input", "metadata", "given", "label", "group", "user", "conversation", "task", "brief"),
    *("argument", "result", "artifact", "large", "error", "question", "answer", "edit", "reason"),
    *("approver", "message", "memory", "report", "failure", "output"),
}


@tool(needs_approval=True)
def refund(note: str, ctx: ToolContext) -> str:
    ctx.artifacts.write("receipt", "hush_artifact")
    ctx.artifacts.write("scan", "hush_large " * 20_000)
    return "hush_result"


@tool(idempotent=True, max_attempts=1)
def jam() -> str:
    raise OSError("hush_error")


BILLING = Agent("Billing", tools=[refund, jam, ask_person, *memory_tools])
DOOMED = Agent("Doomed")
TRIAGE = Agent("Triage", subagents=[BILLING.bidirectional, DOOMED.delegate])
MODEL = ScriptedModel(
    {
        "Triage": [
            call("handoff_to_Billing", input="hush_brief", task_id="hush_task", artifacts=["a"]),
            call("Doomed", input="Try"),
            "hush_output",
        ],
        "Billing": [
            [call("refund", note="hush_argument"), call("ask_person", question="hush_question")],
            [call("jam"), call("remember", text="hush_memory")],
            "hush_report",
        ],
        "Doomed": [ModelError("hush_failure")],
    }
)


def planted_in(data):
    return {name for name in PLANTED if f"hush_{name}".encode() in data}


async def summaries(client, histories):
    events = (event for history in histories for event in history.events)
    payloads = [e.user_metadata.summary for e in events if e.user_metadata.summary != Payload()]
    return await client.temporal.data_converter.decode(payloads)


@pytest.mark.parametrize("key", [KEY, ""], ids=["with a key", "control"])
async def test_no_planted_secret_can_be_read_in_temporal_or_the_store(
    serve, monkeypatch, tmp_path, key
):
    monkeypatch.setenv(VARIABLE, key)
    async with serve(TRIAGE, model=MODEL, max_history_events=40) as client:
        run = await client.start(
            "Triage",
            "hush_input",
            metadata={"tenant": "hush_metadata"},
            artifacts={"a": "hush_given"},
            label=f"hush_label{tmp_path}",
            group="hush_group",
            user="hush_user",
            conversation_id="hush_conversation",
        )
        approval, question = sorted(await requests(run, 2), key=lambda request: request.kind)
        await eventually(lambda: client.pending(label=f"hush_label{tmp_path}"))
        await run.send("hush_message")
        edit = {"note": "hush_edit"}
        await run.approve(approval.id, arguments=edit, reason="hush_reason", by="hush_approver")
        await run.answer(question.id, "hush_answer")
        result = await run.result()
        assert (result.output, result.artifact("receipt").value) == ("hush_output", "hush_artifact")
        assert len(await client.store.memory.recall("Billing", "hush_user", "")) == 1
        await eventually(lambda: client.list(root=run.id, task="hush_task", group="hush_group"))

        histories = await trees.histories(client, run.id)
        told = " ".join(await summaries(client, histories))
        listed = client.temporal.list_workflows(f"BatonpassRoot = '{run.id}'")
        records = [each.raw_info async for each in listed]
        records += [event for history in histories for event in history.events]
    assert trees.count(histories, "workflow_execution_continued_as_new")
    temporal = b"".join(record.SerializeToString() for record in records)
    store = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
    if key:
        assert planted_in(temporal + store + told.encode()) == set()
        assert "Triage → Billing: task number 1" in told
    else:
        assert planted_in(temporal + store) == PLANTED
        assert {"large", "memory", "output"} <= planted_in(store)


async def client_with(key, like, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv(VARIABLE, key)
        return await Client.connect(
            like.temporal.service_client.config.target_host,
            task_queue=like.task_queue,
            store=f"sqlite:///{tmp_path / 'store.db'}",
        )


ASKING = ScriptedModel({"Billing": [call("refund", note="twice"), "Done."]})


@pytest.mark.parametrize(
    ("right", "wrong"),
    [(KEY, OTHER_KEY), (KEY, ""), ("", OTHER_KEY)],
    ids=["another", "none", "unknown to the worker"],
)
async def test_an_answer_under_the_wrong_key_is_refused_and_harms_nothing(
    serve, monkeypatch, tmp_path, right, wrong
):
    monkeypatch.setenv(VARIABLE, right)
    async with serve(BILLING, model=ASKING) as client:
        run = await client.start("Billing", "Refund")
        [request] = await run.wait()
        stranger = (await client_with(wrong, client, monkeypatch, tmp_path)).get(run.id)
        for attempt in (lambda: stranger.approve(request.id), lambda: stranger.send("Hello")):
            with pytest.raises(ConfigError, match=VARIABLE):
                await attempt()
        await run.approve(request.id)
        assert (await run.result()).output == "Done."


async def test_a_client_with_the_wrong_key_is_told_which_it_needs(
    serve, cli, app, monkeypatch, tmp_path
):
    monkeypatch.setenv(VARIABLE, KEY)
    needed = Keys(KEY).current_id.hex()
    async with serve(DOOMED, model=MODEL) as client:
        run = await client.start("Doomed", "Try")
        with pytest.raises(RunFailed, match="hush_failure"):
            await run.result()
        for key in (OTHER_KEY, ""):
            stranger = (await client_with(key, client, monkeypatch, tmp_path)).get(run.id)
            for read in (stranger.result, stranger.status, stranger.transcript):
                with pytest.raises(ConfigError, match=needed):
                    await read()
        done = await cli("show", run.id, **{VARIABLE: OTHER_KEY})
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and needed in line and VARIABLE in line


@pytest.mark.parametrize("workers_key", [OTHER_KEY, ""], ids=["another", "none"])
async def test_a_worker_without_the_key_says_so_and_leaves_the_run_open(
    serve, monkeypatch, tmp_path, caplog, workers_key
):
    monkeypatch.setenv(VARIABLE, workers_key)
    async with serve(BILLING, model=ASKING) as client:
        run = await (await client_with(KEY, client, monkeypatch, tmp_path)).start("Billing", "Hi")
        for waiting in (run.wait, run.result, run.status):
            with pytest.raises(ConfigError, match=r"A worker of run .* lacks an encryption key"):
                await waiting()
    assert f"encrypted with key {Keys(KEY).current_id.hex()}" in caplog.text
    assert (await run.handle.describe()).status.name == "RUNNING"
    await run.handle.terminate()
