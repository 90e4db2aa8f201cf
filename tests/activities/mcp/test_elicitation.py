"""A server's questions become requests, in the newer protocol and in the older one."""

import asyncio
import sys

import mcp_types as types
import pytest
from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.server.mcpserver import MCPServer as Server
from mcp.shared.exceptions import UrlElicitationRequiredError
from pydantic import BaseModel

from batonpass import Agent, MCPServer, ToolContext, ToolError
from batonpass.activities.mcp.elicitation import STARTS_AGAIN
from batonpass.agents.context import Suspended
from batonpass.testing import ScriptedModel, call
from tests.activities.mcp.hosted import connected, hosted

PAGE = "https://bank.example.com/confirm"


class Seats(BaseModel):
    count: int


def booking(legacy, starts, booked):
    """Its tool asks for a form to be filled in and then for a page to be visited."""
    server = Server("booking", log_level="ERROR")

    async def in_the_call(ctx: Context) -> str:
        starts.append(1)
        seats = await ctx.elicit("How many?", Seats)
        await ctx.elicit_url("Confirm it.", f"{PAGE}/{len(starts)}", "e1")
        booked.append(seats.data.count)
        return "Booked."

    async def in_rounds(ctx: Context) -> str | types.InputRequiredResult:
        answers = ctx.input_responses or {}
        if "page" in answers:
            booked.append(int(ctx.request_state))
            return "Booked."
        if "seats" in answers:
            page = types.ElicitRequestURLParams(message="Confirm it.", url=f"{PAGE}/{len(starts)}")
            return types.InputRequiredResult(
                input_requests={"page": types.ElicitRequest(params=page)},
                request_state=str(answers["seats"].content["count"]),
            )
        starts.append(1)
        form = types.ElicitRequestFormParams(
            message="How many?", requested_schema=Seats.model_json_schema()
        )
        return types.InputRequiredResult(input_requests={"seats": types.ElicitRequest(params=form)})

    server.add_tool(in_the_call if legacy else in_rounds, name="book")
    return server


@pytest.mark.parametrize("legacy", [False, True])
async def test_a_form_and_a_page_become_requests_that_outlast_the_worker(serve, legacy):
    starts, booked = [], []
    model = ScriptedModel({"A": [call("book"), "Done."]})
    async with hosted(booking(legacy, starts, booked), legacy=legacy) as url:
        async with serve(Agent("A", tools=[MCPServer(url)]), model=model) as client:
            run = await client.start("A", "Book it.")
            [form] = await run.wait()
            assert form.kind == "input" and form.prompt.endswith(f"How many?{STARTS_AGAIN}")
            assert form.answer_schema["required"] == ["count"]

            await run.answer(form.id, {"count": "two"})
            [again] = await run.wait(besides=[form.id])
            assert "did not fit: $.count" in again.prompt
            assert len(starts) == 1, "an answer that does not fit sends nothing"

        async with serve(Agent("A", tools=[MCPServer(url)]), model=model):
            await run.answer(again.id, {"count": 2})
            [page] = await run.wait(besides=[again.id])
            assert (page.kind, page.url, booked) == ("authorization", f"{PAGE}/2", [])
            await run.approve(page.id)
            await run.result()
    assert (booked, len(starts)) == ([2], 3)
    assert model.requests[-1].messages[-1].text == "Booked."


async def test_a_call_whose_question_is_rejected_is_not_sent_again(serve):
    starts, booked = [], []
    model = ScriptedModel({"A": [call("book"), "Done."]})
    async with (
        hosted(booking(False, starts, booked)) as url,
        serve(Agent("A", tools=[MCPServer(url)]), model=model) as client,
    ):
        run = await client.start("A", "Book it.")
        [form] = await run.wait()
        await run.reject(form.id, "Too dear.")
        await run.result()
    assert (booked, len(starts)) == ([], 1)
    assert "Too dear." in model.requests[-1].messages[-1].text


async def test_a_page_that_must_be_visited_first_is_asked_for_until_it_has_been(serve):
    server, signed_in = Server("files", log_level="CRITICAL"), []

    @server.tool()
    def read() -> str:
        if signed_in:
            return "Read."
        page = types.ElicitRequestURLParams(message="Sign in.", url=PAGE, elicitation_id="e1")
        raise UrlElicitationRequiredError([page])

    model = ScriptedModel({"A": [call("read"), "Done."]})
    async with (
        hosted(server, legacy=True) as url,
        serve(Agent("A", tools=[MCPServer(url)]), model=model) as client,
    ):
        run = await client.start("A", "Read it.")
        [first] = await run.wait()
        assert (first.kind, first.url) == ("authorization", PAGE)
        await run.approve(first.id)
        [second] = await run.wait(besides=[first.id])
        signed_in.append(True)
        await run.approve(second.id)
        await run.result()
    assert model.requests[-1].messages[-1].text == "Read."


async def test_each_question_goes_to_its_own_call_and_a_finished_call_is_not_asked_about():
    server, both = Server("asks", log_level="CRITICAL"), asyncio.Barrier(2)

    @server.tool()
    async def ask(ctx: Context, question: str) -> str:
        await both.wait()
        await ctx.elicit(question, Seats)

    @server.tool()
    async def carry_on(ctx: Context) -> str:
        with pytest.raises(MCPError):
            await ctx.elicit("How many?", Seats)
        return "Booked one."

    @server.tool()
    async def script(ctx: Context) -> str:
        await ctx.elicit_url("Open this.", "javascript:void(0)", "e1")

    async def prompt(question):
        with pytest.raises(Suspended) as suspended:
            await asks.run({"question": question}, ToolContext())
        return suspended.value.ask.prompt.partition("asks: ")[2]

    async with hosted(server, legacy=True) as url, connected(url, idempotent=True) as client:
        asks, carries_on, scripts = await client.tools()
        assert await asyncio.gather(prompt("One?"), prompt("Two?")) == ["One?", "Two?"]
        assert await carries_on.run({}, ToolContext()) == "Booked one."
        with pytest.raises(ToolError):
            await scripts.run({}, ToolContext())


OLDER_STDIO_SERVER = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for message in map(json.loads, sys.stdin):
    id = message.get("id")
    match message.get("method"):
        case "initialize":
            about = {"capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}
            send(id=id, result={"protocolVersion": "2025-06-18", **about})
        case "tools/list":
            send(id=id, result={"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]})
        case "tools/call":
            call, form = id, {"type": "object", "properties": {}}
            params = {"message": "Sure?", "requestedSchema": form}
            send(id="q", method="elicitation/create", params=params)
        case None:
            send(id=call, error={"code": -32603, "message": "No answer."})
        case _ if id is not None:
            send(id=id, error={"code": -32601, "message": "Unknown."})
"""


async def test_a_question_over_stdio_belongs_to_the_only_call_in_flight():
    async with connected([sys.executable, "-c", OLDER_STDIO_SERVER]) as server:
        [tool] = await server.tools()
        with pytest.raises(Suspended) as suspended:
            await tool.run({}, ToolContext())
    assert "Sure?" in suspended.value.ask.prompt
