"""Files on the command line, and through the client that is not async."""

import asyncio

from batonpass import Agent, Plugin, SyncClient
from batonpass.testing import ScriptedModel
from batonpass.worker.serving import serving
from tests.files.samples import last_shown, pdf, png

PHOTO, RECEIPT = png("[b]photo\x1b.png"), pdf()


async def test_run_and_send_take_files_and_show_names_them(app, command, run_id, tmp_path):
    for file in (PHOTO, RECEIPT):
        (tmp_path / file.name).write_bytes(file.data)
    photo, receipt = ("--file", tmp_path / PHOTO.name), ("--file", tmp_path / RECEIPT.name)
    model, client = ScriptedModel({"A": lambda request: "Seen."}), await app.client()
    async with serving(client, Plugin([Agent("A")], model=model, store=app.env["BATONPASS_STORE"])):
        ran = await command("run", "A", "Look.", *photo, *receipt)
        assert last_shown(model) == [PHOTO.data, RECEIPT.data]
        run = await client.spawn("A", id=run_id)
        await command("send", run_id, "", *receipt)
        await run.wait()
        assert last_shown(model) == [RECEIPT.data]
        tree = await command("show", run_id)
        transcript = await command("show", run_id, "--transcript")
        absent = await command("run", "A", "Look.", "--file", tmp_path / "absent.png")
    assert "Look. [[b]photo\\x1b.png (image/png, 18 bytes), receipt.pdf" in ran.stderr
    assert ": [receipt.pdf (application/pdf, 21 bytes)]" in tree.stdout
    assert "[File receipt.pdf (application/pdf, 21 bytes)]" in transcript.stdout
    assert absent.exit_code and "absent.png cannot be read: No such file" in absent.stderr


async def test_the_sync_client_sends_a_file_and_reads_it_back(app):
    def use():
        env = app.env
        sync = SyncClient(
            env["TEMPORAL_ADDRESS"], task_queue=client.task_queue, store=env["BATONPASS_STORE"]
        )
        [artifact] = sync.say("A", "", files=[RECEIPT], conversation_id="c").result().artifacts
        return artifact.value, sync.read_file(artifact.file)

    model, client = ScriptedModel({"A": ["Seen."]}), await app.client()
    async with serving(client, Plugin([Agent("A")], model=model, store=app.env["BATONPASS_STORE"])):
        assert await asyncio.to_thread(use) == (RECEIPT.data, RECEIPT)
