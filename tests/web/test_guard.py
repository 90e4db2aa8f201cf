from tests.payments import clerk, payer, paying


async def test_only_a_person_with_a_grant_is_served(serve, web, signing_key):
    async with serve(clerk(payer()), model=paying(5)) as client, web(client, prefix="/a/b") as site:
        assert (await site.http().get("/api/requests")).status_code == 401
        assert (await site.as_("stranger").get("/api/requests")).json()["error"] == "no_grant"
        reply = await site.as_("nobody-viewer").get("/api/requests")
        assert reply.json()["requests"] == []
        assert "default-src 'none'" in reply.headers["content-security-policy"]
