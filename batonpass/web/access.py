"""The client as one signed-in person may use it. Routes reach runs only through here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends
from starlette.requests import Request as HttpRequest

from batonpass import Client, ConfigError, Run, RunNotFound
from batonpass.types import AuditEntry, Message, Page, Request, RunInfo, RunOrigin
from batonpass.web.grants import Grant, Role, labels_for
from batonpass.web.guard import IDENTITY
from batonpass.web.problems import Problem, logger, no_run
from batonpass.web.sign_in.identity import Identity
from batonpass.web.site import site_of


@dataclass(frozen=True)
class Access:
    client: Client
    """It checks nothing. Use it only for what a method below has already allowed."""
    identity: Identity
    grants: Sequence[Grant]

    def labels(self, role: Role = "view") -> list[str] | None:
        """The labels for which the person has this role. None stands for all of them."""
        return labels_for(self.grants, role)

    def may(self, role: Role, label: str | None) -> bool:
        labels = self.labels(role)
        return labels is None or label in labels

    def check_may_set(self, option: str) -> None:
        """For an option with which a tenant could pose as another, or lift its own limits."""
        if self.labels("operate") is not None:
            message = f"Setting {option} needs the role operate, for all labels."
            raise Problem(403, "forbidden", message)

    async def run(self, id: str, role: Role = "view") -> Run[Any]:
        """The run or child: 404 unless the person may see it, and 403 if they lack the role."""
        return (await self.run_with_origin(id, role))[0]

    async def run_with_origin(self, id: str, role: Role = "view") -> tuple[Run[Any], RunOrigin]:
        run = self.client.get(id)
        try:
            origin = await run.origin()
        except RunNotFound:
            raise no_run(id) from None
        except ConfigError as error:
            if self.labels() is None:
                raise
            logger.error("The label of %r cannot be read. %s", id, error)
            raise no_run(id) from None
        except Exception:
            # A child that has no workflow is looked for in its parent, and an error from there
            # would admit that the parent exists.
            if parent := id.rpartition("/")[0]:
                try:
                    await self.run(parent)
                except Problem:
                    raise no_run(id) from None
            raise
        if not self.may("view", origin.label):
            raise no_run(id)
        if not self.may(role, origin.label):
            raise Problem(403, "forbidden", f"This needs the role {role}, for this run's label.")
        return run, origin

    async def requests(
        self, *, mine: bool = False, label: str | None = None, **filters: Any
    ) -> Page[Request]:
        """`Client.pending`, across the person's labels. `mine` leaves what waits for them."""
        if (labels := self._searched("approve" if mine else "view", label)) == []:
            return Page()
        person = self.identity.person if mine else None
        return await self.client.pending(label=labels, person=person, **filters)

    async def runs(self, *, label: str | None = None, **filters: Any) -> Page[RunInfo]:
        """`Client.list`, across the person's labels."""
        labels = self._searched("view", label)
        return Page() if labels == [] else await self.client.list(label=labels, **filters)

    async def audit(self, *, label: str | None = None, **filters: Any) -> Page[AuditEntry]:
        """`Client.audit`, across the person's labels."""
        labels = self._searched("view", label)
        return Page() if labels == [] else await self.client.audit(label=labels, **filters)

    async def conversation(
        self, id: str, label: str | None = None, *, before: str | None = None
    ) -> list[Message]:
        label = self._chosen("view", label)
        id = self._conversation_id(id, label, "view")
        return await self.client.conversation(id, before=before)

    async def open_run(self, conversation_id: str) -> Run[Any] | None:
        label = self._chosen("view", None)
        return await self.client.open_run(self._conversation_id(conversation_id, label, "view"))

    async def start(
        self, agent: str, input: str | None, *, long_lived: bool = False, **options: Any
    ) -> Run[Any]:
        """`Client.start` or `spawn`. Give the run's own id back, as it may differ from `id`."""
        options = self._within_label(options)
        if options.get("id") is not None and self.labels("operate") is not None:
            options["id"] = _run_id(options["id"], options["label"])
        if long_lived:
            run = await self.client.spawn(agent, input, **options)
        else:
            run = await self.client.start(agent, input or "", **options)
        return await self.run(run.id, "operate")  # An earlier run may have had the id.

    async def say(self, agent: str, text: str, **options: Any) -> Run[Any]:
        """`Client.say`, in a conversation of one of the person's labels."""
        return await self.client.say(agent, text, **self._within_label(options))

    def _within_label(self, options: dict[str, Any]) -> dict[str, Any]:
        label = self._chosen("operate", options.get("label"))
        conversation = options.get("conversation_id")
        conversation = conversation and self._conversation_id(conversation, label, "operate")
        if self.labels("operate") is not None:
            # Runs that name no user share their agent's memory, whatever their labels.
            options = {"user": self.identity.id} | options
        return options | {"label": label, "conversation_id": conversation}

    def _conversation_id(self, id: str, label: str | None, role: Role) -> str:
        """The store knows no labels, so the id gets the label, unless the person has all labels."""
        return id if self.labels(role) is None else f"{quote(label or '', safe='')}:{id}"

    def _chosen(self, role: Role, label: str | None) -> str | None:
        """The label to act under, which a person who has only one need not name."""
        labels = self.labels(role)
        if labels is None or label in labels:
            return label
        if label is not None or not labels:
            raise Problem(403, "forbidden", f"This needs the role {role}, for that label.")
        if len(labels) > 1:
            raise Problem(422, "invalid", f"label: name one of {', '.join(labels)}")
        return labels[0]

    def _searched(self, role: Role, label: str | None) -> list[str] | None:
        if label is None:
            return self.labels(role)
        return [label] if self.may(role, label) else []


def _run_id(chosen: str, label: str) -> str:
    """Each label has ids of its own. Otherwise a start would show which ids others have taken."""
    return f"{chosen}.{hashlib.sha256(json.dumps([label, chosen]).encode()).hexdigest()[:16]}"


async def identity_of(request: HttpRequest) -> Identity:
    identity: Identity = request.scope[IDENTITY]
    return identity


async def access_of(request: HttpRequest) -> Access:
    site, identity = site_of(request), await identity_of(request)
    grants = await site.grants_of(identity)
    if labels_for(grants, "view") == []:
        message = f"{identity.id} is signed in, but has not been granted any access."
        raise Problem(403, "no_grant", message)
    return Access(await site.client(), identity, grants)


Caller = Annotated[Access, Depends(access_of)]
"""A route's parameter: the signed-in person with their grants. With no grant, the reply is 403."""

SignedIn = Annotated[Identity, Depends(identity_of)]
"""A route's parameter: the signed-in person, who may have no grant, as a customer in a chat."""
