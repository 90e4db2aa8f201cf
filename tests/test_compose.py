"""What can be checked of the Compose stack without a Docker engine."""

import asyncio
import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

import batonpass
from batonpass.worker.devserver.binary import temporal_binary
from batonpass.worker.devserver.server import DYNAMIC_CONFIG, RETENTION, embedded_server
from tests import haste
from tests.otlp import Receiver
from tests.processes import free_port
from tests.waiting import eventually

ROOT = Path(__file__).parent.parent
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = COMPOSE["services"]
WORKER = SERVICES["worker"]
JOBS = {"schema", "namespace"}


def mounts(service):
    """Each volume's source, by its path in the container."""
    return {volume.split(":")[1]: volume.split(":")[0] for volume in service.get("volumes", [])}


def test_every_image_is_pinned_to_a_release():
    images = [service["image"] for service in SERVICES.values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE)
    assert [image for image in images if not re.search(r":\d+\.\d+", image)] == []


def test_the_schema_is_of_the_servers_version():
    version = SERVICES["temporal"]["image"].removeprefix("temporalio/server:")
    assert SERVICES["schema"]["image"] == f"temporalio/admin-tools:{version}"


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {str(port).split(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", sorted(SERVICES.keys() - JOBS))
def test_a_lasting_service_has_a_health_check(name):
    assert SERVICES[name]["healthcheck"]["test"][0] == "CMD"


def test_mounted_files_exist():
    sources = {source for service in SERVICES.values() for source in mounts(service).values()}
    files = sources - COMPOSE["volumes"].keys()
    files |= {f".{SERVICES[job]['entrypoint'][-1]}" for job in JOBS}
    assert [file for file in files if not (ROOT / file).exists()] == []


def test_data_outlives_the_containers():
    ledger = Path(WORKER["environment"]["BATONPASS_DEMO_LEDGER"])
    assert mounts(WORKER)[str(ledger.parent)] in COMPOSE["volumes"]
    assert mounts(SERVICES["postgres"])["/var/lib/postgresql/data"] in COMPOSE["volumes"]


def test_the_server_has_the_embedded_servers_settings():
    path = SERVICES["temporal"]["environment"]["DYNAMIC_CONFIG_FILE_PATH"]
    settings = yaml.safe_load((ROOT / f".{path}").read_text())
    values = {key: entry["value"] for key, [entry] in settings.items()}
    assert values | haste.SERVER_SETTINGS == DYNAMIC_CONFIG | {"limit.maxIDLength": 255}


def test_the_workers_store_is_created():
    store = urlsplit(WORKER["environment"]["BATONPASS_STORE"])
    sql = (ROOT / "deploy/databases.sql").read_text()
    assert f"CREATE USER {store.username} PASSWORD '{store.password}';" in sql
    assert f"CREATE DATABASE {store.path[1:]} OWNER {store.username};" in sql


def test_the_worker_is_not_root():
    last_stage = DOCKERFILE.rpartition("\nFROM ")[2]
    assert int(re.findall(r"^USER (\S+)", last_stage, re.MULTILINE)[-1]) > 0
    assert "user" not in WORKER


def test_the_worker_can_be_scaled():
    assert not WORKER.keys() & {"container_name", "ports", "network_mode"}


def test_the_worker_is_given_time_to_drain():
    assert int(WORKER["stop_grace_period"].removesuffix("s")) > 30


@pytest.mark.slow
async def test_the_workers_command_and_environment_serve_the_demo(
    temporal_address, postgres_url, tmp_path
):
    async def is_healthy():
        assert worker.poll() is None
        check = [here(word) for word in WORKER["healthcheck"]["test"][1:]]
        done = await asyncio.to_thread(subprocess.run, check, env=environment, capture_output=True)
        return done.returncode == 0

    def here(text):
        """Only what belongs to the containers' network and disks is changed."""
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    with Receiver() as jaeger:
        places = {
            "temporal:7233": temporal_address,
            "postgresql://batonpass:batonpass@postgres:5432/batonpass": postgres_url,
            "http://jaeger:4318": jaeger.url,
            "/data": str(tmp_path),
            "8081": str(free_port()),
        }
        environment = {name: here(text) for name, text in WORKER["environment"].items() if text}
        environment |= {"PATH": sysconfig.get_path("scripts"), "HOME": str(tmp_path)}
        command = [here(word) for word in WORKER["command"]]
        worker = subprocess.Popen(command, env=environment, cwd=tmp_path)
        try:
            await eventually(is_healthy, timeout=90)
            client = await batonpass.Client.connect(temporal_address, store=postgres_url)
            run = await client.start("Support", "I was charged twice for order A-1042.")
            await run.approve((await run.wait())[0].id)
            assert (await run.result()).status == "done"
            worker.terminate()
            assert await asyncio.to_thread(worker.wait) == 0
        finally:
            worker.kill()
            worker.wait()
    assert (tmp_path / "ledger.db").exists()
    assert "execute_tool refund" in {span.name for span in jaeger.spans}
    assert jaeger.received["/v1/metrics"] == []


def test_the_image_has_every_extra_for_users():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    installed = re.search(r"/source\[(.+)\]", DOCKERFILE)[1].split(",")
    assert set(installed) == project["optional-dependencies"].keys() - {"dev"}


async def test_the_namespace_job_sets_the_retention_and_can_run_again(tmp_path):
    async with embedded_server() as server:
        environment = {
            "PATH": f"{(await temporal_binary()).parent}{os.pathsep}{os.defpath}",
            "HOME": str(tmp_path),
            "TEMPORAL_ADDRESS": server.address,
            "TEMPORAL_NAMESPACE": "fresh",
        }
        for _ in range(2):
            script = ROOT / "deploy/namespace.sh"
            job = await asyncio.create_subprocess_exec("sh", script, env=environment)
            assert await job.wait() == 0

        service = (await Client.connect(server.address)).workflow_service
        namespace = await service.describe_namespace(DescribeNamespaceRequest(namespace="fresh"))
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == RETENTION
