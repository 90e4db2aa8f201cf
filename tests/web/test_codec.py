import asyncio
import base64
import json

from google.protobuf.json_format import MessageToDict

from batonpass.worker.devserver.binary import temporal_binary
from tests.web.shop import AGENTS, script

UI = "https://temporal.example"
KEY = base64.b64encode(b"k" * 32).decode()


async def input_of(run):
    event = await anext(run.handle.fetch_history_events())
    return MessageToDict(event.workflow_execution_started_event_attributes.input)


def text_in(reply):
    return json.loads(base64.b64decode(reply.json()["payloads"][0]["data"])).get("input")


async def test_an_operator_of_all_labels_reads_encrypted_and_stored_payloads(
    serve, web, monkeypatch
):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", KEY)
    async with serve(*AGENTS, model=script()) as client, web(client, temporal_ui=UI) as site:
        http = site.as_("all-operator")
        small = await input_of(await client.start("Chat", "Secret", label="acme"))
        large = await input_of(await client.start("Chat", "x" * 200_000))

        decoded = await http.post("/codec/decode", json=small, headers={"Origin": UI})
        assert text_in(decoded) == "Secret"
        assert decoded.headers["access-control-allow-origin"] == UI
        for path in ("/codec/decode", "/codec/download"):
            assert text_in(await http.post(path, json=large)) == "x" * 200_000
        kept = await http.post("/codec/decode?preserveStorageRefs=true", json=large)
        assert kept.json() == large

        encoded = (await http.post("/codec/encode", json=decoded.json())).json()
        assert b"Secret" not in base64.b64decode(encoded["payloads"][0]["data"])
        assert text_in(await http.post("/codec/decode", json=encoded)) == "Secret"

        for person in ("acme-operator", "all-viewer", "all-approver"):
            for path in ("/codec/decode", "/codec/download", "/codec/encode"):
                assert (await site.as_(person).post(path, json=small)).status_code == 403
        assert (await http.post("/codec/decode", json={"payloads": 1})).status_code == 400
        small["payloads"][0]["data"] = "AAAA"
        assert (await http.post("/codec/decode", json=small)).json()["error"] == "unreadable"

        asking = {"Access-Control-Request-Method": "POST", "Origin": UI}
        asking["Access-Control-Request-Headers"] = "x-namespace,authorization"
        assert (await site.http().options("/codec/decode", headers=asking)).status_code == 200
        assert (await site.http().options("/api/runs", headers=asking)).status_code == 403


async def test_temporals_own_command_reads_a_run_through_it(
    serve, web, monkeypatch, temporal_address
):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", KEY)
    async with (
        serve(*AGENTS, model=script()) as client,
        web(client, sign_in=None, grants=None) as site,
    ):
        run = await client.start("Chat", "Hello")
        await run.result()
        process = await asyncio.create_subprocess_exec(
            await temporal_binary(),
            *("workflow", "result", "-w", run.id, "--address", temporal_address),
            *("--codec-endpoint", f"{site.url}/codec"),
            stdout=asyncio.subprocess.PIPE,
        )
        assert b"1 so far" in (await process.communicate())[0]
