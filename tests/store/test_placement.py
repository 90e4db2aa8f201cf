"""Which payloads go to the store."""

import asyncio
import json
import subprocess
import zlib
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter, PayloadCodec

from batonpass import Agent, tool
from batonpass.store import Keys
from batonpass.store.converter import data_converter
from batonpass.store.keys import VARIABLE
from batonpass.testing import ScriptedModel, call
from batonpass.types.payloads import pack, pack_memo, pack_reply, unpack
from batonpass.types.requests import REQUEST_MEMO
from batonpass.types.tool_calls import ToolOutcome
from batonpass.worker.devserver.binary import temporal_binary
from tests.waiting import eventually, requests


class Wrap(PayloadCodec):
    """A user's codec, which knows nothing of our metadata."""

    async def encode(self, payloads):
        packed = (zlib.compress(each.SerializeToString(deterministic=True), 0) for each in payloads)
        return [Payload(data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]


@pytest.fixture(params=["plain", "encrypted", "wrapped"])
def converter(request, open_store, sqlite_url, new_key):
    store = open_store(sqlite_url, None if request.param == "plain" else Keys(new_key()))
    codec = Wrap() if request.param == "wrapped" else None
    return data_converter(store, DataConverter(payload_codec=codec))


@pytest.mark.parametrize(("packer", "kib"), [(pack_memo, 32), (pack, 128), (pack_reply, 1536)])
async def test_each_kind_of_payload_goes_to_the_store_from_its_own_size(converter, packer, kib):
    for size, is_stored in [(kib - 1, False), (kib, True)]:
        value = ToolOutcome(text="x" * size * 1024)
        [payload] = await converter.encode([packer(value)])
        assert bool(payload.external_payloads) == is_stored
        [raw] = await converter.decode([payload], [RawValue])
        assert (unpack(raw, ToolOutcome) == value) is True


async def test_a_very_large_reply_is_stored_once(converter):
    texts = ["x" * 2**21, "x" * 2**21, "y" * 2**21]
    first, again, other = [
        (await converter.encode([pack_reply(ToolOutcome(text=text))]))[0].data for text in texts
    ]
    assert first == again != other


def test_only_equal_data_shares_a_nonce(new_key):
    keys = Keys(new_key())
    sent = [keys.encrypt(data, repeatable=True) for data in (b"a", b"a", b"b")]
    sent += [keys.encrypt(b"a"), keys.encrypt(b"a")]
    assert len({each[8:20] for each in sent}) == 4
    assert [keys.decrypt(each) for each in sent] == [b"a", b"a", b"b", b"a", b"a"]


@tool(needs_approval=True)
def publish(text: str) -> str:
    return "Published."


def editor(size):
    model = ScriptedModel({"Editor": [call("publish", text="x" * size), "Done."]})
    return Agent("Editor", tools=[publish], model=model)


async def is_posted(run):
    return REQUEST_MEMO in (await run.handle.describe()).raw_info.memo.fields


async def stored(client):
    return (await client.store.blobs.prune(set(), timedelta(days=1), dry_run=True)).kept_count


@pytest.mark.parametrize(("size", "added"), [(200_000, 0), (2**21, 1)])
async def test_asking_for_an_encrypted_status_again_adds_no_blob(
    serve, monkeypatch, new_key, size, added
):
    monkeypatch.setenv(VARIABLE, new_key())
    async with serve(editor(size)) as client:
        run = await client.start("Editor", "Go")
        await eventually(lambda: is_posted(run))
        before = await stored(client)
        for _ in range(3):
            [request] = (await run.status()).pending
            assert len(request.arguments["text"]) == size
        assert await stored(client) == before + added
        await run.handle.terminate()  # Other tests list open runs, and lack this store.


async def test_the_memo_fits_in_mysql(serve):
    async with serve(editor(70_000)) as client:
        run = await client.start("Editor", "Go")
        [request] = await requests(run, 1)
        assert len(request.arguments["text"]) == 70_000
        await run.approve(request.id)
        await run.result()
        events = (await run.handle.fetch_history()).events
    memos = [each.workflow_properties_modified_event_attributes.upserted_memo for each in events]
    assert 0 < max(memo.ByteSize() for memo in memos) < 2**15


async def test_temporals_command_line_prints_a_status_and_a_memo_as_json(serve, temporal_address):
    async def temporal(*arguments):
        where = ["--address", temporal_address, "--workflow-id", run.id, "--output", "json"]
        command = [await temporal_binary(), "workflow", *arguments, *where]
        return json.loads(await asyncio.to_thread(subprocess.check_output, command))

    async with serve(editor(10)) as client:
        run = await client.start("Editor", "Go")
        await eventually(lambda: is_posted(run))
        [status] = (await temporal("query", "--name", "status"))["queryResult"]
        memo = (await temporal("describe"))["workflowExecutionInfo"]["memo"]["fields"]
        await run.handle.terminate()
    assert status["pending"][0]["arguments"] == {"text": "x" * 10}
    assert "publish" in json.dumps(memo[REQUEST_MEMO])
