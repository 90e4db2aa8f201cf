"""Runs on a store that has no room left."""

import asyncio
import sqlite3
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.store.test_outages import LARGE, Shop, attempts, waiting_for
from tests.waiting import requests


@pytest.fixture
def disk():
    """While it `is_full`, no SQLite file can grow. A row can still be rewritten in its place."""
    disk = SimpleNamespace(is_full=False)

    def limit(connection, *_):
        if isinstance(connection, sqlite3.Connection):
            connection.execute(f"PRAGMA max_page_count = {1 if disk.is_full else 2**30}")

    sa.event.listen(sa.Pool, "checkout", limit)
    yield disk
    sa.event.remove(sa.Pool, "checkout", limit)


async def test_runs_wait_for_room_and_say_so(serve, sqlite_url, disk):
    shop, is_full = Shop(), asyncio.Event()

    @tool(needs_approval=True)
    def copy(text: str) -> str:
        return "Made."

    async def reply(request):
        await is_full.wait()
        # The turn's result fits history, but not the memo: a workflow task stores that.
        return call("copy", text=LARGE[:40_000])

    model = ScriptedModel({"Shop": [call("pay"), "Paid."], "Copier": [reply, "Copied."]})
    agents = shop.agent, Agent("Copier", tools=[copy])
    async with serve(*agents, model=model, store=sqlite_url) as client:
        paying, copying = await shop.start(client), await client.start("Copier", "Go")
        disk.is_full = True
        shop.may_return.set(), is_full.set()
        assert "disk is full" in await waiting_for(client, paying)
        # What `show` asks, when a workflow task is slow.
        assert "disk is full" in await client.store.outage()
        disk.is_full = False
        [request] = await requests(copying, 1)
        await copying.approve(request.id)
        assert [(await run.result()).output for run in (paying, copying)] == ["Paid.", "Copied."]
        assert (shop.paid, await attempts(paying)) == ([1], {1})
        assert await client.store.outage() is None
