"""The guide's two files, against a stand-in for Slack's API on loopback."""

import json
import runpy
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import httpx
import pytest
from slack_sdk.signature import SignatureVerifier

from tests.docs.pages import CHAT_APPROVALS, blocks
from tests.waiting import eventually


@pytest.fixture
def slack(monkeypatch):
    """What each method of the API was last called with."""
    calls = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls[self.path] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"ok": true, "channel": "C1", "ts": "17.5"}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("SLACK_API_URL", f"http://127.0.0.1:{server.server_port}/")
        for variable in ("BOT_TOKEN", "CHANNEL", "SIGNING_SECRET", "APPROVERS"):
            monkeypatch.setenv(f"SLACK_{variable}", variable.lower())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield calls
        server.shutdown()


async def test_only_an_approvers_signed_click_answers(slack, serve, tmp_path):
    defined = {}
    for block in blocks(CHAT_APPROVALS, "python"):
        (tmp_path / block.file).write_text(block.text, encoding="utf-8")
        defined |= runpy.run_path(str(tmp_path / block.file))
    service, hooks = defined["app"], defined["plugin"].hooks

    async def click(button, user, secret):
        body = urlencode({"payload": json.dumps({"user": {"id": user}, "actions": [button]})})
        now = str(int(time.time()))
        signature = SignatureVerifier(secret).generate_signature(timestamp=now, body=body)
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(service)) as http:
            reply = await http.post("http://service/slack", content=body, headers=headers)
        return reply.status_code

    async with serve(defined["billing"], model=defined["script"], hooks=hooks) as client:
        service.state.agents = client
        run = await client.start("Billing", "Please refund order A-17.")
        text, actions = (await eventually(lambda: slack.get("/chat.postMessage")))["blocks"]
        assert '"amount": 40' in text["text"]["text"]
        approve, reject = actions["elements"]

        assert await click(reject, "approvers", "another secret") == 401
        assert await click(reject, "someone else", "signing_secret") == 403
        assert await click(approve, "approvers", "signing_secret") == 200
        assert (await run.result()).output == "Refunded $40."

    update = slack["/chat.update"]
    assert update["ts"] == "17.5"
    assert update["blocks"][0]["text"]["text"].startswith("Yes (slack:approvers): Refund $40")
