import asyncio
import hashlib
from datetime import timedelta

import pytest

from batonpass.store import Pruned
from batonpass.types.errors import ConfigError

DAY = timedelta(days=1)
AGE_ALL = "UPDATE batonpass_blobs SET put_at = put_at - 2 * 86400"


async def test_a_blob_is_named_by_its_content_and_kept_once(store, sql):
    for data in [b"", b"\0\xff", b"\0\xff", b"\1starts as ciphertext does"]:
        key = await store.blobs.put(data)
        assert key == "sha256:" + hashlib.sha256(data).hexdigest()
        assert await store.blobs.get(key) == data
    assert sql("SELECT count(*) FROM batonpass_blobs") == [(3,)]


async def test_a_missing_blob_suggests_that_the_store_is_not_shared(store):
    with pytest.raises(ConfigError, match="do not share a store"):
        await store.blobs.get("sha256:" + "0" * 64)


async def test_a_damaged_blob_is_not_returned(store, sql):
    key = await store.blobs.put(b"whole")
    sql("UPDATE batonpass_blobs SET data = substr(data, 1, 3)")
    with pytest.raises(ConfigError, match="damaged"):
        await store.blobs.get(key)


async def test_pruning_spares_what_is_kept_new_or_put_again(store, sql):
    kept, again, *unwanted = [await store.blobs.put(b"%03d" % n) for n in range(62)]
    sql(AGE_ALL)
    await store.blobs.put(b"001")
    new = await store.blobs.put(b"newest")
    expected = Pruned(count=60, bytes=180, kept_count=3, kept_bytes=12)

    assert await store.blobs.prune({kept}, DAY, dry_run=True) == expected
    assert await store.blobs.get(unwanted[0]) == b"002"
    assert await store.blobs.prune({kept}, DAY) == expected
    assert {key for (key,) in sql("SELECT key FROM batonpass_blobs")} == {kept, again, new}


async def test_a_blob_put_again_while_pruning_survives(postgres_url, open_store):
    store = open_store(postgres_url)
    key = await store.blobs.put(b"data")

    class PutsWhenAsked(set):
        def __contains__(self, _):
            asyncio.run(store.blobs.put(b"data"))
            return False

    assert (await store.blobs.prune(PutsWhenAsked(), timedelta(0))).count == 0
    assert await store.blobs.get(key) == b"data"
