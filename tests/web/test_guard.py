"""The checks that every request passes, and the limits."""

import pytest

from batonpass import ConfigError
from batonpass.web import Grant, Identity, Loopback, TrustedProxy, create_app, streams
from tests.waiting import eventually
from tests.web.serving import in_process
from tests.web.shop import AGENTS, new_label, script

LOCAL = {"sign_in": None, "grants": None}


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {"Host": "[::1]:8000"}, 200),
        ("127.0.0.1", {"Origin": "http://localhost:8000"}, 200),
        ("192.0.2.1", {}, 403),
        ("127.0.0.1", {"Host": "other.example:8000", "Sec-Fetch-Site": "same-origin"}, 403),
        ("127.0.0.1", {"Host": "localhost.other.example"}, 403),
        ("127.0.0.1", {"Origin": "https://other.example"}, 403),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
async def test_with_no_sign_in_only_this_machine_is_served(peer, headers, status):
    reply = await in_process(create_app(), peer).get("/openapi.json", headers=headers)
    assert reply.status_code == status
    assert reply.headers["content-security-policy"].startswith("default-src 'none'")
    assert reply.headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({}, True),
        ({"Origin": "http://localhost:8000"}, True),
        ({"Origin": "https://public.example", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://shop.example", "Sec-Fetch-Site": "cross-site"}, True),
        ({"Origin": "http://localhost:9000"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "https://localhost:8000", "Sec-Fetch-Site": "cross-site"}, False),
        ({"Origin": "https://temporal.example"}, False),
    ],
)
async def test_another_sites_page_cannot_post(headers, is_allowed):
    app = create_app(origins=["https://Shop.example/"], temporal_ui="https://temporal.example")
    app.post("/form")(lambda: "done")
    reply = await in_process(app).post("/form", headers=headers)
    assert reply.json() == "done" if is_allowed else reply.json()["error"] == "cross_origin"


async def test_a_body_is_limited_whether_or_not_it_states_its_length(web):
    async def chunks():
        yield b" " * 1001

    async with web(None, max_body_bytes=1000, prefix="/a", **LOCAL) as site:
        http = site.http(headers={"Content-Type": "application/json"})
        assert "1,000 bytes" in (await http.post("/api/runs", content=b" " * 1001)).text
        reply = await http.post("/api/runs", content=chunks())
        assert (reply.status_code, reply.json()["error"]) == (413, "too_large")


async def test_a_fault_in_the_grants_gives_no_access_and_shows_nothing(caplog):
    password = "hunter2"

    def grants(identity):
        raise RuntimeError(f"no reply from postgresql://app:{password}@people/staff")

    app = create_app(sign_in=lambda request: Identity("ana"), grants=grants)
    reply = await in_process(app).get("/api/requests")
    assert reply.status_code == 500 and "people/staff" not in reply.text
    assert "people/staff" in caplog.text and password not in caplog.text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: create_app(sign_in=TrustedProxy(addresses=["::1"])), "needs `grants`"),
        (lambda: create_app(sign_in=[]), "sign_in takes"),
        (lambda: create_app(sign_in=[Loopback(), print], grants=print), "no other"),
        (lambda: create_app(origins=["*"]), "origins"),
        (lambda: Grant(roles=["admin"], labels=["a"]), "roles"),
        (lambda: Grant(roles=["view"], labels="acme"), "labels"),
        (lambda: Grant(roles=["view"], labels=[None]), "labels"),
        (lambda: TrustedProxy(), "Anybody can send"),
    ],
)
def test_an_unsafe_setting_is_refused(make, cause):
    with pytest.raises(ConfigError, match=cause):
        make()


async def test_streams_are_limited_and_end_with_the_grant(serve, web, monkeypatch):
    monkeypatch.setattr(streams, "RECHECK_SECONDS", 0.05)
    label, allowed = new_label(), {"ana", "bo", "cy"}

    async def grants(identity):
        return Grant(labels=[label], roles=["view"]) if identity.id in allowed else None

    limits = {"max_streams": 2, "max_streams_each": 1, "grants": grants}
    async with serve(*AGENTS, model=script()) as client, web(client, **limits) as site:
        path = f"/api/runs/{(await client.spawn('Chat', label=label)).id}"
        ana, bo, cy = map(site.as_, ["ana", "bo", "cy"])
        async with ana.stream("GET", f"{path}/events") as watching:
            assert (await ana.get(f"{path}/events")).status_code == 429
            assert (await ana.get(f"{path}/result?wait=1")).status_code == 429
            async with bo.stream("GET", f"{path}/events"):
                assert (await cy.get(f"{path}/events")).status_code == 503
            allowed.remove("ana")
            await watching.aread()
        await eventually(lambda: not site.app.state.site.open_streams)
