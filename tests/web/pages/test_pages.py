"""The pages over plain HTTP, which is also how they work with no script."""

from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from batonpass import Agent, Approvers, Budget, ToolContext, ask_person, tool
from batonpass.testing import ScriptedModel, call
from tests.waiting import eventually, requests


@pytest.fixture
def label(run_id):
    return run_id.replace("-", "")


def browser(site, id, *groups):
    http = site.as_(id, *groups)
    http.headers["Accept"], http.follow_redirects = "text/html", True
    return http


@tool(needs_approval=True)
def refund(amount: int) -> str:
    """Refund."""
    return "Refunded."


def refunder(instructions="Be kind.", calls=1):
    script = [[call("refund", amount=n) for n in range(calls)], "Finished."]
    model = ScriptedModel({"Clerk": script})
    return Agent("Clerk", instructions=instructions, tools=[refund], model=model)


class Address(BaseModel):
    zip: str = Field(max_length=5)
    floor: int
    service: Literal["slow", "fast"]
    after: date | None = None


async def test_each_kind_of_request_is_answered_with_its_own_control(serve, web):
    tries = []

    @tool
    def ship(ctx: ToolContext) -> str:
        """Ship."""
        return ctx.ask("Where to?", Address).model_dump_json()

    @tool
    def link(url: str, ctx: ToolContext) -> str:
        """Link."""
        if not ctx.decisions:
            ctx.authorize("Sign in", url)
        return "Linked."

    @tool(on_error="ask")
    def export() -> str:
        """Export."""
        tries.append(1)
        return str(1 / (len(tries) - 1))

    calls = [
        call("ship"),
        call("link", url="javascript:alert(1)"),
        call("export"),
        call("ask_person", question="Which?", choices=["Card", "Credit"]),
    ]
    model = ScriptedModel({"Desk": [calls, "Finished."]})
    budget = Budget(max_turns=1, on_limit="ask")
    agent = Agent("Desk", tools=[ship, link, export, ask_person], budget=budget)
    async with serve(agent, model=model) as client, web(client) as site:
        http, run = browser(site, "all-approver"), await client.start("Desk", "Go")
        at = {each.kind: each.link(site.url) for each in await requests(run, 4)}

        async def send(url, *fields, **more):
            typed = {f"field-{number}": each for number, each in enumerate(fields)}
            return await http.post(url, data={"action": "yes", **typed, **more})

        refused = await send(at["input"], "1234567", "3", "1", reason="Asked by phone")
        assert refused.status_code == 422
        for kept in ["did not count", "at most 5 characters", 'value="1234567"', "Asked by phone"]:
            assert kept in refused.text
        assert "Answered by you" in (await send(at["input"], "12345", "3", "1")).text
        assert "Answered by you" in (await send(at["question"], "1")).text
        assert 'href="javascript:' not in (await http.get(at["authorization"])).text
        await send(at["authorization"])
        assert "Try again</button>" in (await http.get(at["error"])).text
        await send(at["error"])

        [more] = await run.wait()
        review = await send(more.link(site.url), "7")
        confirmed = review.text.partition('name="confirmed" value="')[2][:64]
        await send(more.link(site.url), "7", confirmed=confirmed)
        assert (await run.result()).decisions[-1].arguments == {"max_turns": 7}
    results = [message.text for message in model.requests[-1].messages[-4:]]
    address = '{"zip":"12345","floor":3,"service":"fast","after":null}'
    assert results == [address, "Linked.", "1.0", "Credit"]


async def test_a_queued_answer_a_late_one_and_a_deploy_are_said_plainly(serve, web):
    async with serve(refunder()) as client:
        run = await client.start("Clerk", "Go")
        [request] = await run.wait()
    async with web(client, temporal_ui="http://localhost:8233") as site:
        url, http = request.link(site.url), browser(site, "all-approver")
        queued = await http.post(url, data={"action": "yes", "field-0": "0", "reason": "Fine"})
        assert queued.status_code == 202
        assert "Your answer is queued" in queued.text and "Fine</textarea>" in queued.text
        async with serve(refunder("Be brief.")):
            await run.result()
        colleague = browser(site, "all-approver-2")
        late = await colleague.post(url, data={"action": "no", "reason": "It took me an hour"})
        assert late.status_code == 409
        assert "Approved by all-approver<" in late.text and "It took me an hour" in late.text
        page = (await http.get("/run", params={"id": run.id})).text
        assert page.count("instructions or tools have changed") == 1
        assert f'"http://localhost:8233/namespaces/default/workflows/{run.id}"' in page


async def test_every_page_keeps_to_the_persons_labels_and_roles(serve, web, label):
    async with serve(refunder(calls=7), audit=True) as client, web(client) as site:
        run = await client.start("Clerk", "Go", label=label, artifacts={"note": "Private"})
        first, second, *_ = await requests(run, 7)
        await run.approve(first.id)
        viewer = browser(site, f"{label}-viewer")
        stranger = browser(site, "other-approver-operator")

        for path in ["/", "/?whose=all&refresh=1", "/runs", "/history"]:

            async def lists_it(path=path):
                return run.id in (await viewer.get(path)).text

            await eventually(lists_it)
            assert run.id not in (await stranger.get(path)).text
            assert run.id not in (await stranger.get(path, params={"label": label})).text
        assert run.id not in (await browser(site, "other-viewer").get("/?refresh=1")).text
        assert "1 more request in" in (await viewer.get("/")).text
        assert run.id not in (await viewer.get("/?kind=question")).text

        link = second.link(site.url)
        pages = [link, f"/run?id={run.id}", f"/waiting?run={run.id}", f"/artifacts?run={run.id}"]
        for path in [*pages, f"/file?run={run.id}&name=note"]:
            page = await viewer.get(path)
            assert page.status_code == 200 and 'method="post"' not in page.text
            assert (await stranger.get(path)).status_code == 404
        assert (await stranger.get(f"/run-changes?id={run.id}")).status_code == 404

        form = {"action": "no", "text": "My words"}
        for path in [link, *(f"/{do}?id={run.id}" for do in ["send", "close", "cancel", "retry"])]:
            assert (await viewer.post(path, data=form)).status_code == 403
            assert (await stranger.post(path, data=form)).status_code == 404
        refused = await viewer.post("/start", data=form | {"agent": "Clerk"})
        assert refused.status_code == 403 and "My words" in refused.text
        assert len(await run.pending()) == 6


async def test_an_operator_starts_a_run_once_with_a_file_and_raises_its_limit(serve, web, run_id):
    @tool
    def look() -> str:
        """Look."""
        return "Seen."

    agent = Agent("Desk", tools=[look], budget=Budget(max_turns=1))
    model = ScriptedModel({"Desk": [call("look"), "Finished."]})
    async with serve(agent, model=model) as client, web(client) as site:
        http, run = browser(site, "all-operator"), client.get(run_id)
        for _ in range(2):
            form, files = {"agent": "Desk", "id": run_id}, {"files": ("note.txt", b"Hello")}
            assert "note.txt" in (await http.post("/start", data=form, files=files)).text
        assert (await run.result()).status == "incomplete"
        assert '"max_turns" selected' in (await http.get(f"/run?id={run_id}")).text
        for amount, status in [("many", 422), ("2", 200)]:
            form = {"limit": "max_turns", "amount": amount}
            assert (await http.post(f"/retry?id={run_id}", data=form)).status_code == status
        assert (await run.result()).output == "Finished."
    assert len(model.requests) == 2


async def test_only_approvers_get_the_form_and_an_edit_leads_to_the_new_request(
    serve, web, signing_key, label
):
    @tool(needs_approval=True, approvers=Approvers(groups=["finance"], quorum=2))
    def pay(amount: int) -> str:
        """Pay."""
        return "Paid."

    model = ScriptedModel({"Clerk": [call("pay", amount=9), "Finished."]})
    async with serve(Agent("Clerk", tools=[pay]), model=model) as client, web(client) as site:
        run = await client.start("Clerk", "Go", label=label)
        [request] = await run.wait()
        url, outsider = request.link(site.url), browser(site, f"{label}-approver-1")
        editor = browser(site, f"{label}-approver-2", "finance")

        async def is_listed():
            return request.id in (await editor.get("/")).text

        await eventually(is_listed)
        assert request.id not in (await outsider.get("/")).text
        assert request.id in (await outsider.get("/?whose=all")).text
        page = (await outsider.get(url)).text
        assert "which is for group finance" in page and "<textarea" not in page

        form = {"action": "yes", "field-0": "5"}
        review = (await editor.post(url, data=form)).text
        confirmed = review.partition('name="confirmed" value="')[2][:64]
        await editor.post(url, data=form | {"confirmed": confirmed})
        [edited] = await run.wait(besides=[request.id])
        page = (await editor.get(url)).text
        assert "Changed by you" in page and f'id="request-{edited.id}"' in page
        assert "Your yes is counted" in (await editor.get(edited.link(site.url))).text
