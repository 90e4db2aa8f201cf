"""Agents whose model is a function of the context."""

import logging

import pytest

from batonpass import Agent, ConfigError, Hooks, ModelError, Plugin, RateLimit, RunFailed
from batonpass.models import ModelRequest
from batonpass.testing import ScriptedModel, call
from tests.activities.limits.waits import limit_of
from tests.model_server import ModelServer, Status
from tests.waiting import eventually

KEYS = {"acme": "acme-5f2c9a71d04e", "zenith": "zenith-80b3d6e4417a"}


@pytest.fixture
def server():
    with ModelServer(api_key=None) as server:
        yield server


def tenant_of(request):
    return request.headers["authorization"].removeprefix("Bearer ").partition("-")[0]


def own_model(server):
    return lambda ctx: server.model(api_key=KEYS[ctx.metadata["tenant"]])


async def start(client, tenant, agent="A", **options):
    return await client.start(agent, "Go", metadata={"tenant": tenant}, **options)


async def answer(client, tenant, agent="A", **options):
    return (await (await start(client, tenant, agent, **options)).result()).output


async def test_each_tenants_key_is_used_on_one_connection_and_kept_nowhere(serve, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.respond = tenant_of
    async with serve(Agent("A", model=own_model(server))) as client:
        runs = []
        for tenant in [*KEYS, *KEYS]:
            runs.append(await start(client, tenant))
            assert (await runs[-1].result()).output == tenant
        server.respond = lambda request: Status(401, f"Bad key {request.headers['authorization']}")
        runs.append(await start(client, "acme"))
        with pytest.raises(RunFailed, match="Bad key"):
            await runs[-1].result()
        kept = [caplog.text]
        for run in runs:
            kept += [
                str(each.SerializeToString()) for each in (await run.handle.fetch_history()).events
            ]
    assert server.connections == 1
    assert not [key for key in KEYS.values() for text in kept if key in text]


async def test_one_tenants_refusal_and_limit_do_not_slow_another(serve, server):
    refusal = Status(429, headers={"retry-after": "50"})
    server.respond = lambda request: refusal if tenant_of(request) == "acme" else "Served."
    limits = {server.model().name: RateLimit(requests_per_minute=0.1)}
    async with serve(Agent("A", model=own_model(server)), rate_limits=limits) as client:
        await start(client, "acme")
        await eventually(lambda: server.requests)
        await limit_of(await start(client, "acme"))
        assert await answer(client, "zenith") == "Served."
        assert "0.1 requests a minute" in await limit_of(await start(client, "zenith"))
    assert list(map(tenant_of, server.requests)) == ["acme", "zenith"]


async def test_one_tenants_outage_does_not_send_another_to_the_fallback(serve, server):
    faults = {"acme": [Status(429, headers={"retry-after": "600"})]}
    faults["zenith"] = [Status(503, headers={"retry-after": "0"})]
    server.respond = lambda request: (faults[tenant_of(request)] or ["Own."]).pop()

    async def spare(ctx):
        return ScriptedModel({"A": [f"Spare of {ctx.metadata['tenant']}."]})

    async with serve(Agent("A", model=own_model(server), fallback_models=[spare])) as client:
        assert await answer(client, "acme") == "Spare of acme."
        assert await answer(client, "zenith") == "Own."


async def test_another_run_cannot_reach_a_tenants_model_by_its_name(serve, server):
    async with serve(Agent("A", model=own_model(server))) as client:
        await answer(client, "acme")
        with pytest.raises(RunFailed, match="needs an API key"):
            await answer(client, "zenith", model_override=server.model().name)
    assert len(server.requests) == 1


async def test_the_workers_default_may_be_a_function_that_returns_a_name(
    temporal_address, server, monkeypatch, tmp_path
):
    for name, value in (server.env | {"TEMPORAL_ADDRESS": temporal_address}).items():
        monkeypatch.setenv(name, value)
    server.respond = lambda request: request.model
    store = f"sqlite:///{tmp_path}/store.db"
    result = await Agent("A").run(
        "Go", model=lambda ctx: f"openai:{ctx.user}", user="ada", store=store
    )
    assert result.output == "ada"


async def test_a_request_carries_the_context_also_in_a_child_and_past_a_hook(serve):
    class Afresh(Hooks):
        async def before_turn(self, ctx, request):
            return ModelRequest(agent="B", instructions="", messages=request.messages)

    model = ScriptedModel({"A": [call("B", input="Go"), "Done."], "B": ["Done."]})
    agent = Agent("A", subagents=[Agent("B", hooks=Afresh()).delegate])
    async with serve(agent, model=model) as client:
        await answer(client, "acme")
    seen = [(each.context.agent, each.context.metadata["tenant"]) for each in model.requests]
    assert seen == [("A", "acme"), ("B", "acme"), ("A", "acme")]


async def test_a_function_that_fails_ends_the_run_unless_it_asks_for_another_try(serve, caplog):
    outages = [ModelError("The vault is down", retryable=True)]

    def choose(ctx):
        match ctx.metadata["tenant"]:
            case "raises":
                raise LookupError(f"No row with api_key={KEYS['acme']}")
            case "key":
                return KEYS["acme"]
            case "late":
                if outages:
                    raise outages.pop()
                return ScriptedModel({"A": ["Here."]})

    async with serve(Agent("A", model=choose)) as client:
        assert await answer(client, "late") == "Here."
        causes = {
            "raises": "raised LookupError",
            "key": "returned a str",
            "": "returned a NoneType",
        }
        for tenant, cause in causes.items():
            with pytest.raises(RunFailed, match=f"its model function {cause}") as failure:
                await answer(client, tenant)
            assert KEYS["acme"] not in str(failure.value) + caplog.text


def test_a_function_that_cannot_take_the_context_is_found_at_the_start():
    with pytest.raises(ConfigError, match=r"model of A .* takes one argument"):
        Plugin([Agent("A", model=lambda: "openai:a")])._check()
