"""`Run`: a handle on one run, or on one agent inside it."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, Generic, Protocol, Self

from temporalio.common import RawValue

from batonpass.client import recovery
from batonpass.client.core import commands
from batonpass.client.core.connection import Connection
from batonpass.client.core.conversations import IfMovedOn
from batonpass.client.core.jobs import deliver_result
from batonpass.client.core.lookup import describe, found
from batonpass.client.core.origins import origin_of_run
from batonpass.client.core.replayer import checkpoint_of
from batonpass.client.core.requests import deliver_answer, open_requests
from batonpass.client.core.results import result_of_run
from batonpass.client.core.waiting import wait_for_requests
from batonpass.client.events.stream import stream
from batonpass.store.files import readable, store_files
from batonpass.store.segments import read_transcript
from batonpass.types.approvers import Person
from batonpass.types.artifacts import Artifact
from batonpass.types.budget import Budget
from batonpass.types.control import Addressed, Once, Receipt, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.events import Event
from batonpass.types.files import File
from batonpass.types.jobs import Delivery
from batonpass.types.listing import RunOrigin
from batonpass.types.messages import Entry
from batonpass.types.requests import Answer, Request
from batonpass.types.result import OutputT, Result, Status


class Named(Protocol):
    """An `Agent`, which a service need not import."""

    name: str
    output_type: Any


class Run(Generic[OutputT]):
    """A handle on a run, or on a child inside one. Get it from `Client.start` or `Client.get`."""

    def __init__(
        self,
        client: Connection,
        id: str,
        output_type: Any = None,
        address: commands.Address | None = None,
    ) -> None:
        self.id = id
        """What `Client.get` takes to give this run again. It is Temporal's workflow id."""
        self._output_type = output_type
        self.client: Any = client
        """The `Client` that this handle came from."""
        self.handle = client.temporal.get_workflow_handle(id, result_type=RawValue)
        """Temporal's own handle on the workflow."""
        self._address = address

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def result(self) -> Result[OutputT]:
        """Wait for the end. Raises `RunFailed` if it failed, was cancelled or was terminated."""
        if (await self._where()).position:
            raise Refused(f"{self.id} is a child; its outcome is among its parent's tasks.")
        return await result_of_run(self.client, self.handle, self._output_type)

    async def wait(
        self, timeout: float | None = None, *, besides: Collection[str] = ()
    ) -> list[Request]:
        """The open requests, once there are any; or none, once the run has ended or is idle.

        `besides` holds the ids of requests not to wait for. Raises `TimeoutError` after `timeout`.
        While no worker is up, as in a deploy, it goes on waiting.
        """
        async with asyncio.timeout(timeout):
            return await wait_for_requests(self.client, self.handle, self._where, besides)

    async def status(self) -> Status:
        """This agent's state, usage, tasks and decisions, as they are now. It needs a worker."""
        return await commands.status(self.client, await self._where())

    async def origin(self) -> RunOrigin:
        """The root's id, label, user and metadata, to check who may see it. It needs no worker."""
        return await origin_of_run(self.client, (await self._where()).root_id)

    async def pending(self, *, person: Person | None = None) -> list[Request]:
        """The open requests of this agent and all under it. It needs no worker.

        With `person`, only those that this person may answer and has not answered yet.
        """
        requests = await open_requests(self.client, await self._where())
        return [each for each in requests if person is None or each.waits_for(person)]

    async def children(self) -> "list[Run[Any]]":
        """The agents directly under this one, whether running, parked or closed."""
        address = await self._where()
        return [
            Run(self.client, task.run_id, address=address.below(task.number))
            for task in (await self.status()).tasks
        ]

    async def approve(
        self,
        request_id: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        always: bool = False,
        reason: str | None = None,
        by: str | None = None,
        person: Person | None = None,
    ) -> Receipt:
        """Say yes to a request. Raises `Refused` if the answer does not count.

        `arguments` replace those of the call that they name. With `always`, the tool's other calls
        in this run are approved too. `by` and `reason` are recorded with the decision.

        A request with approvers needs `person`, for whom the answer is then signed. If it needs
        more people still, the receipt has the `request` and no `decision`.
        """
        return await self._answer(
            person, id=request_id, ok=True, arguments=arguments, always=always, reason=reason, by=by
        )

    async def reject(
        self,
        request_id: str,
        reason: str | None = None,
        *,
        always: bool = False,
        by: str | None = None,
        person: Person | None = None,
    ) -> Receipt:
        """Say no to a request. The model reads `reason`. `always` covers the tool's other calls."""
        return await self._answer(
            person, id=request_id, ok=False, always=always, reason=reason, by=by
        )

    async def answer(
        self,
        request_id: str,
        data: Any,
        *,
        reason: str | None = None,
        by: str | None = None,
        person: Person | None = None,
    ) -> Receipt:
        """Answer a question, or a tool that asked for input.

        A choice is recognised whatever its letter case, surrounding space or Unicode form.
        """
        return await self._answer(person, id=request_id, ok=True, data=data, reason=reason, by=by)

    async def _answer(self, person: Person | None, **fields: Any) -> Receipt:
        answer = commands.build(Answer, key=uuid.uuid4().hex, **fields)
        return await deliver_answer(self.client, (await self._where()).root_id, answer, person)

    async def deliver(self, name: str, data: Any) -> Receipt:
        """Give the result of the outside job for which a tool returned `ctx.defer(name)`.

        It is safe to repeat, and may come before the tool has returned. Raises `Refused` if the
        job has expired or has another result, or if the run has ended without this one.
        """
        delivery = commands.build(Delivery, name=str(name), data=data)
        return await deliver_result(self.client, (await self._where()).root_id, delivery)

    async def send(
        self,
        text: str,
        *,
        files: Sequence[File] = (),
        wake: bool = True,
        withdraw: bool = False,
        id: str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """Leave a message, which is read before the agent's next turn.

        Without `wake`, an idle agent stays idle. `withdraw` rejects the open requests of the
        agent and those under it. A second message with one `id` is dropped. With `files`, the
        text may be empty.
        """
        fields = {"wake": wake, "withdraw": withdraw, "id": id or uuid.uuid4().hex, "by": by}
        stored = await store_files(self.client.store, files)
        return await self._command("send", commands.build(Send, text=text, files=stored, **fields))

    async def spawn(
        self,
        agent: str | Named,
        input: str | None = None,
        *,
        files: Sequence[File] = (),
        task_id: str | None = None,
        budget: Budget | None = None,
    ) -> "Run[Any]":
        """Start a long-lived agent under this one, within its budget."""
        command = commands.build(
            Spawn,
            agent=getattr(agent, "name", agent),
            input=(input or None) if files else input,
            files=await store_files(self.client.store, files),
            task_id=task_id or f"spawn-{uuid.uuid4().hex[:8]}",
            budget=budget or Budget(),
        )
        receipt = await self._command("spawn", command)
        address = commands.Address((await self._where()).root_id, tuple(receipt.position))
        return Run(self.client, receipt.run_id or "", address=address)

    async def interrupt(self) -> Receipt:
        """Stop what the agent is doing. It goes idle, and keeps its unread messages."""
        return await self._command("interrupt", Once(id=uuid.uuid4().hex))

    async def close(self) -> Receipt:
        """Interrupt the agent and end it, those under it first. Closing twice does nothing more."""
        return await self._command("close", Addressed())

    async def _command(self, name: str, command: Addressed) -> Receipt:
        return await commands.route(self.client, await self._where(), name, command)

    async def cancel(self, reason: str = "") -> None:
        """Stop the whole tree, leaves first. Results so far are kept, for a retry.

        `reason` is shown in the `ended` event and in `RunFailed`. Temporal keeps it unencrypted.
        """
        await describe(self.handle)  # Raises if one of the user's own workflows has the id.
        with found(self.id):
            await self.handle.cancel(reason=reason)

    async def retry(
        self,
        *,
        model: str | None = None,
        budget: Budget | None = None,
        if_moved_on: IfMovedOn = "warn",
    ) -> Self:
        """Continue a failed, cancelled, terminated or incomplete run, repeating nothing.

        `model` overrides every agent's, and the fields of `budget` replace the root's. If the run's
        conversation has moved on, a later run may have done its work. That is logged as a warning
        or, with `if_moved_on="refuse"`, raises `Refused`.
        """
        await recovery.retry(
            self.client, self.id, model=model, budget=budget, if_moved_on=if_moved_on
        )
        return self

    async def fork(
        self,
        at: int,
        *,
        id: str | None = None,
        model: str | None = None,
        message: str | None = None,
    ) -> "Run[OutputT]":
        """Start a new run that has the turns before turn `at`, and takes that one afresh."""
        id = await recovery.fork(self.client, self.id, at, id=id, model=model, message=message)
        return Run(self.client, id, self._output_type, commands.Address(id))

    async def export(self, path: str | PathLike[str], *, park: bool = False) -> None:
        """Write the whole tree to a file, for `Client.resume` and `batonpass replay`.

        With `park`, a run that waits for a person or a message is stopped first, so that the file
        holds all of its work. That needs a worker.
        """
        await recovery.export(self.client, self.id, path, park=park)

    async def transcript(self) -> list[Entry]:
        """This agent's messages so far. It needs no worker."""
        state = await checkpoint_of(self.client, self.id)
        return await read_transcript(self.client.store, state.transcript)

    async def artifacts(self) -> list[Artifact]:
        """Every version of this agent's artifacts so far, oldest first. It needs no worker."""
        return readable(self.client.store, (await checkpoint_of(self.client, self.id)).artifacts)

    def events(
        self, after: str | None = None, *, follow: bool = True
    ) -> AsyncGenerator[Event, None]:
        """What happens in the tree, from its start or from the event whose id is `after`.

        Without `follow`, only what has happened so far.
        """
        return stream(self.client, self.id, after, follow=follow, address=self._address)

    async def _where(self) -> commands.Address:
        if self._address is None:
            self._address = await commands.locate(self.client, self.id)
        return self._address
