"""Signals and updates. They share this code, and nothing that they carry can harm the run."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.base import Wire, explain, shorten
from batonpass.types.control import Addressed, Once, Receipt, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.jobs import Delivery
from batonpass.types.payloads import unpack
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Answer, Ignored
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.approvals.votes import RefusedVote
from batonpass.workflows.inbox.component import Inbox
from batonpass.workflows.jobs.component import Jobs
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.lifecycle.reset import Resets

SIGNALS: dict[str, type[Wire]] = {
    "answer": Answer,
    "deliver": Delivery,
    "send": Send,
    "interrupt": Once,
    "close": Addressed,
    "spawn": Spawn,
    RELATIVE_SIGNAL: RelativeSignal,
}


class Signals:
    def __init__(
        self,
        execution: Execution,
        approvals: Approvals,
        inbox: Inbox,
        jobs: Jobs,
        resets: Resets,
        components: Sequence[Component],
    ) -> None:
        self.execution, self.approvals, self.components = execution, approvals, components
        self.resets = resets
        self._handlers: dict[str, Callable[[Any], Awaitable[Receipt]]] = {
            "answer": approvals.answer,
            "deliver": jobs.deliver,
            "send": inbox.send,
            "interrupt": inbox.interrupt,
            "close": inbox.close,
            "spawn": inbox.spawn,
            RELATIVE_SIGNAL: self._from_relative,
        }

    async def receive(self, name: str, payloads: Sequence[RawValue]) -> Receipt:
        """Whatever is refused is recorded as ignored, since a signal's sender gets no reply."""
        self.execution.progressed |= name != RELATIVE_SIGNAL
        self.execution.signals_received += 1
        await self.resets.check_in_handler()
        signer = None
        try:
            message = _read(name, payloads)
            if self.execution.state.was_reset and isinstance(message, Answer | RelativeSignal):
                raise Refused("it is from before the run was reset")
            return await self._handlers[name](message)
        except RefusedVote as refusal:
            cause, signer = str(refusal), refusal.person.id
        except Refused as refusal:
            cause = str(refusal)
        except ValidationError as error:
            cause = f"malformed: {explain(error)}"
        except Exception as error:
            cause = explain(error)
        entry = Ignored(
            at=workflow.now(),
            name=shorten(name, 100),
            cause=shorten(cause, 1000),
            by=signer or _claimed(payloads, "by"),
            verified=signer is not None,
            request_id=_claimed(payloads, "id") if name == "answer" else None,
        )
        self.approvals.rules.ignore(entry)
        return Receipt(outcome="refused", cause=cause)

    async def _from_relative(self, signal: RelativeSignal) -> Receipt:
        if signal.lineage != self.execution.state.origin.lineage:
            raise Refused("it is from an earlier run with this id")
        for component in self.components:
            component.receive(signal)
        return Receipt()


class _Claims(Wire):
    by: Any = None
    id: Any = None


def _claimed(payloads: Sequence[RawValue], field: str) -> str | None:
    """What a message says in this field, whatever is wrong with the rest of it."""
    with suppress(ValueError, IndexError):
        if isinstance(said := getattr(unpack(payloads[0], _Claims), field), str):
            return shorten(said, 200)
    return None


def _read(name: str, payloads: Sequence[RawValue]) -> Wire:
    if not (kind := SIGNALS.get(name)):
        raise Refused("the signals are answer, deliver, send, interrupt, close and spawn")
    if not payloads and kind in (Addressed, Once):
        return kind()
    if len(payloads) != 1:
        raise Refused(f"malformed: expected one JSON object, got {len(payloads)} payloads")
    return unpack(payloads[0], kind)
