"""Executions' histories, decoded so that they can be read with no store and no key."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from temporalio.api.common.v1 import Header, Payload, SearchAttributes
from temporalio.api.history.v1 import HistoryEvent
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import found
from batonpass.sdk_private import ExternalStorageError
from batonpass.types.errors import ConfigError, Refused, RunNotFound
from batonpass.types.payloads import W
from batonpass.types.start import WORKFLOW, RunInput

RETRY_OF = "batonpass.retry_of"
"""The memo in which a retry names the execution that it takes up."""


@dataclass(frozen=True)
class Record:
    """The history of one execution."""

    run_id: str
    execution: str
    """What Temporal calls the run id."""
    events: list[HistoryEvent]

    def all(self, kind: str) -> list[Any]:
        """The attributes of each event of a kind, such as `activity_task_scheduled`."""
        return [attributes_of(event) for event in self.events if kind_of(event) == kind]

    @property
    def start(self) -> Any:
        return attributes_of(self.events[0])

    @property
    def end(self) -> Any:
        return attributes_of(self.events[-1])

    @property
    def status(self) -> str:
        kind = kind_of(self.events[-1]).removeprefix("workflow_execution_")
        ends = ("completed", "failed", "canceled", "terminated", "timed_out", "continued_as_new")
        return kind.replace("canceled", "cancelled") if kind in ends else "running"

    @property
    def previous(self) -> str | None:
        """The execution that this one continues or retries."""
        link = self.start.memo.fields.get(RETRY_OF)
        retried = link and DataConverter.default.payload_converter.from_payload(link)
        return self.start.continued_execution_run_id or retried or None

    def require_root(self, verb: str) -> None:
        if self.start.HasField("parent_workflow_execution"):
            with suppress(ValueError, IndexError):  # A user's workflow may pass anything.
                run_input = read(self.start.input, RunInput)
                if (held := run_input.task or run_input.checkpoint) and held.place:
                    root = held.origin.root_id
                    raise Refused(f"{self.run_id} is a child; {verb} its root, {root}.")


def kind_of(event: HistoryEvent) -> str:
    return (event.WhichOneof("attributes") or "").removesuffix("_event_attributes")


def attributes_of(event: HistoryEvent) -> Any:
    return getattr(event, f"{kind_of(event)}_event_attributes", None)


def read(payloads: Any, kind: type[W]) -> W:
    return kind.model_validate_json(payloads.payloads[0].data)


def message_of(failure: Any) -> str:
    """The message of a failure's innermost cause. The outer ones only say where it passed."""
    while failure.HasField("cause"):
        failure = failure.cause
    converter = DataConverter.default
    error = converter.failure_converter.from_failure(failure, converter.payload_converter)
    return str(getattr(error, "message", error))


def cancel_reason(requested: Any) -> str | None:
    """The reason that a caller gave in a request to cancel. A parent's request has none to show."""
    from_parent = requested.external_workflow_execution.workflow_id
    return None if from_parent else requested.cause or None


def payloads_in(message: Message) -> Iterator[Payload]:
    """The payloads in a message that pass through a data converter."""
    if isinstance(message, Payload):
        yield message
    elif not isinstance(message, SearchAttributes | Header):
        for field, value in message.ListFields():
            if field.message_type and field.message_type.GetOptions().map_entry:
                value = value.values()
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from payloads_in(inner) if isinstance(inner, Message) else ()


def converter_for(client: Connection, run_id: str) -> DataConverter:
    context = WorkflowSerializationContext(namespace=client.temporal.namespace, workflow_id=run_id)
    return client.temporal.data_converter.with_context(context)


@contextmanager
def _retrieving() -> Iterator[None]:
    try:
        yield
    except ExternalStorageError as error:
        cause = error.__cause__ if isinstance(error.__cause__, ConfigError) else error
        raise ConfigError(str(cause)) from None


async def plain(converter: DataConverter, payload: Payload) -> Payload:
    """The payload, fetched from the store if it is a reference, and decrypted."""
    with _retrieving():
        raw: RawValue = (await converter.decode([payload], [RawValue]))[0]
    return raw.payload


async def decode(client: Connection, run_id: str, event: HistoryEvent) -> None:
    """Make an event's payloads plain, in place."""
    for payload in list(payloads_in(event)):
        payload.CopyFrom(await plain(converter_for(client, run_id), payload))
        require_decoded(run_id, event, payload)


def require_decoded(run_id: str, event: HistoryEvent, payload: Payload) -> None:
    """Callers may send a run anything, but what it gives its activities is always JSON."""
    ours = kind_of(event) == "activity_task_scheduled"
    if ours and payload.metadata.get("encoding") != b"json/plain":
        raise ConfigError(
            f"Run {run_id} was written with a payload codec that this client lacks. "
            "Do this from Python, with `Client.connect(data_converter=...)`."
        )


async def fetch(client: Connection, run_id: str, execution: str | None = None) -> Record:
    """The decoded history of an execution, by default the run's latest."""
    handle = client.temporal.get_workflow_handle(run_id, run_id=execution)
    with found(run_id):
        execution = execution or (await handle.describe()).run_id
        history = await client.temporal.get_workflow_handle(
            run_id, run_id=execution
        ).fetch_history()
    record = Record(run_id, execution, list(history.events))
    if (name := record.start.workflow_type.name) != WORKFLOW:
        raise RunNotFound(f"{run_id!r} is a {name} workflow, not a run.")
    for event in record.events:
        await decode(client, run_id, event)
    return record
