"""Files on their way through runs: in, between agents and tools, and out."""

import base64
import gc
import random
import tracemalloc

import pytest

from batonpass import Agent, File, Hooks, ModelError, Refused, ToolContext, read_artifact, tool
from batonpass.models import FileLimits, ModelReply
from batonpass.testing import ScriptedModel, call
from tests.files.samples import blobs_of, last_shown, pdf, png, shown
from tests.model_server import ModelServer, Reply, ToolCall

PHOTO, RECEIPT = png(), pdf()


@tool
def noop() -> str:
    return "ok"


@tool
def draw():
    return PHOTO


async def test_files_come_with_a_spawn_a_message_and_a_child_and_show_in_events(serve):
    model = ScriptedModel({"A": ["One.", "Two."], "B": ["Three."]})
    async with serve(Agent("A"), Agent("B"), model=model) as client:
        run = await client.spawn("A", "Look.", files=[PHOTO])
        await run.wait()
        await run.send("", files=[RECEIPT])
        await run.wait()
        await (await run.spawn("B", "Yours.", files=[RECEIPT])).wait()
        await run.close()
        result = await run.result()
        events = [e async for e in run.events() if getattr(e, "files", None)]
        assert await client.read_file(events[1].files[0]) == RECEIPT
        assert result.artifact("photo.png").value == PHOTO.data
    assert last_shown(model) == [PHOTO.data, RECEIPT.data]
    assert last_shown(model, "B") == [RECEIPT.data]
    assert [(e.type, e.agent, e.files[0].name) for e in events] == [
        ("started", "A", "photo.png"),
        ("message", "A", "receipt.pdf"),
        ("message", "B", "receipt.pdf"),
    ]


async def test_another_language_passes_a_small_file_as_json(serve, run_id):
    def as_json(file):
        return [{"name": file.name, "data": base64.b64encode(file.data).decode()}]

    model = ScriptedModel({"A": lambda request: "Seen."})
    async with serve(Agent("A"), model=model) as client:
        start = {"agent": "A", "input": "Look.", "long_lived": True, "files": as_json(PHOTO)}
        handle = await client.temporal.start_workflow(
            "AgentRun", start, id=run_id, task_queue=client.task_queue
        )
        await handle.execute_update("send", {"text": "And this.", "files": as_json(RECEIPT)})
        await client.get(run_id).wait()
    assert last_shown(model) == [PHOTO.data, RECEIPT.data]


async def test_what_is_not_a_list_of_files_is_refused_before_the_run_starts(serve):
    async with serve(Agent("A"), model=ScriptedModel({})) as client:
        for files in (PHOTO, ["receipt.pdf"], [PHOTO] * 101):
            with pytest.raises(Refused, match="files"):
                await client.start("A", "Look.", files=files)
        assert await blobs_of(client.store) == []


async def test_tools_read_files_and_write_ones_that_are_shown_only_when_read(serve):
    @tool
    async def stamp(name: str, ctx: ToolContext) -> str:
        ctx.artifacts.write("stamped", pdf(body=ctx.artifacts[name].value))
        return "Saved."

    script = [call("stamp", name="photo.png"), call("read_artifact", name="stamped"), "Done."]
    model = ScriptedModel({"A": script})
    async with serve(Agent("A", tools=[stamp, read_artifact]), model=model) as client:
        result = await (await client.start("A", "Stamp it.", files=[PHOTO])).result()
        stamped = pdf(body=PHOTO.data).data
        assert result.artifact("stamped").value == stamped
        assert len(await blobs_of(client.store)) == 2
    assert [shown(each) for each in model.requests[1:]] == [[PHOTO.data], [PHOTO.data, stamped]]
    assert result.artifact("stamped").label == "stamped (application/pdf, version 1, by A)"


async def test_a_hook_that_replaces_a_result_withholds_its_files(serve):
    class Withholding(Hooks):
        def after_tool(self, ctx, tool, arguments, result):
            return "Withheld."

    model = ScriptedModel({"A": [call("draw"), "Done."]})
    async with serve(Agent("A", tools=[draw], hooks=Withholding()), model=model) as client:
        await (await client.start("A", "Draw.")).result()
    assert last_shown(model) == []


@pytest.mark.parametrize("kind", ["delegate", "bidirectional"])
async def test_a_file_passes_to_another_agent_and_one_comes_back(serve, kind):
    child = Agent("B", tools=[draw])
    if kind == "delegate":
        name, agent = "B", Agent("A", subagents=[child.delegate], tools=[read_artifact])
    else:
        name = "handoff_to_B"
        agent = Agent("A", subagents=[child.bidirectional], tools=[read_artifact])
    model = ScriptedModel(
        {
            "A": [
                call(name, input="Check.", artifacts=["receipt.pdf"]),
                call("read_artifact", name="photo.png"),
                "Done.",
            ],
            "B": [call("draw"), "Drawn."],
        }
    )
    async with serve(agent, model=model) as client:
        await (await client.start("A", "Go.", files=[RECEIPT])).result()
        assert len(await blobs_of(client.store)) == 2
    assert (
        "artifacts"
        in next(t for t in model.requests[0].tools if t.name == name).parameters["properties"]
    )
    assert last_shown(model, "B") == last_shown(model) == [RECEIPT.data, PHOTO.data]


@pytest.mark.parametrize("name", ["task", "plan"])
async def test_a_teams_tools_offer_to_pass_files_only_once_there_is_one(serve, name):
    task = {"prompt": "Check.", "artifacts": ["photo.png"]}
    giving = call("task", **task) if name == "task" else call("plan", tasks=[{"id": "a", **task}])
    model = ScriptedModel({"A": [call("draw"), giving, "Done."], "B": ["Checked."]})
    async with serve(
        Agent("A", tools=[draw], team=[Agent("B")], planner=name == "plan"), model=model
    ) as client:
        await (await client.start("A", "Go.")).result()
    offered = ["artifacts" in repr(each.tools) for each in model.requests[:2]]
    assert offered == [False, True]
    assert last_shown(model, "B") == [PHOTO.data]


async def test_a_file_that_is_said_starts_a_run_or_reaches_the_open_one(serve):
    @tool(needs_approval=True)
    def pay() -> None: ...

    model = ScriptedModel({"A": [call("pay"), "Paid."]})
    async with serve(Agent("A", tools=[pay]), model=model) as client:
        run = await client.say("A", "", files=[PHOTO], conversation_id="c")
        [request] = await run.wait()
        same = await client.say("A", "This too.", files=[RECEIPT], conversation_id="c")
        await run.approve(request.id)
        result = await run.result()
    assert same.id == run.id
    assert last_shown(model) == [PHOTO.data, RECEIPT.data]
    assert [each.name for each in result.artifacts] == ["photo.png", "receipt.pdf"]


async def test_text_files_that_overflow_the_context_are_left_out(serve):
    def script(request):
        text = request.messages[-1].text
        return ModelError("too long", context_overflow=True) if len(text) > 1_000 else text

    files = [File(name="big.log", data=b"x" * 2_000), File(name="small.txt", data=b"Kept.")]
    async with serve(Agent("A"), model=ScriptedModel({"A": script})) as client:
        result = await (await client.start("A", "Read.", files=files)).result()
    assert "big.log (text/plain, 2 kB) is not shown" in result.output
    assert result.output.endswith("Kept.")


async def test_a_long_text_file_is_read_and_takes_no_room_from_images(serve):
    model = ScriptedModel({"A": lambda request: request.messages[-1].text})
    model.file_limits = FileLimits(max_total_bytes=1_000)
    logs = [File(name="long.log", data=b"x" * 2_000), File(name="short.log", data=b"y" * 990)]
    async with serve(Agent("A"), model=model) as client:
        result = await (await client.start("A", "Read.", files=[PHOTO, *logs])).result()
    assert "not shown" not in result.output
    assert last_shown(model) == [PHOTO.data]


async def test_a_later_run_of_the_conversation_sees_a_file_and_can_pass_it_on(serve):
    script = ["Seen.", call("B", input="Check.", artifacts=["receipt.pdf"]), "Done."]
    model = ScriptedModel({"A": script, "B": ["Checked."]})
    async with serve(Agent("A", subagents=[Agent("B").delegate]), model=model) as client:
        await (await client.start("A", "Look.", files=[RECEIPT], conversation_id="c")).result()
        await (await client.start("A", "Refund it.", conversation_id="c")).result()
        assert (await client.conversation("c"))[0].files[0].name == "receipt.pdf"
    assert last_shown(model) == last_shown(model, "B") == [RECEIPT.data]


async def test_a_persons_file_stays_in_view_after_a_summary(serve):
    def script(request):
        if not request.tools:
            assert "[File photo.png" in request.messages[0].text
            return "A summary."
        if "A summary." in request.messages[0].text:
            return "Done."
        return (
            ModelError("too long", context_overflow=True) if request.messages[4:] else call("draw")
        )

    model = ScriptedModel({"A": script})
    async with serve(Agent("A", tools=[draw]), model=model) as client:
        result = await (await client.start("A", "Look.", files=[RECEIPT])).result()
    assert result.output == "Done."
    assert last_shown(model)[0] == RECEIPT.data
    assert "photo.png (image/png, version 2" in model.requests[-1].messages[0].text


async def test_a_model_that_knows_nothing_of_files_reads_their_names(serve):
    class Released:
        name = "mine:old"

        async def complete(self, request):
            return ModelReply(text=request.messages[-1].text)

    async with serve(Agent("A"), model=Released()) as client:
        result = await (await client.start("A", "Look.", files=[PHOTO])).result()
    assert result.output == "Look.\n\n[File photo.png (image/png, 18 bytes)]"


@pytest.mark.slow
async def test_a_large_file_in_fifty_turns_is_stored_once_and_stays_out_of_history(serve):
    large, seen = pdf(body=random.Random(1).randbytes(10_000_000)), []

    class Counting:
        name = "mine:counting"

        async def complete(self, request):
            seen.append(shown(request) == [large.data])
            return ModelReply(text="Done.") if len(seen) == 50 else ModelReply(calls=[call("noop")])

    async with serve(Agent("A", tools=[noop]), model=Counting(), max_history_events=200) as client:
        run = await client.start("A", "Read.", files=[large])
        assert (await run.result()).status == "done"
        sizes, execution = [], None
        while execution != "":
            handle = client.temporal.get_workflow_handle(run.id, run_id=execution)
            events = (await handle.fetch_history()).events
            sizes.append(sum(event.ByteSize() for event in events))
            execution = events[
                0
            ].workflow_execution_started_event_attributes.continued_execution_run_id
        [blob] = await blobs_of(client.store)
    assert seen == [True] * 50
    assert len(sizes) > 1 and sum(sizes) < 300_000
    assert blob.endswith(large.data)


async def test_a_worker_keeps_no_files_bytes_between_turns(serve):
    def respond(request):
        return "Done." if request.messages[1:] else Reply(calls=[ToolCall("noop")])

    with ModelServer(respond, record=False) as server:
        async with serve(Agent("A", tools=[noop]), model=server.model("openai")) as client:
            await (await client.start("A", "Warm up.", files=[RECEIPT])).result()
            tracemalloc.start()
            try:
                for _ in range(3):
                    run = await client.start("A", "Read.", files=[pdf(body=bytes(3_000_000))])
                    await run.result()
                gc.collect()
                ours = tracemalloc.Filter(True, "*/batonpass/*")
                kept = tracemalloc.take_snapshot().filter_traces([ours]).statistics("filename")
            finally:
                tracemalloc.stop()
    assert sum(each.size for each in kept) < 3_000_000
