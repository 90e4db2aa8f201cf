"""`Client`: how a service starts runs and finds them."""

import builtins
import os
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, TypedDict, Unpack

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic import ValidationError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from batonpass.client import recovery
from batonpass.client.core import ids
from batonpass.client.core.commands import Address
from batonpass.client.core.connection import Connection, connect
from batonpass.client.core.conversations import IfMovedOn, messages_of
from batonpass.client.core.launching import launch
from batonpass.client.core.lookup import describe
from batonpass.client.core.saying import Saying, open_run_of
from batonpass.client.groups import current_group
from batonpass.client.run import Named, Run
from batonpass.client.search import finding
from batonpass.client.search.audit import AuditFilters, find_entries
from batonpass.client.search.spending import total_usage
from batonpass.store import Pruned, Store
from batonpass.store.files import load_file, store_artifacts, store_files
from batonpass.store.prompts import load_prompt
from batonpass.types.approvers import Person
from batonpass.types.artifacts import Artifact
from batonpass.types.audit import AuditEntry
from batonpass.types.base import explain
from batonpass.types.budget import Budget
from batonpass.types.control import Send
from batonpass.types.errors import Refused
from batonpass.types.events import TurnEnded
from batonpass.types.files import Attachment, File
from batonpass.types.listing import Page, RunInfo
from batonpass.types.messages import Message
from batonpass.types.prompts import Prompt
from batonpass.types.requests import Request, RequestKind
from batonpass.types.start import RunInput
from batonpass.types.usage import UsageKey, UsageReport


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `Client.start`, `Client.spawn` and `Client.say`."""

    id: str | None
    """Starting twice with one id gives the same run. By default it is random."""
    files: Sequence[File]
    metadata: Mapping[str, Any]
    """JSON for tools, instructions and hooks, as `ctx.metadata`. Models never see it."""
    artifacts: Mapping[str, Any] | Sequence[Artifact]
    """Named values that the run starts with."""
    budget: Budget
    """Limits for the whole tree of agents."""
    conversation_id: str | None
    """The conversation to continue. The model sees the messages of its earlier runs."""
    user: str | None
    """Whose long-term memory to use."""
    label: str | None
    """A text, such as a tenant's name, by which to find the run and its requests."""
    priority: int | None
    """From 1, which is served first, to 5, when work is queued. By default it is 3."""
    group: str | None
    """Ties several runs together in lists and traces."""
    model: str | None
    """The model for agents that name none, as `PROVIDER:NAME`."""
    model_override: str | None
    """The model for every agent, whatever it names."""
    output_type: Any
    """The type to read `result.output` as. It does not change what the agent answers."""
    stream: bool
    """Add `text_delta` and `text_reset` to the events, while each agent's model writes."""


class Client(Connection):
    """Starts runs and finds them. Make one for each process, with `Client.connect`."""

    @classmethod
    async def connect(
        cls,
        address: str | None = None,
        *,
        task_queue: str | None = None,
        store: str | None = None,
        **options: Any,
    ) -> Self:
        """Connect to Temporal, and to the store whose URL is `store`.

        Whatever is left out comes from the environment. `options` go to Temporal's client.
        """
        opened = Store(store)
        return cls(await connect(address, opened, **options), task_queue, opened)

    async def start(
        self, agent: str | Named, input: str, **options: Unpack[StartOptions]
    ) -> Run[Any]:
        """Start a run. If one has this id, running or ended, that one is returned instead."""
        return await self._start(agent, {"input": input, **options})

    async def spawn(
        self, agent: str | Named, input: str | None = None, **options: Unpack[StartOptions]
    ) -> Run[Any]:
        """Start a long-lived agent: after each answer it is idle, until it is sent a message."""
        return await self._start(agent, {"input": input, "long_lived": True, **options})

    async def say(self, agent: str | Named, text: str, **options: Unpack[StartOptions]) -> Run[Any]:
        """Say this in the conversation `conversation_id`, and give the run that will answer it.

        That is the conversation's open run, or else a new run of `agent`. Here `id` names the
        message, so that a repeated call says it once. `files` go with the text, and the other
        options are for a new run.
        """
        fields: dict[str, Any] = {**options, "input": text}
        fields["input_id"] = fields.pop("id", None) or uuid.uuid4().hex
        output_type = _output_type(agent, fields)
        if not (conversation_id := fields.get("conversation_id")):
            raise Refused("Saying something needs a conversation_id.")
        start = await self._input(agent, fields)
        try:
            message = Send(text=text, files=start.files, id=fields["input_id"], reopen=True)
        except ValidationError as error:
            raise Refused(f"This cannot be said: {explain(error)}") from None
        id = await Saying(self, conversation_id, message, start).deliver()
        return Run(self, id, output_type, Address(id))

    def get(self, id: str, *, output_type: Any = None) -> Run[Any]:
        """The run, or the child, with this id. Nothing is looked up until it is used."""
        return Run(self, ids.checked(id), output_type)

    async def pending(
        self,
        *,
        agent: str | None = None,
        kind: RequestKind | None = None,
        label: str | Sequence[str] | None = None,
        person: Person | None = None,
        limit: int = finding.DEFAULT_LIMIT,
        page: str | None = None,
    ) -> Page[Request]:
        """The open requests of at most `limit` runs, newest run first. It needs no worker.

        `agent` is the one that asks, at any depth. `person` leaves only the requests that this
        person may answer and has not answered yet. Here and in `list` and `audit`, `label` may be
        a list, of which a run must have one.
        """
        return await finding.find_requests(self, agent, kind, label, person, limit, page)

    async def list(
        self,
        *,
        limit: int = finding.DEFAULT_LIMIT,
        page: str | None = None,
        **filters: Unpack[finding.RunFilters],
    ) -> Page[RunInfo]:
        """Runs, the open ones first. `children`, `root` or `task` brings in their children."""
        return await finding.find_runs(self, filters, limit, page)

    async def audit(
        self,
        *,
        oldest_first: bool = False,
        limit: int = finding.DEFAULT_LIMIT,
        page: str | None = None,
        **filters: Unpack[AuditFilters],
    ) -> Page[AuditEntry]:
        """At most `limit` entries of the audit trail, newest first. It reads only the store.

        The filters are `since` (inclusive), `until` (exclusive), `run` (a root's id), `label`,
        `tool` and `person` (an id). Workers write the trail if they have `Plugin(audit=True)`.
        """
        return await find_entries(self.store, filters, oldest_first, limit, page)

    async def usage(
        self,
        *,
        by: UsageKey | Sequence[UsageKey] = "model",
        label: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> UsageReport:
        """Total the tokens and cost of the model calls in all runs that Temporal retains.

        `by` is "label", "agent", "model" or "day", or a list of them. `since` and `until` choose
        turns by when they ended. This reads every history of the period, and needs no worker.
        """
        return await total_usage(self, by, label, since, until)

    async def conversation(self, id: str, *, before: str | None = None) -> builtins.list[Message]:
        """The messages of the conversation that runs were given as `conversation_id`, oldest first.

        A run adds its messages when it ends or goes idle. An unknown id gives an empty list. This
        reads the store, so it needs no worker and works after the runs' retention has passed.
        `before` is the id of one of its runs, and leaves only what came before that run.
        """
        return await messages_of(self, id, before)

    async def open_run(self, conversation_id: str) -> Run[Any] | None:
        """The conversation's run that has not ended, if there is one. It needs no worker."""
        id = await open_run_of(self, conversation_id)
        return Run(self, id, None, Address(id)) if id else None

    async def read_file(self, file: Attachment) -> File:
        """One of the `files` of an event or a message, or an artifact's `file`, with its bytes."""
        data = await load_file(self.store, file)
        return File(name=file.name, data=data, media_type=file.media_type)

    async def read_prompt(self, turn: TurnEnded) -> Prompt | None:
        """The instructions and tools of a `turn_ended` event. None unless its worker kept them."""
        return await load_prompt(self.store, turn.prompt_key)

    async def resume(
        self,
        path: str | os.PathLike[str],
        *,
        id: str | None = None,
        model: str | None = None,
        budget: Budget | None = None,
        if_moved_on: IfMovedOn = "warn",
    ) -> Run[Any]:
        """Go on with a run that was exported to a file. The options are those of `Run.retry`."""
        return self.get(
            await recovery.resume(
                self, path, id=id, model=model, budget=budget, if_moved_on=if_moved_on
            )
        )

    async def prune(
        self, *, older_than: timedelta = timedelta(days=1), dry_run: bool = False
    ) -> Pruned:
        """Delete the stored payloads that no run in this namespace needs, sparing recent ones."""
        return await recovery.prune(self, older_than, dry_run)

    async def _start(self, agent: str | Named, fields: dict[str, Any]) -> Run[Any]:
        id = ids.checked_or_new(fields.pop("id", None))
        output_type = _output_type(agent, fields)
        start = await self._input(agent, fields)
        try:
            await launch(self, id, start, WorkflowIDReusePolicy.REJECT_DUPLICATE)
        except WorkflowAlreadyStartedError:
            # Raises if one of the user's own workflows has the id.
            await describe(self.temporal.get_workflow_handle(id))
        return Run(self, id, output_type, Address(id))

    async def _input(self, agent: str | Named, fields: dict[str, Any]) -> RunInput:
        carrier: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(carrier)
        fields |= {
            "agent": getattr(agent, "name", agent),
            "group": fields.get("group") or current_group.get(),
            "traceparent": carrier.get("traceparent"),
            "private": self.store.keys is not None,
        }
        try:
            if isinstance(artifacts := fields.get("artifacts"), Mapping):
                fields["artifacts"] = [Artifact.of(*each) for each in artifacts.items()]
            fields["files"] = await store_files(self.store, fields.get("files") or [])
            run_input = RunInput(**fields)
            run_input.artifacts = await store_artifacts(self.store, run_input.artifacts)
        except ValueError as error:
            raise Refused(f"The run cannot start: {explain(error)}") from None
        return run_input


def _output_type(agent: str | Named, fields: dict[str, Any]) -> Any:
    """Takes the option out of `fields`, since it stays with the client."""
    return fields.pop("output_type", None) or getattr(agent, "output_type", None)
