"""Connecting to Temporal, with the SDK's own settings from the environment and its config file."""

import os
import re
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from batonpass.store import Store
from batonpass.store.converter import data_converter
from batonpass.store.settings import setting
from batonpass.types.base import explain
from batonpass.types.errors import BatonpassError, ConfigError

DEFAULT_ADDRESS = "127.0.0.1:7233"
# The SDK gives the cause of a failed connection only as text.
REFUSALS = {
    "Unauthenticated|PermissionDenied": "refuses these credentials. Check TEMPORAL_API_KEY.",
    "InvalidCertificate": "has a certificate that is not trusted. "
    "Check TEMPORAL_TLS_SERVER_CA_CERT_PATH and TEMPORAL_TLS_SERVER_NAME.",
}


class Unreachable(BatonpassError):
    """No Temporal server answers."""


class Connection:
    """What the parts of the client work with: Temporal, a task queue and the store."""

    def __init__(self, temporal: Client, task_queue: str | None, store: Store) -> None:
        self.temporal = temporal
        # A value from an env file that was saved on Windows ends in a carriage return.
        self.task_queue = (
            task_queue or os.environ.get("BATONPASS_TASK_QUEUE", "")
        ).strip() or "batonpass"
        self.store = store

    async def has_worker(self, task_queue: str | None = None) -> bool:
        """Whether a worker has polled lately. The server remembers one for a few minutes."""
        found = await self.temporal.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=self.temporal.namespace,
                task_queue=TaskQueue(name=task_queue or self.task_queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
        )
        return bool(found.pollers)


def _settings() -> dict[str, Any]:
    environment = {name: setting(name) for name in os.environ}
    try:
        return dict(ClientConfig.load_client_connect_config(override_env_vars=environment))
    except Exception as error:
        raise ConfigError(f"Temporal's settings cannot be read: {explain(error)}") from None


def configured_address() -> str | None:
    return _settings().get("target_host") or None


async def connect(address: str | None, store: Store, **options: Any) -> Client:
    settings = _settings() | options
    configured = settings.pop("target_host", None)
    address = (address or configured or DEFAULT_ADDRESS).strip()
    base = filter(None, [settings.pop("data_converter", None)])
    try:
        client = await Client.connect(
            address, data_converter=data_converter(store, *base), **settings
        )
    except (RuntimeError, ValueError) as error:
        for pattern, complaint in REFUSALS.items():
            if re.search(pattern, str(error)):
                raise ConfigError(f"The Temporal server at {address} {complaint}") from None
        detail = "" if "refused" in str(error).lower() else f" ({error})"
        raise Unreachable(
            f"No Temporal server answers at {address}{detail}. "
            "Start one with `batonpass server`, or set TEMPORAL_ADDRESS."
        ) from None
    if not settings.get("lazy"):
        await _check_namespace(client, address)
    return client


async def _check_namespace(client: Client, address: str) -> None:
    """Without this check, a wrong namespace would look like a run that does not exist."""
    try:
        asked = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(asked)
    except RPCError as error:
        # Other errors are ignored, since the server may refuse only this one call.
        if error.status == RPCStatusCode.NOT_FOUND:
            raise ConfigError(
                f"The Temporal server at {address} has no namespace {client.namespace!r}. "
                "Create it, or correct TEMPORAL_NAMESPACE."
            ) from None
