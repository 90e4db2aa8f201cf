"""What replies cost. The expected amounts are worked out from the providers' list prices."""

import subprocess
import sys
from decimal import Decimal

import pytest

from batonpass import (
    Agent,
    Budget,
    ConfigError,
    Hooks,
    ModelSettings,
    Plugin,
    Price,
    RunFailed,
    tool,
)
from batonpass.activities.prices import Prices, priced
from batonpass.models import Anthropic, ModelReply, OpenAIChat, PydanticAI
from batonpass.testing import ScriptedModel, call
from batonpass.types import Usage
from batonpass.types.usage import show_cost
from tests.model_server import ModelServer, Reply, Status
from tests.spending import PRICES, WORK, turns, work

CACHED = {
    "input_tokens": 10_000,
    "cache_read_tokens": 6_000,
    "cache_write_tokens": 3_000,
    "output_tokens": 500,
}
PLAIN = {"input_tokens": 1_000, "output_tokens": 100}
SONNET = "claude-sonnet-4-5"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    """A model's URL is read along with its key. No model at these URLs is called."""
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "unused")


async def cost(model, tokens, table=None, **extra):
    tariff, settings = await Prices(table or {}).of(model), ModelSettings(extra=extra)
    return priced(ModelReply(usage=Usage(**tokens)), tariff, settings, is_turn=True).usage.cost


async def test_cache_reads_and_writes_have_their_own_prices():
    # For a million tokens: $3 in, $0.30 read, $3.75 written or $6 for an hour, and $15 out.
    assert await cost(Anthropic(SONNET), CACHED) == Decimal("0.02355")
    assert await cost(Anthropic(SONNET), CACHED, cache_control={"ttl": "1h"}) == Decimal("0.0303")
    assert await cost(PydanticAI(f"anthropic:{SONNET}"), CACHED) == Decimal("0.02355")


async def test_the_apps_table_comes_first_and_its_cache_prices_default_to_the_input():
    own = {f"anthropic:{SONNET}": Price(input=1, output="2", cache_read=0.1)}
    assert await cost(Anthropic(SONNET), CACHED, own) == Decimal("0.0056")


async def test_a_host_that_speaks_openais_format_has_its_own_prices():
    name = "llama-3.3-70b-versatile"
    assert await cost(OpenAIChat(name), PLAIN) is None
    at_groq = OpenAIChat(name, base_url="https://api.groq.com/openai/v1", api_key="unused")
    assert await cost(at_groq, PLAIN) == Decimal("0.000669")


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        (OpenAIChat("not-yet-invented"), PLAIN),
        (OpenAIChat("gpt-4o", provider="ollama"), PLAIN),
        (PydanticAI("nobody:gpt-4o"), PLAIN),
        (OpenAIChat("gpt-4o"), {}),
        (OpenAIChat("gpt-4o"), {"input_tokens": -5, "output_tokens": 1}),
        (OpenAIChat("gpt-4o"), {"input_tokens": 5, "cache_read_tokens": 50}),
    ],
)
async def test_a_cost_that_cannot_be_known_is_none(model, tokens):
    assert await cost(model, tokens) is None


async def test_a_free_model_costs_nothing_even_if_it_reports_no_tokens():
    free = {"scripted:model": Price(input=0, output=0)}
    assert await cost(ScriptedModel({}), {}, free) == 0


@pytest.mark.parametrize("amount", [-1, "NaN", float("inf"), "$2", None, True])
def test_a_price_must_be_an_amount(amount):
    with pytest.raises(ConfigError, match="Price's output"):
        Price(input=1, output=amount)


def test_a_price_table_must_hold_prices():
    with pytest.raises(ConfigError, match="prices must be"):
        Plugin(prices={"openai:gpt-4o": 2.5})


@pytest.mark.parametrize(
    ("nanodollars", "unpriced", "shown"),
    [
        (0, 0, "$0.00"),
        (2_612_345, 0, "$0.00261"),
        (1_234_567_000_000, 0, "$1,234.57"),
        (0, 1, "cost unknown"),
        (500_000_000, 1, "cost unknown (at least $0.50)"),
    ],
)
def test_a_cost_as_people_see_it(nanodollars, unpriced, shown):
    assert show_cost(Usage(turns=unpriced, nanodollars=nanodollars)) == shown


def test_the_price_list_is_loaded_late_and_opens_no_connection():
    program = """
import sys
from batonpass import Plugin
from batonpass.activities.prices import Prices
from batonpass.models import OpenAIChat
from batonpass.testing import ScriptedModel

sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
assert not Prices({}).look_up(ScriptedModel({})).result()
assert "genai_prices" not in sys.modules
assert Prices({}).look_up(OpenAIChat("gpt-4o")).result()
assert not sockets, sockets
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_a_reply_is_priced_as_the_fallback_that_gave_it_and_hooks_see_its_cost(serve):
    seen = {}

    class Meter(Hooks):
        def after_turn(self, ctx, reply):
            seen["reply"] = reply.usage.cost

        def on_metric(self, ctx, name, value):
            seen[name] = value

    def respond(request):
        return Reply("Hello.", **CACHED) if request.model == SONNET else Status(503)

    with ModelServer(respond) as server:
        agent = Agent(
            "A",
            model=server.model("openai", "gpt-4o"),
            fallback_models=[server.model("anthropic", SONNET)],
            model_settings=ModelSettings(max_attempts=1),
            hooks=Meter(),
        )
        async with serve(agent) as client:
            result = await (await client.start("A", "Hi")).result()
    assert result.usage.cost == seen["reply"] == Decimal("0.02355")
    assert seen["cost"] == 0.02355


async def test_each_turn_task_and_tree_has_a_cost_and_one_unknown_price_makes_it_unknown(serve):
    local = ScriptedModel({"Local": turns()}, name="scripted:local")
    team = [Agent("Paid", tools=[work]).delegate, Agent("Local", model=local).delegate]
    both = [call("Paid", input="Go"), call("Local", input="Go")]
    model = ScriptedModel({"Lead": turns(both), "Paid": turns(WORK, WORK)})
    team[0].agent.model = model
    async with serve(Agent("Lead", model=model, subagents=team), prices=PRICES) as client:
        run = await client.start("Lead", "Go")
        result = await run.result()
        ended = [each async for each in run.events() if each.type == "turn_ended"]
    assert {(each.agent, each.usage.cost) for each in ended} == {
        ("Lead", Decimal("0.1")),
        ("Paid", Decimal("0.1")),
        ("Local", None),
    }
    assert [task.usage.cost for task in result.tasks] == [Decimal("0.3"), None]
    assert (result.usage.cost, result.usage.known_cost) == (None, Decimal("0.5"))


async def test_a_summarys_call_is_priced_and_names_its_model(serve):
    @tool
    def read() -> str:
        return "word " * 200

    def script(request):
        replies = turns([call("read")])
        return replies[0 if request.tools and len(model.requests) < 12 else 1]

    model = ScriptedModel({"A": script})
    async with serve(
        Agent("A", tools=[read], compact_at=1000), model=model, prices=PRICES
    ) as client:
        run = await client.start("A", "Go")
        result = await run.result()
        ended = [each async for each in run.events() if each.type == "turn_ended"]
    summaries = {(each.model, each.usage.cost) for each in ended if each.compacted}
    assert summaries == {(model.name, Decimal("0.1"))}
    assert result.usage.cost == Decimal("0.1") * len(model.requests)


async def test_a_later_change_of_prices_leaves_earlier_turns_as_they_were(serve):
    agent, model = Agent("A", tools=[work]), ScriptedModel({"A": turns(WORK)})
    async with serve(agent, model=model, prices=PRICES) as client:
        run = await client.start("A", "Go", budget=Budget(max_turns=1))
        await run.result()
    async with serve(agent, model=model, prices={model.name: Price(input=10, output=10)}) as client:
        run = await client.get(run.id).retry(budget=Budget(max_turns=2))
        await run.result()
        on_the_wire = await client.temporal.get_workflow_handle(run.id).result()
    assert on_the_wire["usage"]["cost"] == "0.101"


def test_a_worker_does_not_start_if_a_cap_covers_a_model_with_no_price():
    local = Agent("Local", fallback_models=[ScriptedModel({}, name="scripted:local")])
    lead = Agent("Lead", subagents=[local.delegate], budget=Budget(max_cost=1))
    with pytest.raises(ConfigError, match=r"max_cost of Lead covers .* Local .* scripted:local"):
        Plugin([lead], model=ScriptedModel({}), prices=PRICES)._check()


async def test_a_runs_cap_fails_a_child_before_it_calls_a_model_with_no_price(serve):
    local = ScriptedModel({"Local": turns()}, name="scripted:local")
    model = ScriptedModel({"Lead": turns([call("Local", input="Go")])})
    child = Agent("Local", model=local).delegate(fail_parent=True)
    async with serve(Agent("Lead", model=model, subagents=[child]), prices=PRICES) as client:
        run = await client.start("Lead", "Go", budget=Budget(max_cost=1))
        with pytest.raises(RunFailed, match=r"max_cost applies .* scripted:local is unknown"):
            await run.result()
    assert not local.requests


async def test_under_a_cap_a_reply_that_reports_no_tokens_fails_the_run(serve):
    model = ScriptedModel({"A": lambda request: ModelReply(calls=WORK)})
    agent = Agent("A", tools=[work], budget=Budget(max_cost=1))
    async with serve(agent, model=model, prices=PRICES) as client:
        with pytest.raises(RunFailed, match="no usable count of tokens"):
            await (await client.start("A", "Go")).result()
    assert len(model.requests) == 1
