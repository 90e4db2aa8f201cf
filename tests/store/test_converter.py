import asyncio
import re
import uuid
import zlib
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlsplit

import psycopg
import pytest
import pytest_asyncio
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import (
    DataConverter,
    ExternalStorage,
    FailureConverter,
    PayloadCodec,
    WithSerializationContext,
    WorkflowSerializationContext,
)
from temporalio.exceptions import TemporalError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from batonpass.store import Keys, driver
from batonpass.store.converter import data_converter
from batonpass.types.base import MAX_PAYLOAD_BYTES, OFFLOAD_BYTES
from batonpass.types.errors import ConfigError
from batonpass.worker.devserver.server import embedded_server

SECRET = "zanzibar"
LARGE = SECRET * (OFFLOAD_BYTES // len(SECRET))


@activity.defn
async def shout(text: str) -> str:
    if text.startswith("fail"):
        raise ValueError(text) from KeyError(text)
    return text + "!"


@workflow.defn
class Echo:
    """Waits for a suffix, then passes its input and the suffix through an activity."""

    suffix = None

    @workflow.run
    async def run(self, text: str) -> str:
        await workflow.wait_condition(lambda: self.suffix is not None)
        return await workflow.execute_activity(
            shout,
            text + self.suffix,
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )

    @workflow.signal
    def go(self, suffix: str) -> None:
        self.suffix = suffix


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def address():
    async with embedded_server() as server:
        yield server.address


async def connect(address, store):
    return await Client.connect(address, data_converter=data_converter(store))


async def start(client, text):
    name = uuid.uuid4().hex
    return await client.start_workflow(Echo.run, text, id=name, task_queue=name)


def serving(client, run):
    return Worker(
        client,
        task_queue=run.id,
        workflows=[Echo],
        activities=[shout],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )


@asynccontextmanager
async def echoing(address, store, text, suffix=""):
    client = await connect(address, store)
    run = await start(client, text)
    async with serving(client, run):
        await run.signal(Echo.go, suffix)
        yield run


async def raw_history(address, run):
    history = await (await Client.connect(address)).get_workflow_handle(run.id).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events)


@pytest.mark.slow
async def test_20_mb_go_through_the_store_and_history_names_their_keys(address, store, sql):
    text = "x" * 20_000_000
    async with echoing(address, store, text) as run:
        assert (await run.result() == text + "!") is True  # A failure must not diff 20 MB.
    history = await raw_history(address, run)
    assert len(history) < 10_000
    named = {key.decode() for key in re.findall(rb"sha256:[0-9a-f]{64}", history)}
    assert len(named) == 2
    assert named == {key for (key,) in sql("SELECT key FROM batonpass_blobs")}


@pytest.mark.parametrize("encrypted", [True, False])
async def test_keys_hide_a_secret_from_history_and_the_database(
    address, open_store, store_url, new_key, raw_contents, encrypted
):
    store = open_store(store_url, Keys(new_key()) if encrypted else None)
    async with echoing(address, store, LARGE, suffix=SECRET) as run:
        assert await run.result() == LARGE + SECRET + "!"
    assert (SECRET.encode() in await raw_history(address, run)) != encrypted
    assert (SECRET.encode() in raw_contents()) != encrypted


async def test_keys_hide_failures_and_their_causes(address, open_store, sqlite_url, new_key):
    store = open_store(sqlite_url, Keys(new_key()))
    async with echoing(address, store, f"fail {SECRET}") as run:
        with pytest.raises(WorkflowFailureError) as caught:
            await run.result()
    raised = caught.value.cause.cause
    assert raised.message == f"fail {SECRET}"
    assert SECRET in raised.cause.message
    assert "in shout" in raised.failure.stack_trace
    history = await raw_history(address, run)
    assert SECRET.encode() not in history
    assert b"in shout" not in history


async def test_a_run_outlives_a_rotation_and_takes_a_plain_signal(
    address, open_store, sqlite_url, new_key
):
    old, new = new_key(), new_key()
    run = await start(await connect(address, open_store(sqlite_url, Keys(old))), LARGE)
    await (await Client.connect(address)).get_workflow_handle(run.id).signal("go", "?")

    async def result_with(keys):
        client = await connect(address, open_store(sqlite_url, keys))
        return await client.get_workflow_handle(run.id).result()

    async with serving(await connect(address, open_store(sqlite_url, Keys(new, old))), run):
        assert await result_with(Keys(new)) == LARGE + "?!"
    for lacking in [Keys(old), None]:
        with pytest.raises(ConfigError, match="Add that key to BATONPASS_ENCRYPTION_KEYS"):
            await result_with(lacking)


async def test_an_outage_as_a_tool_finishes_does_not_fail_it(
    address, open_store, postgres_server, postgres_url, caplog
):
    allow = f"ALTER DATABASE {urlsplit(postgres_url).path[1:]} ALLOW_CONNECTIONS "
    # Only the activity's result is large enough to need the store.
    [empty] = await DataConverter.default.encode([""])
    text = "x" * (OFFLOAD_BYTES - empty.ByteSize() - 3)
    with psycopg.connect(postgres_server, autocommit=True) as admin:
        admin.execute(allow + "false")
        async with echoing(address, open_store(postgres_url), text) as run, asyncio.timeout(30):
            while "Trying again" not in caplog.text:
                await asyncio.sleep(0.01)
            assert (await run.describe()).raw_description.pending_activities
            admin.execute(allow + "true")
            assert await run.result() == text + "!"


async def test_a_lasting_outage_is_reported(open_store, postgres_url, monkeypatch):
    monkeypatch.setattr(driver, "RETRY_SECONDS", 0.2)
    absent = urlsplit(postgres_url)._replace(path="/absent").geturl()
    with pytest.raises(TemporalError, match=r"cannot be used.*does not exist"):
        await data_converter(open_store(absent)).encode([LARGE])


async def test_a_payload_from_another_store_says_so(open_store, tmp_path):
    here, there = (data_converter(open_store(f"sqlite:///{tmp_path}/{n}.db")) for n in "ab")
    with pytest.raises(TemporalError, match="do not share a store"):
        await here.decode(await there.encode([LARGE]))


@pytest.mark.parametrize("encrypted", [True, False])
@pytest.mark.slow
async def test_payloads_are_accepted_up_to_the_limit(open_store, sqlite_url, new_key, encrypted):
    converter = data_converter(open_store(sqlite_url, Keys(new_key()) if encrypted else None))
    [reference] = await converter.encode([bytes(MAX_PAYLOAD_BYTES)])
    assert b"sha256:" in reference.data
    with pytest.raises(TemporalError, match="over the limit of 64 MiB"):
        await converter.encode([bytes(MAX_PAYLOAD_BYTES + 1024)])


async def test_an_offloaded_payload_is_encrypted_once(open_store, sqlite_url, new_key):
    store = open_store(sqlite_url, Keys(new_key()))
    [reference] = await data_converter(store).encode([LARGE])
    assert await store.reencrypt() == 0
    key = re.search(r"sha256:\w+", reference.data.decode())[0]
    stored = Payload.FromString(await open_store(sqlite_url).blobs.get(key))
    assert LARGE.encode() in store.keys.decrypt(stored.data)


def test_applying_it_twice_changes_nothing(open_store, sqlite_url, new_key):
    for keys in [None, Keys(new_key())]:
        store = open_store(sqlite_url, keys)
        once = data_converter(store, pydantic_data_converter)
        assert data_converter(store, once) is once
        assert once.payload_converter_class is pydantic_data_converter.payload_converter_class


async def test_keys_take_effect_over_a_converter_built_without(open_store, sqlite_url, new_key):
    plain = data_converter(open_store(sqlite_url))
    [payload] = await data_converter(open_store(sqlite_url, Keys(new_key())), plain).encode(
        [SECRET]
    )
    assert SECRET.encode() not in payload.data


async def test_the_users_own_storage_is_kept_and_gets_ciphertext(open_store, tmp_path, new_key):
    theirs = open_store(f"sqlite:///{tmp_path}/theirs.db")
    storage = ExternalStorage([driver.BlobDriver(theirs)], payload_size_threshold=0)
    ours = open_store(f"sqlite:///{tmp_path}/ours.db", Keys(new_key()))
    converter = data_converter(ours, DataConverter(external_storage=storage))
    assert await converter.decode(await converter.encode([SECRET])) == [SECRET]
    await theirs.close()
    assert SECRET.encode() not in (tmp_path / "theirs.db").read_bytes()
    assert not (tmp_path / "ours.db").exists()


async def test_the_users_codec_sees_plaintext_and_its_context(open_store, sqlite_url, new_key):
    seen = []

    class Compress(PayloadCodec, WithSerializationContext):
        async def encode(self, payloads):
            return [Payload(data=zlib.compress(each.SerializeToString())) for each in payloads]

        async def decode(self, payloads):
            return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]

        def with_context(self, context):
            seen.append(context)
            return self

    store = open_store(sqlite_url, Keys(new_key()))
    context = WorkflowSerializationContext(namespace="default", workflow_id="id")
    converter = data_converter(store, DataConverter(payload_codec=Compress())).with_context(context)
    [payload] = await converter.encode([LARGE])
    assert len(store.keys.decrypt(payload.data)) < 1000
    assert await converter.decode([payload]) == [LARGE]
    assert seen == [context]


async def test_the_users_failure_converter_is_kept_and_hidden(open_store, sqlite_url, new_key):
    class Terse(FailureConverter):
        def to_failure(self, exception, payload_converter, failure):
            failure.message = f"terse {exception}"

        def from_failure(self, failure, payload_converter):
            return OSError(failure.message)

    base = replace(DataConverter.default, failure_converter_class=Terse)
    converter = data_converter(open_store(sqlite_url, Keys(new_key())), base)
    await converter.encode_failure(ValueError(SECRET), failure := Failure())
    assert SECRET.encode() not in failure.SerializeToString()
    assert repr(await converter.decode_failure(failure)) == f"OSError('terse {SECRET}')"
