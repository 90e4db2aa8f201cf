"""Signals and updates. They share this code, and nothing that they carry can harm the run."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.base import Wire, explain, shorten
from batonpass.types.control import Addressed, Once, Receipt, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.payloads import unpack
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Answer, Ignored
from batonpass.workflows import control, desk
from batonpass.workflows.execution import Ending, Execution
from batonpass.workflows.inbox import rules as inbox

IGNORED_KEPT = 50


async def _family(run: Execution, news: RelativeSignal) -> Receipt:
    if news.lineage != run.state.origin.lineage:
        raise Refused("it is from an earlier run with this id")
    for ticket in news.requests:
        run.desk.open(ticket, workflow.now())
    if news.withdrawal:
        run.desk.withdraw(news.withdrawal, workflow.now())
    desk.hear(run, news.decisions)
    if news.report:
        run.ledger.hear(news.sender, news.report)
    if news.child_result and news.sender in run.tasks.running:
        run.handbacks[news.sender] = news.child_result
    if news.grant:
        run.ledger.receive(news.grant)
    if news.pause:
        run.stop(Ending("paused"))
    if news.stop:
        run.stop(Ending("incomplete", news.stop))
    if news.close and not run.closed:
        inbox.close(run.state)
    return Receipt()


HANDLERS: dict[str, tuple[type[Wire], Callable[[Execution, Any], Awaitable[Receipt]]]] = {
    "answer": (Answer, desk.answer),
    "send": (Send, control.send),
    "interrupt": (Once, control.interrupt),
    "close": (Addressed, control.close),
    "spawn": (Spawn, control.spawn),
    RELATIVE_SIGNAL: (RelativeSignal, _family),
}


async def receive(run: Execution, name: str, payloads: Sequence[RawValue]) -> Receipt:
    run.progressed |= name != RELATIVE_SIGNAL
    try:
        if name not in HANDLERS:
            raise Refused("the signals are answer, send, interrupt, close and spawn")
        kind, handler = HANDLERS[name]
        return await handler(run, _read(kind, payloads))
    except Refused as refusal:
        cause = str(refusal)
    except Exception as error:
        cause = (
            f"malformed: {explain(error)}" if isinstance(error, ValidationError) else explain(error)
        )
    entry = Ignored(at=workflow.now(), name=shorten(name, 100), cause=shorten(cause, 1000))
    run.state.ignored = [*run.state.ignored, entry][-IGNORED_KEPT:]
    run.desk.news.ignored.append(entry)
    return Receipt(outcome="refused", cause=cause)


def _read(kind: type[Wire], payloads: Sequence[RawValue]) -> Wire:
    if not payloads and kind in (Addressed, Once):
        return kind()
    if len(payloads) != 1:
        raise Refused(f"malformed: expected one JSON object, got {len(payloads)} payloads")
    return unpack(payloads[0], kind)
