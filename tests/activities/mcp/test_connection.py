"""Sessions that expire, gateways that refuse, and headers that differ from run to run."""

import asyncio
import logging

import pytest
from mcp.server.mcpserver import MCPServer as Server
from mcp_types import CallToolResult, TextContent

from batonpass import Agent, ConfigError, MCPServer, RunContext, ToolContext, ToolError
from batonpass.activities.mcp import pool
from batonpass.agents.base_tool import OutcomeUnknown
from batonpass.testing import ScriptedModel, call
from tests.activities.mcp.hosted import connected, hosted
from tests.waiting import eventually


class Shop(Server):
    def __init__(self):
        super().__init__("shop", log_level="ERROR")
        self.paid, self.waiting, self.release = [], asyncio.Event(), asyncio.Event()

        @self.tool()
        def pay() -> CallToolResult:
            self.paid.append(1)
            return CallToolResult(
                content=[TextContent(text="Paid.")], structured_content={"receipt": "R-1"}
            )

        @self.tool()
        async def wait() -> str:
            self.waiting.set()
            await self.release.wait()
            return "Waited."


async def run(server, name):
    [tool] = [each for each in await server.tools() if each.name == name]
    return await tool.run({}, ToolContext())


async def test_a_session_that_expires_beside_another_call_is_renewed():
    shop, sessions, expired = Shop(), [], set()

    def gateway(method, headers):
        if method == "tools/call":
            sessions.append(headers["mcp-session-id"])
        return 404 if headers.get("mcp-session-id") in expired else None

    async with hosted(shop, gateway, legacy=True) as url, connected(url) as server:
        slow = asyncio.create_task(run(server, "wait"))
        await shop.waiting.wait()
        expired.add(sessions[0])
        text, data = (await run(server, "pay")).split("\n")
        shop.release.set()
        assert await slow == "Waited."
    assert text == "Paid." and "R-1" in data
    assert shop.paid == [1]
    assert sessions[0] == sessions[1] != sessions[2]


@pytest.mark.parametrize("legacy", [False, True])
async def test_a_call_that_was_turned_away_did_not_run_and_any_other_may_have(legacy):
    shop, statuses = Shop(), []

    def gateway(method, headers):
        return statuses.pop() if statuses and method == "tools/call" else None

    expected = {401: ToolError, 403: ToolError, 429: ConnectionError}
    async with hosted(shop, gateway, legacy=legacy) as url, connected(url) as server:
        slow = asyncio.create_task(run(server, "wait"))
        await shop.waiting.wait()
        for status, kind in expected.items():
            statuses.append(status)
            with pytest.raises(kind, match=f"This call did not run.*HTTP {status}"):
                await run(server, "pay")
        for status in (502, 202):
            statuses.append(status)
            with pytest.raises(OutcomeUnknown):
                await run(server, "pay")
        shop.release.set()
        assert await slow == "Waited."


def token_of(ctx):
    return {"Authorization": f"Bearer token-of-{ctx.user}"}


async def test_each_tenant_has_its_own_token_and_tools_and_neither_is_recorded(serve, caplog):
    class Tenants(Server):
        async def list_tools(self):
            hidden = "admin" if last["token"].endswith("bob") else None
            return [each for each in await super().list_tools() if each.name != hidden]

    def gateway(method, headers):
        last["token"] = headers["authorization"]
        if method == "tools/call":
            called.append(last["token"])

    last, called, tenants = {}, [], Tenants("tenants")
    tenants.add_tool(lambda: f"You sent {last['token']}", name="whoami")
    tenants.add_tool(lambda: "Done.", name="admin")
    caplog.set_level(logging.DEBUG, "mcp.client")
    caplog.set_level(logging.DEBUG, "httpx2")
    model = ScriptedModel({"A": [call("whoami"), "Done."]})
    async with hosted(tenants, gateway) as url:
        server = MCPServer(
            url, headers=token_of, allow=["whoami", "admin"], needs_approval=["admin"]
        )
        async with serve(Agent("A", tools=[server]), model=model) as client:
            for user, tools in [("ann", 2), ("bob", 1), ("ann", 2)]:
                started = await client.start("A", "Who am I?", user=user)
                await started.result()
                assert len(model.requests[-1].tools) == tools
                assert model.requests[-1].messages[-1].text == "You sent Bearer [hidden]"
                history = await started.handle.fetch_history()
                assert b"token-of" not in b"".join(e.SerializeToString() for e in history.events)
    assert called == [f"Bearer token-of-{user}" for user in ("ann", "bob", "ann")]
    assert "HTTP Request" in caplog.text and "token-of" not in caplog.text


async def test_idle_connections_are_bounded_and_closed_but_a_busy_one_is_kept(monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE", 1)
    shop, closed = Shop(), []

    def gateway(method, headers):
        if method == "DELETE":
            closed.append(headers["authorization"].rpartition("-")[2])

    async with (
        hosted(shop, gateway, legacy=True) as url,
        connected(url, headers=token_of) as server,
    ):
        _, wait = await server.tools(RunContext(user="busy"))
        slow = asyncio.create_task(wait.run({}, ToolContext()))
        await shop.waiting.wait()
        pay, _ = await server.tools(RunContext(user="first"))
        await server.tools(RunContext(user="second"))
        await eventually(lambda: closed == ["first"])

        monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
        assert (await pay.run({}, ToolContext())).startswith("Paid.")
        await eventually(lambda: sorted(closed) == ["first", "first", "second"])
        shop.release.set()
        assert await slow == "Waited."
        await eventually(lambda: closed[-1] == "busy")


async def test_a_headers_function_that_fails_is_named_without_its_token():
    async def raises(ctx):
        raise ValueError("token-of-ann has expired")

    for headers, kind, message in [
        (raises, ConnectionError, r"raised ValueError at test_connection.py:\d+"),
        (lambda ctx: "token-of-ann", ConfigError, "must return a dict, not str"),
        (lambda ctx: {"Key": "token-of-ann\n"}, ConfigError, "The header Key"),
    ]:
        with pytest.raises(kind, match=message) as caught:
            await MCPServer("http://127.0.0.1:1", headers=headers).tools(RunContext())
        assert "token-of" not in str(caught.value)


async def test_a_misspelt_approval_is_refused_with_headers_for_each_run_too():
    async with (
        hosted(Shop()) as url,
        connected(url, headers=token_of, needs_approval=["pey"]) as server,
    ):
        with pytest.raises(ConfigError, match=r"needs_approval names pey.*name it in allow="):
            await server.tools(RunContext(user="ann"))
