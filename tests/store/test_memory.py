import asyncio
from datetime import UTC, datetime

import pytest

from batonpass.store.memory import MAX_QUERY, MAX_TEXT
from batonpass.types.errors import Refused


@pytest.fixture
def memory(store):
    return store.memory


async def remember(memory, *texts):
    return [await memory.remember("A", "u", text, key=text) for text in texts]


async def recall(memory, query, **options):
    return [each.text for each in await memory.recall("A", "u", query, **options)]


async def test_a_memory_is_recalled_until_it_is_forgotten(memory, sql):
    before = datetime.now(UTC)
    [id] = await remember(memory, "Likes green tea")
    [found] = await memory.recall("A", "u", "tea or coffee")
    assert (found.id, found.text) == (id, "Likes green tea")
    assert before <= found.created_at <= datetime.now(UTC)
    assert await memory.forget("A", "u", id)
    assert not await memory.forget("A", "u", id)
    assert not await memory.forget("A", "u", "\0\ud800")
    assert await recall(memory, "tea") == []
    assert sql("SELECT count(*) FROM batonpass_search") == [(0,)]


async def test_one_key_adds_one_memory(memory):
    ids = await asyncio.gather(*(memory.remember("A", "u", "tea", "key") for _ in range(8)))
    assert len(set(ids)) == 1
    assert await recall(memory, "tea") == ["tea"]


async def test_more_and_rarer_words_rank_first_then_the_newest(memory):
    await remember(
        memory, "customer drinks coffee", "coffee: black", *(f"customer {n}" for n in "123")
    )
    assert await recall(memory, "the customer's coffee", limit=4) == [
        "customer drinks coffee",
        "coffee: black",
        "customer 3",
        "customer 2",
    ]


async def test_a_blank_query_gets_the_newest(memory):
    await remember(memory, "one", "two", "three")
    assert await recall(memory, " ", limit=2) == ["three", "two"]
    assert await recall(memory, " ", limit=-1) == []


async def test_words_match_in_any_form_and_script(memory):
    found_by = {
        "running allergy": "She runs, despite her allergies",
        "CAFE": "Meets at the café",
        "strasse": "Wohnt in der Straße",
        "ЛОНДОН": "Город: Лондон",
        "咖啡": "他每天早上喝咖啡",
        "猫": "养了一只猫",
        "iphone": "想买iPhone手机",
        "ラーメン": "ﾗｰﾒﾝが好きです",
        "서울": "서울에서 살아요",
        "กาแฟ": "ชอบกาแฟดำ",
        "किताब": "उसे किताब पसंद है",
        "قهوة": "يشرب قهوة",
        "4417": "Order #A-4417",
        "who": "Favourite band: The Who",
        "after": "before\0after \ud800",
    }
    await remember(memory, *found_by.values())
    for query, text in found_by.items():
        assert await recall(memory, query) == [text]


async def test_common_words_do_not_match_when_there_are_others(memory):
    await remember(memory, "It is what it is", "Colour: red")
    assert await recall(memory, "What is the colour?") == ["Colour: red"]


async def test_a_query_is_never_search_syntax(memory):
    await remember(memory, "green tea", "teapot")
    for query in [
        '"tea',
        "tea*",
        "NOT tea",
        "!tea",
        "x & tea",
        "tea:*",
        "NEAR(tea",
        "x:tea",
        "\0tea",
    ]:
        assert await recall(memory, query) == ["green tea"]
    for query in ["*", "%", "'", '""', "\\", "\0", "\ud800", "' OR 1=1 --"]:
        assert await recall(memory, query) == []


async def test_no_namespace_reaches_another(memory):
    namespaces = [
        ("a", None), ("a", ""), ("a", "None"), ("a", "null"), ("A", None), ("a", "%"),
        ("a", "b:c"), ("a:b", "c"), ("a\0b", "c"), ("a", "b\0c"), ('a", "b', "c"), ("ab", "c"),
    ]  # fmt: skip
    ids = [await memory.remember(*each, "secret", "key") for each in namespaces]
    for at, each in enumerate(namespaces):
        assert not await memory.forget(*each, ids[at - 1])
        for query in ["secret", ""]:
            assert [found.id for found in await memory.recall(*each, query)] == [ids[at]]


async def test_text_is_accepted_up_to_the_limit(memory):
    most_terms = "".join(chr(0x4E00 + n) for n in range(MAX_TEXT))
    await remember(memory, most_terms, "x" * MAX_TEXT)
    assert await recall(memory, most_terms[:MAX_QUERY]) == [most_terms]
    with pytest.raises(Refused, match="A memory may have 10,000 characters"):
        await remember(memory, most_terms + "x")
    with pytest.raises(Refused, match="A query may have 1,000 characters"):
        await recall(memory, most_terms)
