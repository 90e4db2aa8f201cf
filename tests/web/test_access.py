"""Every route of the API, as another tenant and as each role."""

import base64

import pytest

from batonpass import Budget, File
from batonpass.web import Grant
from tests.waiting import eventually
from tests.web.shop import AGENTS, new_label, script

ON_A_RUN = [
    ("view", "GET", "/api/runs/{run}", None),
    ("view", "GET", "/api/runs/{run}/result", None),
    ("view", "GET", "/api/runs/{run}/requests", None),
    ("view", "GET", "/api/runs/{run}/events?follow=false", None),
    ("view", "GET", "/api/runs/{run}/artifacts", None),
    ("view", "GET", "/api/runs/{run}/download?name=receipt.txt", None),
    ("approve", "POST", "/api/answers", {"id": "none", "ok": True}),
    ("operate", "POST", "/api/runs/{run}/messages", {"text": "Hello"}),
    ("operate", "POST", "/api/runs/{run}/deliveries", {"name": "job", "data": 1}),
    ("operate", "POST", "/api/runs/{run}/retry", {}),
    ("operate", "POST", "/api/runs/{run}/interrupt", None),
    ("operate", "POST", "/api/runs/{run}/close", None),
    ("operate", "POST", "/api/runs/{run}/cancel", {}),
]
LISTS = {"/api/requests": "requests", "/api/runs": "runs", "/api/audit": "entries"}
PEOPLE = {"viewer": ["view"], "approver": ["view", "approve"], "operator": ["view", "operate"]}


async def ask(http, method, path, body, run):
    body = body | {"run": run} if path == "/api/answers" else body
    return await http.request(method, path.format(run=run), json=body)


async def waiting_run(client, label):
    files = [File(name="receipt.txt", data=b"5 euros")]
    run = await client.start("Triage", "Help", label=label, files=files)
    return run, (await run.wait())[0]


@pytest.fixture(params=["plain", "encrypted"])
def with_and_without_keys(request, monkeypatch):
    if request.param == "encrypted":
        monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())


async def test_these_tests_know_every_route_and_none_is_open(web):
    async with web(None) as site:
        paths = (await site.as_("anybody").get("/openapi.json")).json()["paths"]
        routes = {(m.upper(), path) for path in paths for m in paths[path] if "/api/" in path}
        tried = {(method, path.partition("?")[0]) for _, method, path, _ in ON_A_RUN}
        tried |= {("GET", path) for path in LISTS} | {("POST", "/api/runs")}
        tried |= {(method, "/api/conversations/{conversation}") for method in ("GET", "POST")}
        assert {route for route in routes if route[1].startswith("/api/")} >= tried
        assert {r for r in routes - tried if not r[1].startswith("/api/chat")} == set()
        for method, path in [*tried, ("POST", "/codec/decode")]:
            path = path.format(run="x", conversation="x")
            assert (await site.http().request(method, path)).status_code == 401
            reply = await site.as_("stranger").request(method, path, json={})
            assert (reply.status_code, reply.json()["error"]) == (403, "no_grant")


async def test_another_tenants_run_and_child_look_like_none(serve, web, with_and_without_keys):
    ours, theirs = new_label(), new_label()
    async with serve(*AGENTS, model=script(), audit=True) as client, web(client) as site:
        run, request = await waiting_run(client, theirs)
        unlabelled, _ = await waiting_run(client, None)
        outsider, owner = site.as_(f"{ours}-approver-operator"), site.as_(f"{theirs}-viewer")
        for _, *route in ON_A_RUN:
            missing = await ask(outsider, *route, "no-such-run")
            assert missing.status_code == 404
            for id in (run.id, request.run_id, f"{run.id}/9-none", unlabelled.id):
                reply = await ask(outsider, *route, id)
                assert reply.status_code == 404, (route, id)
                assert reply.text.replace(id, "no-such-run") == missing.text

        for path, key in LISTS.items():

            async def listed(http=owner, path=path, key=key, **params):
                return (await http.get(path, params=params)).json()[key]

            await eventually(listed)
            assert await listed(outsider) == await listed(outsider, label=theirs) == []
        by_root = await outsider.get("/api/runs", params={"root": run.id})
        by_run = await outsider.get("/api/audit", params={"run": run.id})
        assert by_root.json()["runs"] == by_run.json()["entries"] == []
        assert [each.id for each in await run.pending()] == [request.id]


async def test_each_role_opens_its_own_routes_and_no_others(serve, web):
    label = new_label()
    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        run, _ = await waiting_run(client, label)
        for person, roles in PEOPLE.items():
            http = site.as_(f"{label}-{person}")
            for role, *route in ON_A_RUN:
                status = (await ask(http, *route, run.id)).status_code
                assert status in ((200, 202, 409) if role in roles else (403,)), (person, route)
            for path, text in (("/api/runs", "input"), ("/api/conversations/c", "text")):
                reply = await http.post(path, json={"agent": "Chat", text: "Hello"})
                assert reply.status_code == (200 if "operate" in roles else 403)


async def test_lists_span_the_persons_labels_and_page(serve, web, with_and_without_keys):
    a, b, other = new_label(), new_label(), new_label()

    def grants(identity):
        return [Grant(labels=[a], roles=["approve"]), Grant(labels=[b], roles=["view"])]

    async def roots(path, key, **params):
        found, page = set(), {}
        while True:
            body = (await http.get(path, params={"limit": 1} | params | page)).json()
            found |= {each.get("root_id") or each["id"] for each in body[key]}
            if not body["next_page"]:
                return found
            page = {"page": body["next_page"]}

    async with serve(*AGENTS, model=script(), audit=True) as client:
        first, second, _ = [(await waiting_run(client, each))[0].id for each in (a, b, other)]
        async with web(client, grants=grants) as site:
            http = site.as_("ana")
            for path, key in LISTS.items():

                async def has_both(path=path, key=key):
                    return await roots(path, key) == {first, second}

                await eventually(has_both)
                assert await roots(path, key, label=b) == {second}
            assert await roots("/api/requests", "requests", mine=True) == {first}


async def test_each_tenant_has_its_own_run_ids_and_conversations(serve, web, run_id):
    a, b = new_label(), new_label()

    async def start(http, **fields):
        body = {"agent": "Chat", "input": "Hello", "conversation_id": "c"} | fields
        id = (await http.post("/api/runs", json=body)).json()["id"]
        return id, (await http.get(f"/api/runs/{id}/result?wait=40")).json()["output"]

    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        ours, theirs = site.as_(f"{a}-operator"), site.as_(f"{b}-operator")
        first = await start(theirs, id=run_id)
        assert await start(theirs, id=run_id) == first
        assert (await start(theirs))[1] == "2 so far"
        assert len((await theirs.get("/api/conversations/c")).json()["messages"]) == 4

        for id in ("c", f"{b}:c"):
            assert (await ours.get(f"/api/conversations/{id}")).json() == {"messages": []}
        assert (await ours.get(f"/api/conversations/c?label={b}")).status_code == 403
        for id, conversation in ((run_id, "c"), (first[0], f"{b}:c")):
            own, output = await start(ours, id=id, conversation_id=conversation)
            assert (own != first[0], output) == (True, "1 so far")


async def test_viewing_every_label_does_not_let_one_write_to_their_conversations(serve, web):
    a, b = new_label(), new_label()
    grants = [Grant(all_labels=True, roles=["view"]), Grant(labels=[a], roles=["operate"])]
    async with serve(*AGENTS, model=script()) as client:
        await (await client.start("Chat", "Hello", label=b, conversation_id="c")).result()
        async with web(client, grants=lambda identity: grants) as site:
            body = {"agent": "Chat", "text": "Hello"}
            said = await site.as_("ana").post("/api/conversations/c", json=body)
            assert (await client.get(said.json()["id"]).result()).output == "1 so far"


async def test_a_tenant_cannot_start_a_run_that_poses_as_anothers(serve, web):
    a, b = new_label(), new_label()
    body = {"agent": "Chat", "input": "Hello"}
    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        http = site.as_(f"{a}-operator")
        for field in ({"label": b}, {"user": "bo"}, {"metadata": {"tenant": b}}, {"priority": 1}):
            assert (await http.post("/api/runs", json=body | field)).status_code == 403
        stolen = {"x": {"batonpass.file": {"name": "x", "size": 1, "key": "sha256:" + "0" * 64}}}
        assert (await http.post("/api/runs", json=body | {"artifacts": stolen})).status_code == 422
        assert "label" in (await site.as_(f"{a}+{b}-operator").post("/api/runs", json=body)).text

        # With no user, a run would have the memory that other tenants' runs have.
        for path, sent in [
            ("/api/runs", body),
            ("/api/runs", body | {"user": f"{a}-operator"}),
            ("/api/conversations/c1", {"agent": "Chat", "text": "Hello"}),
        ]:
            origin = await client.get((await http.post(path, json=sent)).json()["id"]).origin()
            assert (origin.label, origin.user) == (a, f"{a}-operator")


async def test_a_tenant_cannot_raise_a_limit_by_the_api_or_the_page(serve, web):
    a = new_label()
    async with serve(*AGENTS, model=script()) as client, web(client) as site:
        run = await client.start("Checker", "Go", label=a, budget=Budget(max_turns=1))
        await run.deliver("check-1", "Passed")
        assert (await run.result()).status == "incomplete"
        http, page = site.as_(f"{a}-operator"), f"/run?id={run.id}"
        body, form = {"budget": {"max_turns": 9}}, {"limit": "max_turns", "amount": "9"}
        assert (await http.post(f"/api/runs/{run.id}/retry", json=body)).status_code == 403
        assert (await http.post(f"/retry?id={run.id}", data=form)).status_code == 403
        assert "Raise the limit" not in (await http.get(page)).text
        assert "Raise the limit" in (await site.as_("all-operator").get(page)).text
