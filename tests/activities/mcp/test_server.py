import logging
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import mcp_types
import pytest

from batonpass import Agent, Approvers, ConfigError, MCPServer, ModelSettings, RateLimit, RunFailed
from batonpass.testing import ScriptedModel, call
from batonpass.types.requests import HAPPENED
from tests.activities.limits.waits import limit_of
from tests.files.samples import last_shown
from tests.model_server import ModelServer
from tests.payments import ANA, BO, approve
from tests.processes import free_port
from tests.waiting import eventually, requests

TOKEN = "token-81c7d2e94b"
QUERY_KEY = "query-0f3a77c1"
SCRIPT = Path(__file__).parents[2] / "mcp_server.py"


class Bank:
    """The server in tests/mcp_server.py, over one transport."""

    def __init__(self, transport, folder):
        self.ledger = folder / "ledger"
        self.command = [sys.executable, SCRIPT, self.ledger]
        self.port = free_port() if transport == "http" else None
        self.process = None

    def server(self, token=TOKEN, **options):
        if not self.port:
            return MCPServer(self.command, env={"TOKEN": token}, **options)
        url = f"http://127.0.0.1:{self.port}/mcp?key={QUERY_KEY}"
        return MCPServer(url, headers={"Authorization": f"Bearer {token}"}, **options)

    async def start(self):
        if self.port:
            self.stop()
            env = os.environ | {"TOKEN": TOKEN}
            self.process = subprocess.Popen([*self.command, str(self.port)], env=env)
            await eventually(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def effects(self):
        return self.ledger.read_text().splitlines() if self.ledger.exists() else []


@pytest.fixture(params=["stdio", "http"])
async def bank(request, tmp_path):
    bank = Bank(request.param, tmp_path)
    await bank.start()
    yield bank
    bank.stop()


def only(transport):
    return pytest.mark.parametrize("bank", [transport], indirect=True)


def results(request):
    return [(m.text, m.is_error) for m in request.messages if m.role == "tool"]


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@only("stdio")
async def test_a_servers_tools_share_its_rate_limit(serve, bank):
    agent = Agent("A", tools=[bank.server(rate_limit=RateLimit(requests_per_minute=0.01))])
    model = ScriptedModel({"A": [call("pid"), call("pay", amount=5)]})
    async with serve(agent, model=model) as client:
        assert await limit_of(await client.start("A", "Go")) == "pay allows 0.01 requests a minute"
    assert bank.effects == []


async def test_tools_are_listed_checked_and_called_and_secrets_stay_out(serve, bank, caplog):
    caplog.set_level(logging.DEBUG)
    calls = [
        call("bank_pay", amount=5),
        call("bank_pay", amount="five"),
        call("bank_crash"),
        call("bank_log_in"),
        call("bank_files_read"),
        call("bank_chart"),
    ]
    model = ScriptedModel(
        {"A": [calls, lambda request: call(request.tools[1].name), "Done."]},
    )
    allow = ["pay", "log_in", "files.read", "files_read", "chart"]
    agent = Agent("A", tools=[bank.server(allow=allow, prefix="bank_")])
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Pay")
        result = await run.result()
        history = await run.handle.fetch_history()

    tools = model.requests[0].tools
    assert [each.name[:16] for each in tools] == [
        "bank_chart", "bank_files_read_", "bank_files_read", "bank_log_in", "bank_pay",
    ]  # fmt: skip
    assert (tools[-1].description, tools[-1].parameters["required"]) == (
        "Pay an amount.",
        ["amount"],
    )
    assert all(request.tools == tools for request in model.requests)
    paid, invalid, hidden, expired, plain, chart, dotted = results(model.requests[-1])
    assert (paid, plain, dotted) == (("Paid 5.", False), ("plain", False), ("dotted", False))
    assert "$.amount: 'five' is not of type 'integer'" in invalid[0]
    assert "no tool named 'bank_crash'" in hidden[0]
    assert expired[1] and "The token [hidden] has expired." in expired[0]
    [picture] = result.artifacts
    assert picture.value == b"picture" and picture.name in chart[0]
    assert last_shown(model) == [b"picture"]
    assert bank.effects == ["paid 5"]
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert b"Paid 5." in recorded
    for secret in (TOKEN, QUERY_KEY):
        assert secret.encode() not in recorded and secret not in caplog.text


@pytest.mark.slow
async def test_a_connection_is_reused_and_one_lost_while_idle_is_opened_again(serve, bank):
    model = ScriptedModel({"A": [call("pid"), lambda request: request.messages[-1].text]})
    async with serve(Agent("A", tools=[bank.server()]), model=model) as client:

        async def pid():
            return int((await (await client.start("A", "Who?")).result()).output)

        first = await pid()
        assert await pid() == first
        os.kill(first, signal.SIGKILL)
        await bank.start()
        second = await pid()
    assert second != first
    assert is_gone(second) == (bank.port is None)


@only("http")
async def test_approval_for_all_by_name_or_by_predicate(serve, bank):
    def is_large(tool, arguments, ctx):
        return tool == "pay" and arguments["amount"] > ctx.metadata["limit"]

    rules = {"All": True, "Named": ["pay"], "Large": is_large}
    prompt = "Allow {tool}?"
    agents = [
        Agent(name, tools=[bank.server(needs_approval=rule, approval_prompt=prompt)])
        for name, rule in rules.items()
    ]
    script = [[call("pid"), call("pay", amount=1), call("pay", amount=100)], "Done."]
    asked = {"All": [None, 1, 100], "Named": [1, 100], "Large": [100]}
    async with serve(*agents, model=ScriptedModel(dict.fromkeys(rules, script))) as client:
        for name, amounts in asked.items():
            run = await client.start(name, "Pay", metadata={"limit": 10})
            *others, large = await requests(run, len(amounts))
            assert [r.arguments.get("amount") for r in (*others, large)] == amounts
            assert large.prompt == "Allow pay?"
            for request in others:
                await run.reject(request.id)
            await run.approve(large.id, arguments={"amount": 50})
            await run.result()
    assert sorted(bank.effects) == ["paid 1", "paid 50", "paid 50", "paid 50"]


@only("http")
async def test_approvers_by_tool_and_arguments(serve, bank, signing_key):
    def by_tier(tool, arguments):
        return Approvers(groups=["finance"], quorum=2 if arguments["amount"] > 10 else 1)

    agent = Agent("A", tools=[bank.server(needs_approval=["pay"], approvers=by_tier)])
    model = ScriptedModel({"A": [[call("pid"), call("pay", amount=100)], "Done."]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Pay")
        [request] = await run.wait()
        assert (await approve(run, request, ANA)).request.quorum.needed == "1 more of group finance"
        await approve(run, request, BO)
        await run.result()
    assert bank.effects == ["paid 100"]


@pytest.mark.slow
async def test_a_connection_lost_during_a_call_is_an_unknown_outcome(serve, bank):
    model = ScriptedModel({"A": [call("crash"), "Done."]})
    async with serve(Agent("A", tools=[bank.server(needs_approval=True)]), model=model) as client:
        run = await client.start("A", "Go")
        [approval] = await run.wait()
        await run.approve(approval.id)
        [doubt] = await run.wait(besides=[approval.id])
        assert doubt.kind == "unknown_outcome"
        await run.answer(doubt.id, HAPPENED)
        await run.result()
    assert len(bank.effects) == 1


@only("stdio")
async def test_an_idempotent_call_is_repeated_under_one_key(serve, bank):
    model = ScriptedModel({"A": [call("crash"), "Done."]})
    async with serve(Agent("A", tools=[bank.server(idempotent=["crash"])]), model=model) as client:
        await (await client.start("A", "Go")).result()
    assert results(model.requests[-1]) == [("Survived.", False)]
    first, second = bank.effects
    assert first == second


@only("http")
async def test_a_wrong_token_a_misspelt_name_and_a_server_that_is_down_are_named(serve, bank):
    def stop_and_pay(request):
        bank.stop()
        return call("pay", amount=1)

    servers = {
        "Token": bank.server(token="wrong-token-5521"),
        "Typo": bank.server(needs_approval=["pey"]),
        "Later": bank.server(),
        "Down": bank.server(),
        "Missing": MCPServer([bank.ledger.parent / "no-such-program"]),
        "Exits": MCPServer([sys.executable, "-c", "pass"]),
    }
    once = ModelSettings(max_attempts=1)
    agents = [Agent(name, tools=[each], model_settings=once) for name, each in servers.items()]
    model = ScriptedModel({"Later": [stop_and_pay, "Done."]})
    async with serve(*agents, model=model) as client:

        async def fails(agent, message):
            with pytest.raises(RunFailed, match=message):
                await (await client.start(agent, "Go")).result()

        await fails("Token", r"is unavailable \(HTTP 401")
        await fails("Typo", "needs_approval names pey, which .* does not have. Its tools are")
        await (await client.start("Later", "Go")).result()
        await fails("Down", rf"MCP server 127.0.0.1:{bank.port} is unavailable.*Check its URL")
        await fails("Missing", "no-such-program is unavailable .*No such file.*Check its command")
        await fails("Exits", r"is unavailable \(Connection closed\)")
    [(text, is_error)] = results(model.requests[-1])
    assert is_error and "is unavailable" in text and "unknown" not in text


async def test_a_server_that_never_answers_is_given_up_on():
    server = MCPServer([sys.executable, "-c", "import sys; sys.stdin.read()"], connect_timeout=0.2)
    with pytest.raises(ConnectionError, match=r"no reply within 0\.2 seconds"):
        await server.tools()
    await server.close()


def adopt(schemas, **options):
    listed = {name: mcp_types.Tool(name=name, input_schema=each) for name, each in schemas.items()}
    server = MCPServer(["unused"], **options)
    return server._adopt(server._target, listed)


def test_a_local_reference_is_followed_and_a_remote_one_is_never_fetched():
    with ModelServer() as elsewhere:
        fields = {"near": {"$ref": "#/$defs/n"}, "far": {"$ref": f"{elsewhere.url}/schema.json"}}
        [tool] = adopt({"t": {"properties": fields, "$defs": {"n": {"minimum": 1}}}})
        with pytest.raises(ValueError, match="less than the minimum"):
            tool.parse({"near": 0})
        with pytest.raises(ValueError, match="which is not in it"):
            tool.parse({"far": 1})
    assert elsewhere.connections == 0


def test_a_tool_with_a_broken_schema_is_left_out_unless_it_was_asked_for(caplog):
    schemas = {"bad": {"type": "object", "required": "amount"}, "good": {"type": "object"}}
    assert [tool.name for tool in adopt(schemas)] == ["good"]
    assert "The tool bad of the MCP server unused has a broken schema" in caplog.text
    with pytest.raises(ConfigError, match=r"tool bad .* broken schema.*allow="):
        adopt(schemas, allow=["bad"])


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("npx some-server", {}, "as a list"),
        ([], {}, "as a list"),
        (["x"], {"headers": {"A": "b"}}, "only with a URL"),
        (["x"], {"headers": lambda ctx: {}}, "only with a URL"),
        (["x"], {"env": {"TOKEN": None}}, "TOKEN .* must be a string"),
        ("http://127.0.0.1:1", {"headers": {"Key": f"{TOKEN}\n"}}, "header Key"),
        (["x"], {"needs_approval": "pay"}, "list of names"),
        (["x"], {"needs_approval": lambda amount: True}, "tool, arguments, ctx"),
        (["x"], {"needs_approval": None}, "list of names"),
        (["x"], {"idempotent": {"pay": False}}, "list of names"),
        (["x"], {"allow": (name for name in ["balance"])}, "list of names"),
        (["x"], {"prefix": "a.b"}, "prefix"),
    ],
)
def test_mistakes_are_found_in_the_definition(target, options, message):
    with pytest.raises(ConfigError, match=message) as caught:
        MCPServer(target, **options)
    assert TOKEN not in str(caught.value)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    for module in ("pool", "connection"):
        monkeypatch.delitem(sys.modules, f"batonpass.activities.mcp.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"pip install 'batonpass\[mcp\]'"):
        MCPServer(["x"])


async def test_a_key_in_the_urls_path_reaches_no_log(caplog):
    caplog.set_level(logging.INFO)
    key = "k3y" * 8
    with ModelServer() as not_mcp:
        server = MCPServer(f"{not_mcp.url}/s/{key}/mcp")
        with pytest.raises(ConnectionError) as refusal:
            await server.tools()
        await server.close()
    assert "/s/[hidden]/mcp" in caplog.text and key not in f"{caplog.text}{refusal.value}"
