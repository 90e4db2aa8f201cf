"""What can be checked of the Compose stack without a Docker engine."""

import asyncio
import os
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from batonpass.worker.binary import temporal_binary
from batonpass.worker.server import DYNAMIC_CONFIG, RETENTION, embedded_server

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
    assert values == DYNAMIC_CONFIG | {"limit.maxIDLength": 255}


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


def test_the_health_check_asks_the_workers_ready_port():
    port = WORKER["command"][WORKER["command"].index("--ready-port") + 1]
    assert f"http://127.0.0.1:{port}/ready" in WORKER["healthcheck"]["test"][-1]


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
