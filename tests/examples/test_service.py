"""examples/service, started as its docstring says."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.processes import free_port
from tests.waiting import eventually

SERVICE = Path(__file__).parents[2] / "examples" / "service"


@pytest.fixture
async def http(app):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "api:app", "--port", str(port)]
    with subprocess.Popen(command, cwd=SERVICE, env=app.env) as server:

        async def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return (await http.get("/openapi.json")).raise_for_status()

        try:
            await app.start(app=str(SERVICE / "support.py"))
            async with httpx.AsyncClient(
                base_url=f"http://127.0.0.1:{port}",
                headers={"X-Tenant": "acme", "X-User": "ana"},
                timeout=60,
                trust_env=False,
            ) as http:
                await eventually(is_up)
                yield http
        finally:
            server.kill()


@pytest.mark.slow
async def test_the_service_starts_runs_and_takes_each_tenants_approvals(http, run_id):
    ticket, globex = f"/tickets/{run_id}", {"X-Tenant": "globex"}

    async def inbox(**options):
        found = (await http.get("/requests", **options)).json()["requests"]
        return [request for request in found if request["root_id"].endswith(run_id)]

    async def outcome(**options):
        return (await http.get(ticket, **options)).json().get("output")

    assert (await http.get(ticket)).status_code == 404
    for headers in ({}, {}, globex):
        started = await http.put(ticket, json={"text": "I was charged twice"}, headers=headers)
        assert started.status_code == 202
    assert (await eventually(lambda: outcome(headers=globex))).endswith("approved by policy.")

    [request] = await eventually(inbox)
    assert request["prompt"] == "Refund $120.00 for order A-17?"
    assert (await http.get(ticket)).json() == {"status": "waiting", "requests": [request]}
    assert await inbox(headers=globex) == []

    url, half = f"{ticket}/requests/{request['id']}", {"ok": True, "arguments": {"amount": 60}}
    assert (await http.post(url, json=half, headers=globex)).status_code == 409
    assert (await http.post(url, json={"ok": "yes"})).status_code == 422
    assert (await http.post(url, json=half)).json() == {"outcome": "accepted"}
    again = await http.post(url, json={"ok": False})
    assert again.status_code == 409 and "already answered by ana" in again.json()["detail"]
    assert (await eventually(outcome)).endswith("Refunded $60.00 for order A-17, approved by ana.")
