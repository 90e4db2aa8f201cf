import time
from datetime import timedelta

import pytest
from fastapi import FastAPI, Request
from starlette.middleware.sessions import SessionMiddleware

from batonpass import ConfigError
from batonpass.web import AccessTokens, BearerTokens, Identity, OpenID, TrustedProxy, create_app
from batonpass.web.access import SignedIn
from batonpass.web.sign_in import bearer
from tests.processes import free_port
from tests.web.provider import local_provider, new_key
from tests.web.serving import in_process

SECRET = "s" * 32
STAY = {"follow_redirects": False}
BROWSER = {"follow_redirects": True, "headers": {"Accept": "text/html"}}


async def who(identity: SignedIn):
    return [identity.id, identity.groups, identity.claims.get("tenant")]


def app_with(*ways):
    app = create_app(sign_in=ways, grants=lambda identity: None)
    app.get("/who")(who)
    return app


def openid(issuer, **options):
    settings = {"client_id": "inbox", "client_secret": "client-secret", "session_secret": SECRET}
    return lambda url: OpenID(issuer, url=url, **settings | options)


async def test_a_person_signs_in_comes_back_to_their_link_and_signs_out(web):
    async with local_provider() as provider:
        sign_in = openid(provider.url, claims=["tenant"])
        async with web(None, prefix="/agents", sign_in_at=sign_in) as site:
            site.app.get("/who")(who)
            browser = site.http(**BROWSER)
            page = await browser.get("/who?a=b%26c")
            assert page.url == f"{site.url}/who?a=b%26c"
            assert page.json() == ["ana", ["finance"], "acme"]
            assert "httponly; samesite=lax" in page.history[-1].headers["set-cookie"]

            [(name, value)] = browser.cookies.items()
            for url, cookie, status in [
                (site.url, value, 200),
                (site.url, f"x{value}", 401),
                ("http://localhost/other", value, 401),
            ]:
                copy = in_process(app_with(sign_in(url)))
                reply = await copy.get("/who", headers={"Cookie": f"{name}={cookie}"})
                assert reply.status_code == status

            for elsewhere in ("https://other.example", "@other.example", "//other.example"):
                moved = await browser.get("/sign-in", params={"next": elsewhere}, **STAY)
                moved = await browser.send(moved.next_request, **STAY)
                moved = await browser.get(moved.headers["location"], **STAY)
                assert moved.headers["location"].startswith(f"{site.url}/")

            assert "signed out" in (await browser.post("/sign-out")).text.lower()
            assert (await browser.get("/who", headers={"Accept": "*/*"})).status_code == 401


async def test_a_sign_in_that_is_not_right_gives_no_session(web):
    async def attempt():
        browser = site.http(follow_redirects=True)
        reply = await browser.get("/sign-in")
        assert (await browser.get("/openapi.json")).status_code == 401
        return reply.json()["error"]

    async with local_provider() as provider, web(None, sign_in_at=openid(provider.url)) as site:
        for wrong in ({"aud": "other"}, {"iss": "https://x.example"}, {"nonce": "x"}, {"exp": 1}):
            provider.wrong = wrong
            assert await attempt() == "sign_in_failed"
        provider.wrong, provider.forged_with = {}, new_key()
        assert await attempt() == "sign_in_failed"
        provider.forged_with, provider.person["groups"] = None, [f"{n:036}" for n in range(100)]
        assert await attempt() == "sign_in_failed"

        provider.person["groups"] = []
        first, second = site.http(), site.http()
        at_provider = await first.get((await first.get("/sign-in")).headers["location"])
        assert (await second.get(at_provider.headers["location"])).status_code == 400
        assert (await first.get(at_provider.headers["location"])).status_code == 303


async def test_a_session_expires_and_an_address_must_be_verified(web):
    async with local_provider() as provider:
        sign_in = openid(provider.url, id_claim="email", session_lifetime=timedelta(0))
        async with web(None, sign_in_at=sign_in) as site:
            browser = site.http(follow_redirects=True)
            provider.person["email"] = "ana@shop.example"
            assert "not verified" in (await browser.get("/sign-in")).text
            provider.person["email_verified"] = True
            reply = await browser.get("/sign-in?next=/openapi.json")
            assert (reply.url.path, reply.status_code) == ("/openapi.json", 401)


async def test_the_session_of_a_service_that_mounts_the_app_is_left_alone():
    async with local_provider() as provider:
        service = FastAPI()
        service.add_middleware(SessionMiddleware, secret_key=SECRET)
        service.mount("/agents", app_with(openid(provider.url)("https://shop.example/agents")))
        reply = await in_process(service).get("/agents/sign-in")
    [cookie] = reply.headers.get_list("set-cookie")
    assert cookie.startswith("__Host-batonpass-") and "secure" in cookie


async def test_a_provider_that_is_down_is_named():
    issuer = f"http://127.0.0.1:{free_port()}"
    http = in_process(
        app_with(openid(issuer)("http://localhost"), AccessTokens(issuer, audience="api"))
    )
    for path in ("/sign-in", "/who"):
        reply = await http.get(path, headers={"Authorization": "Bearer a.b.c"})
        assert (reply.status_code, reply.json()["error"]) == (503, "provider_unavailable")


async def test_bearer_tokens(monkeypatch):
    async def ask(token):
        reply = await http.get("/who", headers={"Authorization": f"Bearer {token}"})
        return reply.json()[0] if reply.is_success else (reply.status_code, reply.json()["error"])

    monkeypatch.setattr(bearer, "FETCH_PAUSE_SECONDS", 0)
    async with local_provider() as provider:
        fixed = BearerTokens({SECRET: Identity("billing")})
        http = in_process(app_with(fixed, AccessTokens(provider.url, audience="api")))
        assert await ask(SECRET) == "billing"
        assert await ask(provider.sign(aud="api")) == "ana"
        provider.key = new_key()
        assert await ask(provider.sign(aud="api")) == "ana"

        wrong = [
            {"aud": "x"},
            {"aud": None},
            {"iss": "x"},
            {"exp": time.time() - 99},
            {"exp": None},
        ]
        tokens = [provider.sign(**{"aud": "api"} | each) for each in wrong]
        unsigned = f"eyJhbGciOiJub25lIn0.{provider.sign(aud='api').split('.')[1]}."
        provider.forged_with = new_key()
        for token in [*tokens, unsigned, provider.sign(aud="api"), SECRET[1:], "a.b.c", "W10.e30."]:
            assert await ask(token) == (401, "bad_token"), token


async def test_a_proxys_header_counts_only_from_the_proxy():
    proxy = TrustedProxy(groups_header="X-Groups", addresses=["192.0.2.0/24"], secret=SECRET)
    app = app_with(proxy)
    sent = {"X-Forwarded-User": "josé".encode(), "X-Groups": "a, b", "X-Proxy-Secret": SECRET}
    http = in_process(app, "192.0.2.7")
    assert (await http.get("/who", headers=sent)).json() == ["josé", ["a", "b"], None]
    assert (await in_process(app, "127.0.0.1").get("/who", headers=sent)).status_code == 401
    assert (await http.get("/who", headers=sent | {"X-Proxy-Secret": "x"})).status_code == 401
    assert (await http.get("/who", headers=[*sent.items(), ("X-Groups", "c")])).status_code == 400


async def test_a_services_own_sign_in_is_a_function():
    def from_session(request: Request):
        return Identity(id) if (id := request.session.get("user")) else None

    def enter(request: Request):
        request.session["user"] = "ana"

    service = FastAPI()
    service.add_middleware(SessionMiddleware, secret_key=SECRET)
    service.get("/enter")(enter)
    service.mount("/agents", app_with(from_session))
    http = in_process(service)
    assert (await http.get("/agents/who")).status_code == 401
    await http.get("/enter")
    assert (await http.get("/agents/who")).json()[0] == "ana"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: openid("http://id.example")("https://shop.example"), "issuer must begin"),
        (lambda: openid("https://id.example")("http://shop.example"), "url must begin"),
        (lambda: openid("https://id.example", session_secret="x")("https://a.example"), "32"),
        (lambda: BearerTokens({"": Identity("billing")}), "32 characters"),
        (lambda: AccessTokens("https://id.example", audience=""), "audience"),
    ],
)
def test_a_weak_setting_is_refused(make, cause):
    with pytest.raises(ConfigError, match=cause):
        make()
