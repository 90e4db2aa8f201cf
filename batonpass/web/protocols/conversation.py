"""One customer's conversation with one agent. The protocols reach runs only through here."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, Self

import anyio
from pydantic import ValidationError
from starlette.requests import Request as HttpRequest

from batonpass import Answer, File, NoWorker, Refused, Run
from batonpass.types import Request, Status
from batonpass.web.access import Access, identity_of
from batonpass.web.answering import answer
from batonpass.web.chats import Chat
from batonpass.web.grants import ROLES, Grant
from batonpass.web.problems import Problem, describe_invalid
from batonpass.web.protocols.items import Item, Step, stored_items
from batonpass.web.protocols.view import View
from batonpass.web.sign_in.identity import Identity
from batonpass.web.site import Site, site_of

WAIT_FOR_TASKS = "X-Wait-For-Tasks"
"""With this header, a stream that resumes an agent at rest stays open for its next reply."""

FIRST_LOOK_SECONDS, LAST_LOOK_SECONDS = 0.1, 10
FAILED = "The agent could not finish its reply."
"""All that a customer is told, since the reason may name anything in the run."""
WROTE_INSTEAD = "the user did not answer it, and wrote a message instead"


@dataclass
class Conversation:
    access: Access
    """The app's own access to the chat's label. The customer has no grant."""
    chat: Chat
    id: str
    site: Site
    run: Run[Any] | None = None
    view: View = field(init=False)
    """The customer's view of `run`. It is empty if there is no run."""
    _message_id: str | None = None
    _answered: set[str] = field(default_factory=set)

    @classmethod
    async def open(cls, request: HttpRequest, agent: str, thread_id: str) -> Self:
        """The browser chooses `thread_id`, so it names a conversation only among its person's."""
        site, identity = site_of(request), await identity_of(request)
        chat = next((each for each in await site.chats_of(identity) if each.agent == agent), None)
        if chat is None:
            raise Problem(404, "no_chat", f"There is no chat with {agent!r}.")
        grant = Grant(
            roles=ROLES, labels=[chat.label] if chat.label else [], all_labels=not chat.label
        )
        digest = hashlib.sha256(json.dumps([identity.id, agent, thread_id]).encode()).hexdigest()
        access = Access(await site.client(), identity, [grant])
        self = cls(access, chat, f"chat-{digest[:40]}", site)
        self._turn_to(await self.access.open_run(self.id))
        await self._catch_up()
        return self

    async def is_offered(self, identity: Identity) -> bool:
        """Whether the app still lets this person have the chat. An open stream asks again."""
        offered = await self.site.chats_of(identity)
        return (self.chat.agent, self.chat.label) in [(each.agent, each.label) for each in offered]

    async def earlier_items(self) -> list[Item]:
        """The items of the conversation's earlier runs, which come before the view's."""
        messages = await self.access.conversation(self.id, before=self.run.id if self.run else None)
        return stored_items(self.chat, messages)

    async def say(self, id: str, text: str, files: Sequence[dict[str, str]]) -> None:
        if files and not self.chat.files:
            raise Problem(422, "invalid", "This chat takes no files.")
        if not (text.strip() or files):
            raise Problem(422, "invalid", "The message is empty.")
        try:
            checked = [File.model_validate(each) for each in files]
        except ValidationError as error:
            raise Problem(422, "invalid", f"file: {describe_invalid(error.errors())}") from None
        self._message_id = hashlib.sha256(id.encode(errors="replace")).hexdigest()
        run = await self.access.say(
            self.chat.agent,
            text,
            conversation_id=self.id,
            id=self._message_id,
            files=checked,
            user=self.access.identity.id,
            label=self.chat.label,
            metadata=self.chat.metadata,
            budget=self.chat.budget,
            stream=True,
        )
        if not self.run or self.run.id != run.id:
            self._turn_to(run)
        elif self._unanswered() and not self.has_read:
            # The agent would read no message until these are settled.
            status = None
            with suppress(NoWorker):
                status = await run.status()
            for request in self._unanswered():
                if _holds_up(request, status):
                    await self.answer(request, ok=False, reason=WROTE_INSTEAD)

    @property
    def has_read(self) -> bool:
        """Whether the view has the message that was given to `say`, if one was."""
        ids = (each.message_id for each in self.view.said)
        return self._message_id is None or self._message_id in ids

    def request(self, id: str) -> Request | None:
        """The open request that the customer may answer. None if it is not open any more."""
        request = self.view.requests.get(id)
        if request and not self.view.is_for_customer(request):
            if request.quorum and request.quorum.vote_of(self.view.person):
                return None
            raise Problem(403, "forbidden", "This request is for staff to answer.")
        return request

    async def answer(self, request: Request, **fields: Any) -> None:
        if request.id in self._answered:
            return
        try:
            given = Answer(id=request.id, **fields)
        except ValidationError as error:
            raise Problem(422, "invalid", describe_invalid(error.errors())) from None
        try:
            await answer(self.access, request.root_id, given)
        except Problem as problem:
            if problem.status != 409:  # It was settled meanwhile, and the stream will say how.
                raise
        self._answered.add(request.id)

    @property
    def asking(self) -> list[Step]:
        """The steps that wait for the customer. An answer may still be on its way to a worker."""
        steps = (item for item in self.view.items if isinstance(item, Step))
        asking = (step for step in steps if step.state == "asking")
        return [step for step in asking if step.request and step.request.id not in self._answered]

    @property
    def has_failed(self) -> bool:
        ending = self.view.ending
        return ending is not None and ending.status not in ("done", "cancelled")

    async def stop(self) -> None:
        """Stop the reply. Background tasks go on."""
        if self.run:
            with suppress(Refused):  # It has just ended.
                await self.run.interrupt()

    async def changes(self, *, wait_for_tasks: bool = False) -> AsyncGenerator[None, None]:
        """Yields now, and whenever the view may have changed, until it is the customer's turn."""
        yield
        if not self.run or self.view.ending:
            return
        news = asyncio.Event()
        turns = self.view.turns if wait_for_tasks and not self.view.is_in_turn else -1
        resting = asyncio.create_task(self._until_customers_turn(self.run, news, turns))
        async with aclosing(self.run.events(self.view.last_event_id)) as events:
            reading: asyncio.Future[Any] = asyncio.ensure_future(anext(events, None))
            try:
                while True:
                    await asyncio.wait([reading, resting], return_when=asyncio.FIRST_COMPLETED)
                    if resting.done() or (event := reading.result()) is None:
                        break
                    self.view.add(event)
                    if not event.position or event.type in ("request", "decision", "ended"):
                        news.set()
                    yield
                    reading = asyncio.ensure_future(anext(events, None))
            finally:
                reading.cancel()
                resting.cancel()
                with anyio.CancelScope(shield=True):  # `events` cannot close while it is read.
                    await asyncio.wait([reading, resting])
        if not resting.cancelled():
            status = resting.result()
            turns = self.view.turns
            await self._catch_up()
            self.view.withdraw_draft()
            if status and status.at_rest and self.view.turns == turns:
                self.view.end_stopped_calls()
            yield

    async def _until_customers_turn(
        self, run: Run[Any], news: asyncio.Event, turns: int
    ) -> Status | None:
        """No event says that an agent has come to rest, so this asks whenever events pause."""
        pause = FIRST_LOOK_SECONDS
        while True:
            news.clear()
            await asyncio.sleep(FIRST_LOOK_SECONDS)
            unanswered = self._unanswered()
            if any(_holds_up(request, None) for request in unanswered):
                return None
            if not (news.is_set() or self.view.is_in_turn):
                with suppress(NoWorker):
                    if self._is_customers_turn(status := await run.status(), turns):
                        return status
            try:
                # Not `wait_for`, which in Python 3.11 loses a cancellation that comes with news.
                async with asyncio.timeout(pause):
                    await news.wait()
                pause = FIRST_LOOK_SECONDS
            except TimeoutError:
                pause = min(pause * 2, LAST_LOOK_SECONDS)

    def _is_customers_turn(self, status: Status, turns: int) -> bool:
        still_open = {request.id for request in status.pending}
        unanswered = [each for each in self._unanswered() if each.id in still_open]
        if any(_holds_up(request, status) for request in unanswered):
            return True
        if not status.at_rest or status.state == "closed":
            return False
        return bool(unanswered) or status.state == "idle" or self.view.turns > turns

    def _unanswered(self) -> list[Request]:
        return [step.request for step in self.asking if step.request]

    def _turn_to(self, run: Run[Any] | None) -> None:
        self.run = run
        self.view = View(self.chat, self.access.identity.person, run.id if run else "")

    async def _catch_up(self) -> None:
        if self.run:
            async for event in self.run.events(self.view.last_event_id, follow=False):
                self.view.add(event)


def _holds_up(request: Request, status: Status | None) -> bool:
    """Whether the agent that talks to the customer is known to wait for this request."""
    tasks = status.tasks if status else []
    awaited = [task.number for task in tasks if not (task.background or task.mode == "spawned")]
    return not request.position or request.position[0] in awaited
