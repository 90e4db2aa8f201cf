"""Files across a worker's death, and what the Temporal UI and a trace show of them."""

import json
from pathlib import Path

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata

from batonpass import File
from batonpass.activities.telemetry.spans import CONTENT_VARIABLE
from batonpass.worker.ui_metadata import METADATA_QUERY
from tests.files.samples import blobs_of, pdf
from tests.otlp import Receiver
from tests.waiting import eventually

RECEIPT = Path(__file__).parents[2] / "examples" / "receipt.png"
APP = """
import asyncio, os
from pathlib import Path

from batonpass import Agent, File, Plugin, ToolContext, tool
from batonpass.testing import ScriptedModel, call

@tool(needs_approval=True)
def stamp(ctx: ToolContext) -> File:
    return File(name="stamped.png", data=ctx.artifacts["receipt.png"].value + b"PAID")

async def look(request):
    if os.environ.get("HANG"):
        Path("looking").touch()
        await asyncio.Event().wait()
    messages = (each for each in request.messages if each.role != "assistant")
    return " ".join(request.read(file)[-4:].hex() for each in messages for file in each.files)

agent = Agent("A", tools=[stamp])
plugin = Plugin(model=ScriptedModel({"A": [call("stamp"), look]}))
"""


@pytest.mark.slow
async def test_files_outlast_a_killed_worker_and_are_shown_only_by_name(app):
    app.write(APP)
    files = [File.read(RECEIPT), pdf("[terms](x).pdf")]
    first = await app.start(HANG="1", BATONPASS_HEARTBEAT_TIMEOUT="3")
    client = await app.client()
    run = await client.start("A", "Stamp it.", files=files)
    [request] = await run.wait()
    metadata = await run.handle.query(METADATA_QUERY, result_type=WorkflowMetadata)
    assert "Files: `receipt.png`, `[terms](x).pdf`" in metadata.current_details
    await run.approve(request.id)
    await eventually((app.folder / "looking").exists)
    await app.kill(first)

    with Receiver() as receiver:
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, CONTENT_VARIABLE: "true"}
        second = await app.start(**tracing)
        result = await run.result()
        await app.stop(second)
    stamped = result.artifact("stamped.png")
    assert stamped.value == files[0].data + b"PAID"
    assert result.output.split() == [e[-4:].hex() for e in (*(f.data for f in files), b"PAID")]
    assert len(await blobs_of(client.store)) == 3
    [chat] = [span for span in receiver.spans if span.name.startswith("chat")]
    asked, _, answered = json.loads(chat.attributes["gen_ai.input.messages"])
    assert [part["content"].split(" (")[0] for part in asked["parts"]] == [
        "Stamp it.",
        "[File receipt.png",
        "[File [terms](x).pdf",
    ]
    assert answered["parts"][-1]["content"] == f"[File {stamped.file.label}]"
    assert "sha256:" not in repr([span.attributes for span in receiver.spans])
    await client.store.close()
