"""Both protocols, as their official npm clients read them."""

import base64
from contextlib import asynccontextmanager

import pytest

from batonpass import Agent, Approvers, ModelError, ToolError, ask_person, tool
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from batonpass.web import Chat
from tests.payments import ANA, payer
from tests.streaming.test_processes import APP
from tests.streaming.viewers import Typist
from tests.waiting import eventually
from tests.web.protocols.windows import install, window_on

pytestmark = pytest.mark.slow


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def protocol(request):
    install()
    return request.param


@pytest.fixture
def chatting(serve, web, protocol):
    @asynccontextmanager
    async def chatting(agent, model, **allowed):
        async with (
            serve(agent, model=model) as client,
            web(client, prefix="/help", chats=Chat("Shop", **allowed)) as site,
            window_on(protocol, site) as window,
        ):
            window.client = client
            yield window

    return chatting


@tool
def look_up(order: int) -> str:
    if order == 0:
        raise ToolError("SECRET error")
    return f"order {order} is late"


@tool
def score(note: str) -> str:
    return "SECRET score"


@tool(needs_approval=True)
def cancel(order: int, note: str = "") -> str:
    return f"cancelled {order}"


async def waiting_for_staff(window):
    await eventually(lambda: window.state["staff"])

    async def pending():
        found = await window.client.pending(label=window.label)
        return found and found[0]

    request = await eventually(pending)
    return window.client.get(request.root_id), request


async def test_text_streams_is_withdrawn_and_resumes_after_a_reload(chatting):
    model = Typist()
    async with chatting(Agent("Shop"), model) as window:
        window.begin("say", text="Hi")
        model.type("Wrong ")
        await window.shows("> Hi", "Wrong ")
        model.type(ModelError("Overloaded.", retryable=True), "Hel")
        await window.shows("> Hi", "Hel")
        await window.open()
        window.begin("load")
        await window.shows("> Hi", "Hel")
        model.type("lo.", None, "Yes.", None)
        assert await window.rests() == ["> Hi", "Hello."]
        assert await window.say("Hi") == ["> Hi", "Hello.", "> Hi", "Yes."]
        await window.open()
        assert await window.do("load") == ["> Hi", "Hello.", "> Hi", "Yes."]
        await window.open("two")
        assert await window.do("load") == []


async def test_a_stop_keeps_the_text_so_far_and_the_chat_goes_on(chatting):
    model = Typist()
    async with chatting(Agent("Shop"), model) as window:
        window.begin("say", text="Hi")
        model.type("Once upon")
        await window.shows("> Hi", "Once upon")
        await window.stop()
        assert await window.rests() == ["> Hi", "Once upon"]
        await window.open()
        assert await window.do("load") == ["> Hi", "Once upon"]
        model.type("Short.", None)
        assert await window.say("Less") == ["> Hi", "Once upon", "> Less", "Short."]


async def test_the_customer_is_sent_only_what_the_chat_lists(chatting):
    spy, guide = Agent("Spy", tools=[score]), Agent("Guide")
    shop = Agent("Shop", tools=[look_up, score], subagents=[spy.delegate(), guide.delegate()])
    first = [call("look_up", order=7), call("look_up", order=0), call("score", note="SECRET")]
    second = [call("Spy", input="SECRET task"), call("Guide", input="SECRET task")]
    scripts = {"Shop": [first, second, "Late."], "Spy": ["SECRET text"], "Guide": ["Turn left."]}
    allowed = {"arguments": ["look_up"], "results": ["look_up"], "subagents": ["Guide"]}
    async with chatting(
        shop, ScriptedModel(scripts), steps=["score", "Guide"], **allowed
    ) as window:
        steps = ["look_up(order=7): order 7 is late", "look_up(order=0): failed", "score(): done"]
        steps += ["Guide(): done"]
        assert await window.say("Where?") == ["> Where?", *steps, "Turn left.", "Late."]
        await window.open()
        assert await window.do("load") == ["> Where?", *steps, "Late."]
        assert "SECRET" not in window.ever_held and "Spy" not in window.ever_held


async def test_the_customer_approves_and_rejects_after_a_reload_and_answers_a_question(chatting):
    calls = [call("cancel", order=1), call("cancel", order=2)]
    question = call("ask_person", question="Why?")
    script = [ModelReply(text="Sure.", calls=calls), question, lambda r: r.messages[-1].text]
    shop = Agent("Shop", tools=[cancel, ask_person])
    allowed = {"approvals": ["cancel"], "results": ["cancel"], "questions": ["ask_person"]}
    async with chatting(shop, ScriptedModel({"Shop": script}), **allowed) as window:
        before = await window.say("Cancel")
        assert len(window.asked) == 2 and before[:2] == ["> Cancel", "Sure."]
        await window.open()
        assert await window.do("load") == before
        lines = await window.answer(False, True)
        assert list(window.asked.values()) == ["Why?"]
        assert lines[2].startswith("cancel(order=1") and lines[2].endswith(": denied")
        assert lines[3].startswith("cancel(order=2") and lines[3].endswith(": cancelled 2")
        assert await window.answer("Too slow") == [*lines[:4], "ask_person(): done", "Too slow"]


async def test_a_message_in_the_place_of_an_approval_rejects_the_call(chatting):
    model = ScriptedModel({"Shop": [call("cancel", order=1), "Kept."]})
    async with chatting(Agent("Shop", tools=[cancel]), model, approvals=["cancel"]) as window:
        await window.say("Cancel")
        lines = await window.say("No, keep it")
        assert lines[-2:] == ["> No, keep it", "Kept."] and not window.state.get("error")
        results = [each for each in model.requests[-1].messages if each.role == "tool"]
        assert "did not run" in results[0].text


@pytest.mark.parametrize("approvers", [None, Approvers(groups=["finance"])])
async def test_the_stream_waits_for_staff_whose_request_the_customer_cannot_answer(
    chatting, signing_key, approvers, run_id
):
    pay = payer(approvers)
    model = ScriptedModel({"Shop": [call("pay", amount=5, memo="SECRET"), "Paid."]})
    allowed = {"approvals": ["pay"]} if approvers else {"steps": ["pay"]}
    async with chatting(Agent("Shop", tools=[pay]), model, label=run_id, **allowed) as window:
        window.label = run_id
        window.begin("say", text="Pay me")
        run, request = await waiting_for_staff(window)
        part = {"type": "tool-pay", "state": "approval-responded"}
        part["approval"] = {"id": request.id, "approved": True}
        resume = {"interruptId": request.id, "status": "resolved", "payload": {"approved": True}}
        body = {"id": "one", "threadId": "one", "runId": "r", "resume": [resume]}
        body["messages"] = [{"id": "m", "role": "assistant", "parts": [part]}]
        assert (await window.site.as_("kim").post(window.path, json=body)).status_code == 403
        assert not window.asked and not pay.paid and request.id not in window.ever_held
        await run.approve(request.id, person=ANA)
        assert (await window.rests())[-1] == "Paid." and len(pay.paid) == 1
        assert approvers or "SECRET" not in window.ever_held


async def test_the_chat_goes_on_beside_a_background_task_and_hears_of_its_end(chatting, run_id):
    billing = Agent("Billing", tools=[cancel])
    shop = Agent("Shop", subagents=[billing.delegate(background=True)])
    scripts = {
        "Shop": [call("Billing", input="Go"), "Asked.", "Soon.", "Done."],
        "Billing": [call("cancel", order=1), "SECRET report"],
    }
    async with chatting(shop, ScriptedModel(scripts), label=run_id) as window:
        window.label = run_id
        assert await window.say("Cancel") == ["> Cancel", "Asked."]
        so_far = ["> Cancel", "Asked.", "> When?", "Soon."]
        assert await window.say("When?") == so_far
        await window.open()
        assert await window.do("load") == so_far
        await window.open()
        window.begin("wait")
        run, request = await waiting_for_staff(window)
        await run.approve(request.id)
        assert (await window.rests())[-2:] == ["Soon.", "Done."]
        await window.open()
        assert await window.do("load") == [*so_far, "Done."]
        assert "SECRET" not in window.ever_held


async def test_the_customer_approves_for_a_subagent(chatting):
    shop = Agent("Shop", subagents=[Agent("Billing", tools=[cancel]).delegate()])
    scripts = {"Shop": [call("Billing", input="Go"), "Done."]}
    scripts["Billing"] = [call("cancel", order=1), "Gone."]
    allowed = {"approvals": ["cancel"], "steps": ["Billing"]}
    async with chatting(shop, ScriptedModel(scripts), **allowed) as window:
        await window.say("Cancel")
        lines = await window.answer(True)
        assert [line.rpartition(": ")[2] for line in lines] == ["> Cancel", "done", "done", "Done."]


async def test_a_file_reaches_the_model_and_a_failure_does_not_name_its_cause(chatting):
    model = ScriptedModel({"Shop": [ModelError("SECRET cause")]})
    file = {"name": "a.txt", "type": "text/plain", "data": base64.b64encode(b"Order 7").decode()}
    async with chatting(Agent("Shop"), model, files=True) as window:
        await window.say("Read", file=file)
        assert window.state["error"] == "The agent could not finish its reply."
        assert "Order 7" in str(model.requests[0]) and "SECRET" not in window.ever_held


@pytest.mark.slow
async def test_a_reply_goes_on_after_its_worker_is_killed(app, web, protocol):
    app.write(APP)
    old = await app.start(SPEAKER="Old", BATONPASS_HEARTBEAT_TIMEOUT="3")
    async with (
        web(await app.client(), chats=Chat("A")) as site,
        window_on(protocol, site, "A") as window,
    ):
        window.begin("say", text="Hi")
        await window.shows("> Hi", "Old begins")
        await app.kill(old)
        await app.start(SPEAKER="New")
        await window.shows("> Hi", "New begins")
        (app.folder / "go-New").touch()
        assert await window.rests() == ["> Hi", "New begins and ends."]
