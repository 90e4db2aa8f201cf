"""Sending commands to any agent in a tree, whether it has an open workflow or is parked."""

import asyncio
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ValidationError
from temporalio.client import (
    WorkflowExecutionDescription,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from batonpass.client.core import keys
from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import NoWorker, describe, is_open, query, root_of
from batonpass.client.core.workflow import as_left
from batonpass.types.base import Wire, explain
from batonpass.types.control import Addressed, Receipt, Spawn
from batonpass.types.errors import Refused, RunNotFound
from batonpass.types.payloads import W, pack, unpack
from batonpass.types.result import Status

UPDATE_TIMEOUT = timedelta(seconds=8)
"""Longer than it takes the server to give up on a worker that was killed."""
UPDATE_ATTEMPTS = 10
UPDATES_AT_ONCE = 5
"""This limit is for one run. At eleven updates at once, the server aborts them all."""
ROUTE_ATTEMPTS, ROUTE_PAUSE_SECONDS = 50, 0.02

_SLOTS: WeakValueDictionary[tuple[Connection, str], asyncio.Semaphore] = WeakValueDictionary()


@dataclass(frozen=True)
class Address:
    """Where an agent is: its root, and the task numbers from there down."""

    root_id: str
    position: tuple[int, ...] = ()

    def below(self, number: int) -> "Address":
        return Address(self.root_id, (*self.position, number))


class Ended(Refused):
    """The workflow has closed."""


def build(kind: type[W], **fields: Any) -> W:
    try:
        return kind(**fields)
    except ValidationError as error:
        raise Refused(explain(error)) from None


async def locate(client: Connection, id: str) -> Address:
    handle = client.temporal.get_workflow_handle(id)
    try:
        return Address(*await root_of(handle, client.temporal.data_converter))
    except RunNotFound:
        # A child that has yet to start, or has been parked past retention, is only in its parent.
        if path := re.fullmatch(r"(.+)/\d+-[^/]+", id):
            with suppress(RunNotFound):
                parent = await locate(client, path[1])
                for task in (await status(client, parent)).tasks:
                    if task.run_id == id:
                        return parent.below(task.number)
        raise


async def deliver(
    client: Connection,
    run_id: str,
    name: str,
    message: Wire,
    described: WorkflowExecutionDescription | None = None,
    id_prefix: str = "",
) -> Receipt:
    """Send a command as an update, which replies. With no worker up, send it as a signal.

    An update that timed out may still be applied, so every message carries a key.
    `described` spares a caller that has just looked the run up a second look.
    """
    handle, payload = client.temporal.get_workflow_handle(run_id), pack(message)
    for attempt in range(UPDATE_ATTEMPTS):
        if attempt or not described:
            described = await describe(handle)
        if not is_open(described):
            raise Ended(f"Run {run_id} has ended.")
        await keys.check_client(described)
        # A spawn is of little use without its reply, so it waits for a worker that is starting.
        if not (isinstance(message, Spawn) or await client.has_worker(described.task_queue)):
            break
        if client.store.keys:
            await keys.probe_workers(handle)
        try:
            async with _SLOTS.setdefault((client, run_id), asyncio.Semaphore(UPDATES_AT_ONCE)):
                raw = await handle.execute_update(
                    name,
                    payload,
                    id=f"{id_prefix}{uuid.uuid4()}",
                    result_type=RawValue,
                    rpc_timeout=UPDATE_TIMEOUT,
                )
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            break
        except WorkflowUpdateFailedError:
            continue  # The execution closed with the update in flight, perhaps to continue as new.
        except RPCError as error:
            # FAILED_PRECONDITION comes when a signal reaches an execution that is just closing.
            if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION):
                continue
            if error.status in (RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.UNAVAILABLE):
                break  # Other clients' updates have crowded it out.
            raise
        if (receipt := unpack(raw, Receipt)).outcome == "refused":
            raise Refused(receipt.cause)
        return receipt
    try:
        await handle.signal(name, payload)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        raise Ended(f"Run {run_id} has ended.") from None
    return Receipt(outcome="queued")


async def route(client: Connection, address: Address, name: str, command: Addressed) -> Receipt:
    """Pass a command down from the root, to the workflow that is the agent or has its state."""
    run_id, to = address.root_id, list(address.position)
    for attempt in range(ROUTE_ATTEMPTS):
        try:
            receipt = await deliver(client, run_id, name, command.model_copy(update={"to": to}))
        except (Ended, RunNotFound) as error:
            if run_id != address.root_id:
                # It has just stopped, and its parent has yet to hear of that.
                await asyncio.sleep(attempt * ROUTE_PAUSE_SECONDS)
                run_id, to = address.root_id, list(address.position)
                continue
            if name == "close" and isinstance(error, Ended):
                return Receipt()
            raise
        if isinstance(command, Spawn) and receipt.outcome == "queued":
            raise NoWorker(
                f"No worker replied, so {command.agent} will be spawned when one is up. "
                f"To get its handle then, spawn it again with task_id={command.task_id!r}."
            )
        if receipt.outcome != "elsewhere":
            return receipt
        run_id, to = receipt.run_id or run_id, receipt.position
    raise Refused("The agent kept moving between its workflow and its parent. Try again.")


async def status(client: Connection, address: Address) -> Status:
    root = client.temporal.get_workflow_handle(address.root_id)
    if client.store.keys:
        described = await describe(root)
        await keys.check_client(described)
        await keys.check_workers(client.temporal, described)
    top = await query(root, "status", Status, list(address.position))
    if not is_open(await describe(root)):
        tasks = [as_left(task) for task in top.tasks]
        return top.model_copy(update={"state": "closed", "pending": [], "tasks": tasks})
    found = top
    while found.elsewhere:
        handle = client.temporal.get_workflow_handle(found.run_id)
        found = await query(handle, "status", Status, address.position[len(found.position) :])
        if found.state == "closed" and found.run_id == handle.id:
            # A child counts as closed once its parent has taken it back.
            found.state = "running"
    state = "suspended" if top.pending else "running" if found.state == "suspended" else found.state
    return found.model_copy(
        update={"state": state, "pending": top.pending, "decisions": top.decisions}
    )
