import asyncio
import base64
import json

from httpx_sse import aconnect_sse

from batonpass import Client
from tests.payments import clerk, payer, paying
from tests.processes import free_port
from tests.waiting import eventually
from tests.web.shop import AGENTS, new_label, script

LOCAL = {"sign_in": None, "grants": None}
PNG = b"\x89PNG\r\n\x1a\n" + b"0" * 20


def problem(reply):
    return reply.status_code, reply.json()["error"]


async def events(http, run, until=None, **options):
    found = []
    async with aconnect_sse(http, "GET", f"/api/runs/{run}/events", **options) as source:
        async for message in source.aiter_sse():
            found.append((message.id, message.json()["type"]))
            if found[-1][1] == until:
                break
    return found


async def test_a_run_from_start_to_result_with_a_stream_resumed_on_a_second_copy(
    serve, web, run_id
):
    async with (
        serve(*AGENTS, model=script()) as client,
        web(client, prefix="/agents", **LOCAL) as site,
        web(client, **LOCAL) as copy,
    ):
        http, body = site.http(), {"agent": "Triage", "input": "Help"}
        first = await http.post("/api/runs", json=body | {"id": run_id})
        again = await http.post("/api/runs", json=body, headers={"Idempotency-Key": run_id})
        assert first.json() == again.json() == {"id": run_id}

        before = await events(http, run_id, until="request")
        early = await http.get(f"/api/runs/{run_id}/result?wait=0.01")
        assert (early.status_code, early.json()["status"]) == (202, "running")
        [request] = (await http.get(f"/api/runs/{run_id}/requests")).json()["requests"]
        assert (await http.get(f"/api/runs/{request['run_id']}")).json()["agent"] == "Billing"

        answer = {"run": run_id, "id": request["id"], "ok": True}
        for bad in ({"arguments": {"amount": "all"}}, {"data": "no"}, {"ok": "yes"}, {"by": "bo"}):
            assert problem(await http.post("/api/answers", json=answer | bad)) == (422, "invalid")
        receipt = await http.post("/api/answers", json=answer | {"arguments": {"amount": 3}})
        assert receipt.json()["decision"]["arguments"] == {"amount": 3}
        late = await http.post("/api/answers", json=answer | {"ok": False})
        assert problem(late) == (409, "not_open") and "already answered" in late.text

        rest = await events(copy.http(), run_id, headers={"Last-Event-ID": before[-1][0]})
        assert [kind for _, kind in before + rest] == [k for _, k in await events(http, run_id)]
        path = f"/api/runs/{run_id}/events"
        assert (await http.get(path, params={"after": rest[-1][0]})).status_code == 204
        assert problem(await http.get(path, params={"after": "x"})) == (422, "invalid")
        result = (await http.get(f"/api/runs/{run_id}/result")).json()
        assert result["status"] == "done" and "refunded 3" in result["tasks"][0]["output"]


async def test_the_signed_in_person_signs_the_answer(serve, web, signing_key):
    label, pay = new_label(), payer()
    async with serve(clerk(pay), model=paying(5)) as client, web(client) as site:
        run = await client.start("Clerk", "Pay", label=label)
        answer = {"run": run.id, "id": (await run.wait())[0].id, "ok": True}
        ana, bo = (site.as_(f"{label}-approver-{name}", "finance") for name in ("ana", "bo"))
        outsider = site.as_(f"{label}-approver-oz", "sales")

        async def mine(http):
            return (await http.get("/api/requests?mine=true")).json()["requests"]

        await eventually(lambda: mine(ana))
        assert await mine(outsider) == []
        assert problem(await outsider.post("/api/answers", json=answer)) == (403, "not_an_approver")
        assert (await ana.post("/api/answers", json=answer)).json()["decision"] is None
        assert problem(await ana.post("/api/answers", json=answer)) == (409, "already_voted")
        assert (len(await mine(ana)), len(await mine(bo))) == (0, 1)
        await bo.post("/api/answers", json=answer)
        await run.result()
    assert pay.paid == [(5, [f"{label}-approver-ana", f"{label}-approver-bo"])]


async def test_deliver_cancel_and_retry(serve, web):
    label = new_label()
    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        http, run = site.as_(f"{label}-operator"), await client.start("Checker", "Go", label=label)
        path = f"/api/runs/{run.id}"
        await events(http, run.id, until="tool_deferred")
        assert problem(await http.post(f"{path}/retry")) == (409, "refused")
        assert (await http.post(f"{path}/cancel", json={"reason": "Oops"})).status_code == 202
        stopped = (await http.get(f"{path}/result?wait=40")).json()
        assert stopped["status"] == "cancelled" and "Oops" in stopped["reason"]
        assert problem(await http.post(f"{path}/cancel")) == (409, "refused")

        assert problem(await http.post(f"{path}/retry", json={"model": "a:b"}))[0] == 403
        assert (await http.post(f"{path}/retry")).status_code == 200
        for _ in range(2):
            delivery = {"name": "check-1", "data": "passed"}
            assert (await http.post(f"{path}/deliveries", json=delivery)).status_code == 200
        assert "passed" in (await http.get(f"{path}/result?wait=40")).json()["output"]


async def test_a_message_is_sent_once_and_in_the_callers_name(serve, web):
    label = new_label()
    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        http = site.as_(f"{label}-operator")
        id = (await http.post("/api/runs", json={"agent": "Chat", "long_lived": True})).json()["id"]
        for _ in range(2):
            await http.post(f"/api/runs/{id}/messages", json={"text": "Hello", "id": "m1"})
        await events(http, id, until="turn_ended")
        await http.post(f"/api/runs/{id}/close")
        read = [each async for each in client.get(id).events() if each.type == "message"]
        assert [(each.text, each.by) for each in read] == [("Hello", f"{label}-operator")]


async def test_no_download_can_run_as_a_page_or_a_script(serve, web):
    sent = {"a.html": b"<script>", "a.svg": b"<svg/>", "a.js": b"1", 'é";.png': PNG}
    files = [{"name": name, "data": base64.b64encode(data).decode()} for name, data in sent.items()]
    async with serve(*AGENTS, model=script()) as client, web(client, **LOCAL) as site:
        http, body = site.http(), {"agent": "Chat", "files": files, "artifacts": {"order": [1]}}
        id = (await http.post("/api/runs", json=body)).json()["id"]
        path = f"/api/runs/{id}/download"
        for name, data in sent.items():
            reply = await http.get(path, params={"name": name})
            assert reply.is_success, reply.text
            kind = (reply.headers["content-type"], reply.headers["content-disposition"][:6])
            image = ("image/png", "inline")
            assert kind == (image if data == PNG else ("application/octet-stream", "attach"))
            assert reply.content == data and "sandbox" in reply.headers["content-security-policy"]
        assert (await http.get(path, params={"name": "order"})).json() == [1]
        assert len((await http.get(f"/api/runs/{id}/artifacts")).json()["artifacts"]) == 5
        assert problem(await http.get(f"{path}?name=order&version=2")) == (404, "no_artifact")


async def test_bad_input_is_named(serve, web):
    async with serve(*AGENTS, model=script()) as client, web(client, **LOCAL) as site:
        http = site.http(headers={"Content-Type": "application/json"})
        for path, body, cause in [
            ("/api/runs", json.dumps({"agent": "Chat"}), "input"),
            ("/api/runs", json.dumps({"agent": "Chat", "inptu": "x"}), "inptu"),
            ("/api/runs", json.dumps({"agent": "Chat", "input": "\ud800"}), "surrogate"),
            ("/api/runs", json.dumps({"agent": "Chat", "input": "x", "checkpoint": {}}), "check"),
            ("/api/runs", "{", "JSON"),
            ("/api/answers", '{"run": "x", "id": "x", "ok": true, "data": NaN}', "JSON"),
            ("/api/requests?page=x", None, "page"),
            ("/api/runs?limit=0", None, "limit"),
            ("/api/audit?since=yesterday", None, "since"),
        ]:
            reply = await http.request("POST" if body else "GET", path, content=body)
            assert problem(reply) == (422, "invalid") and cause in reply.json()["message"], body
        assert problem(await http.get("/api/nothing")) == (404, "not_found")


async def test_with_no_worker_a_command_is_queued(temporal_address, web, tmp_path, run_id):
    store = f"sqlite:///{tmp_path}/store.db"
    client = await Client.connect(temporal_address, task_queue=run_id, store=store)
    async with web(client, **LOCAL) as site:
        http = site.http()
        await http.post("/api/runs", json={"agent": "Chat", "input": "Hello", "id": run_id})
        sent = await http.post(f"/api/runs/{run_id}/messages", json={"text": "Hello"})
        assert (sent.status_code, sent.json()["outcome"]) == (202, "queued")
        answer = {"run": run_id, "id": "none", "ok": True}
        assert problem(await http.post("/api/answers", json=answer)) == (409, "not_open")


async def test_it_says_so_when_temporal_is_down_and_recovers(
    temporal_address, web, monkeypatch, tmp_path
):
    """The app reaches Temporal through a relay, which is started late and then cut."""
    port, writers = free_port(), []
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{port}")
    monkeypatch.setenv("BATONPASS_STORE", f"sqlite:///{tmp_path}/store.db")

    async def copy(reader, writer):
        writers.append(writer)
        while data := await reader.read(2**16):
            writer.write(data)

    async def relay(reader, writer):
        back, onward = await asyncio.open_connection(*temporal_address.split(":"))
        await asyncio.gather(copy(reader, onward), copy(back, writer), return_exceptions=True)

    async with web(None, **LOCAL) as site:
        http, down = site.http(), (503, "temporal_unavailable")
        assert problem(await http.get("/api/requests")) == down
        assert (await http.get("/health")).is_success
        async with await asyncio.start_server(relay, "127.0.0.1", port):
            assert problem(await http.get("/api/runs/none/result")) == (404, "no_run")
            for writer in writers:
                writer.close()
        start = http.post("/api/runs", json={"agent": "Chat", "input": "Hello"})
        for reply in await asyncio.gather(start, http.get("/api/runs/none/events")):
            assert problem(reply) == down and reply.headers["retry-after"]
