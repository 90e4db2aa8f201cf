import asyncio
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.processes import BATONPASS

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


@asynccontextmanager
async def serving(app, *words, **env):
    command = [*BATONPASS, "serve", *words, "--host", "127.0.0.1", "--port", "0"]
    server = await asyncio.create_subprocess_exec(
        *command, cwd=app.folder, env=app.env | env, stderr=asyncio.subprocess.PIPE
    )
    try:
        url = (await server.stderr.readline()).decode().removeprefix("Serving at ").strip()
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
            yield http
    finally:
        server.terminate()
        assert b"Traceback" not in (await server.communicate())[1]
    assert server.returncode == 0


async def test_it_serves_this_machine_and_stops_with_a_stream_open(app, run_id):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as viewer:
        async with serving(app) as http:
            await http.post("/api/runs", json={"agent": "Chat", "input": "Hello", "id": run_id})
            assert (await http.get("/api/runs", headers={"Host": "x.example"})).status_code == 403
            asked = http.build_request("GET", f"/api/runs/{run_id}/events")
            stream = await viewer.send(asked, stream=True)
        assert stream.status_code == 200
        await stream.aread()


async def test_it_says_why_it_cannot_start(app, cli):
    app.write("agents = []", "empty.py")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        causes = {
            ("--host", "192.0.2.1"): "only a loopback address",
            ("--port", str(taken.getsockname()[1])): "already in use",
            ("empty.py",): "must set `app",
        }
        results = await asyncio.gather(*(cli("serve", *words) for words in causes))
    for done, cause in zip(results, causes.values(), strict=True):
        assert done.returncode == 1 and cause in done.stderr


async def test_the_compose_service_asks_for_its_password(app):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["web"]
    assert service["command"][:2] == ["batonpass", "serve"]
    words = [f"{ROOT}{service['command'][2]}", *service["command"][3:]]
    async with serving(app, *words, BATONPASS_WEB_PASSWORD="open sesame") as http:
        assert (await http.get("/health")).is_success
        for auth in (None, ("ana", "wrong")):
            refused = await http.get("/api/audit", auth=auth)
            assert refused.headers["www-authenticate"].startswith("Basic")
        assert (await http.get("/api/audit", auth=("ana", "open sesame"))).is_success
