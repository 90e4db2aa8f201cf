"""Deleting the stored payloads and files that no retained history or conversation names."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecution
from temporalio.converter import DataConverter

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import found
from batonpass.client.core.records import converter_for, payloads_in, plain, require_decoded
from batonpass.store import Pruned
from batonpass.types.errors import Refused, RunNotFound
from batonpass.types.start import WORKFLOW

_KEY = re.compile(rb"sha256:[0-9a-f]{64}")
_SEGMENT = re.compile(rb'"key": ?"(sha256:[0-9a-f]{64})", ?"count"')


async def prune(client: Connection, older_than: timedelta, dry_run: bool) -> Pruned:
    if older_than < timedelta(0):
        raise Refused("The age of the payloads to prune must not be negative.")
    began = datetime.now(UTC)
    if not dry_run:
        await client.store._drafts.delete_abandoned()
    segments: set[str] = set()
    keep = {key async for key in _needed(client, segments)}
    # A stored part of a transcript may be all that still names a file.
    for segment in segments:
        if await client.store.blobs.has(segment):
            keep |= _keys_in(await client.store.blobs.get(segment))
    keep |= await client.store.conversations.gather(_keys_in)
    return await client.store.blobs.prune(keep, older_than + (datetime.now(UTC) - began), dry_run)


async def _needed(client: Connection, segments: set[str]) -> AsyncIterator[str]:
    """The keys in histories and schedules. Those of transcripts also go into `segments`."""
    temporal = client.temporal
    # Look at every type of workflow, because users' own workflows share our converter.
    async for listed in temporal.list_workflows():
        handle = temporal.get_workflow_handle(listed.id, run_id=listed.run_id)
        with suppress(RunNotFound), found(listed.id):
            async for event in handle.fetch_history_events():
                for key in await _named_in(client, listed, event, segments):
                    yield key
    async for schedule in await temporal.list_schedules():
        with suppress(RunNotFound), found(schedule.id):
            described = await temporal.get_schedule_handle(schedule.id).describe()
            for key in _references(described.raw_description):
                yield key


async def _named_in(
    client: Connection, listed: WorkflowExecution, event: HistoryEvent, segments: set[str]
) -> set[str]:
    keys = _references(event)
    if listed.workflow_type == WORKFLOW:
        # A run's checkpoints name stored parts of its transcript, even from a stored payload.
        converter = converter_for(client, listed.id)
        for payload in payloads_in(event):
            if opened := await _open(client, converter, payload):
                require_decoded(listed.id, event, opened)
                keys |= _references(opened)
                segments.update(key.decode() for key in _SEGMENT.findall(opened.data))
    return keys


async def _open(client: Connection, converter: DataConverter, payload: Payload) -> Payload | None:
    """None for a reference into another store, whose run needs nothing of this one."""
    for key in _references(payload) if payload.external_payloads else ():
        if not await client.store.blobs.has(key):
            return None
    return await plain(converter, payload)


def _references(message: Message) -> set[str]:
    return _keys_in(message.SerializeToString())


def _keys_in(data: bytes) -> set[str]:
    return {key.decode() for key in _KEY.findall(data)}
