import pytest

from batonpass.store import Keys
from batonpass.store.envelope import row_key
from batonpass.store.memory import _token
from batonpass.store.records import Claim
from batonpass.types.errors import ConfigError

SECRET = "zanzibar"
UNKEYED_TOKEN = _token(b"", row_key(SECRET, SECRET), SECRET)


async def fill(store, name):
    text = f"{SECRET} {name}"
    await store.conversations.claim(text, text)
    await store.conversations.append(text, text, 0, [text.encode()], text)
    await store.memory.remember(SECRET, SECRET, text, key=text)
    return await store.blobs.put(text.encode())


async def assert_readable(store, blobs):
    for name, key in blobs.items():
        text = f"{SECRET} {name}"
        assert await store.blobs.get(key) == text.encode()
        assert await store.conversations.claim(text, "other") == Claim(text, text, 1)
        assert await store.conversations.read(text, 1) == [text.encode()]
        found = await store.memory.recall(SECRET, SECRET, text)
        assert (found[0].text, len(found)) == (text, len(blobs))


async def test_with_keys_nothing_in_the_database_is_readable(
    open_store, store_url, new_key, raw_contents
):
    store = open_store(store_url, Keys(new_key()))
    await assert_readable(store, {"one": await fill(store, "one")})
    await store.close()
    assert SECRET.encode() not in raw_contents()
    assert UNKEYED_TOKEN.encode() not in raw_contents()


async def test_old_rows_stay_readable_and_move_to_the_new_key(
    open_store, store_url, new_key, raw_contents
):
    old, new = new_key(), new_key()
    stores = {
        "plain": open_store(store_url),
        "old": open_store(store_url, Keys(old)),
        "new": open_store(store_url, Keys(new, old)),
    }
    blobs = {}
    for name, store in stores.items():
        blobs[name] = await fill(store, name)
        await assert_readable(store, blobs)
        await store.close()
    assert SECRET.encode() in raw_contents()
    assert UNKEYED_TOKEN.encode() in raw_contents()

    assert await stores["new"].reencrypt() == 8
    assert await stores["new"].reencrypt() == 0
    await stores["new"].close()
    assert SECRET.encode() not in raw_contents()
    assert UNKEYED_TOKEN.encode() not in raw_contents()
    await assert_readable(open_store(store_url, Keys(new)), blobs)


async def test_a_wrong_or_missing_key_is_an_error_and_never_an_empty_answer(
    open_store, store_url, new_key
):
    right = open_store(store_url, Keys(new_key()))
    key = await fill(right, "one")
    for store in [open_store(store_url, Keys(new_key())), open_store(store_url)]:
        for operation in [
            store.blobs.get(key),
            store.conversations.claim(f"{SECRET} one", "other"),
            store.conversations.read(f"{SECRET} one", 1),
            store.memory.recall(SECRET, SECRET, SECRET),
            store.reencrypt(),
        ]:
            with pytest.raises(ConfigError, match="BATONPASS_ENCRYPTION_KEYS"):
                await operation
    await assert_readable(right, {"one": key})
