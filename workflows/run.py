"""`AgentRun`, the one workflow type: fresh, retried, child and long-lived runs are all this.

While there is no outcome, take a model turn unless steps are still open, then carry out the open
steps, recording each result as it lands. The turn activity decides what the steps are, so the
workflow knows no agent, tool or prompt. All progress is in the checkpoint, so a retry or a
continue-as-new is the same loop entered again.

Beside the loop run the supervisor of children, the treasurer of the budget, the root's desk and
the display for the Temporal UI.
"""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.activities import ArtifactPage
from batonpass.types.payloads import pack
from batonpass.types.start import WORKFLOW
from batonpass.workflows import (
    bulletin,
    conversation,
    desk,
    display,
    ending,
    handlers,
    treasury,
)
from batonpass.workflows.children import component as children
from batonpass.workflows.execution import Ending, Execution, Halted, wait
from batonpass.workflows.inbox.rules import is_awake
from batonpass.workflows.opening import open_execution
from batonpass.workflows.status import status_of
from batonpass.workflows.steps import abandon, carry_out
from batonpass.workflows.transcript.rules import page_of
from batonpass.workflows.turn import refresh_profile, take_turn


async def loop(run: Execution) -> None:
    state = run.state
    while not run.ending:
        try:
            if state.interrupted:
                await abandon(run)
            elif state.stale:
                await refresh_profile(run)
            elif state.steps:
                await carry_out(run)
            elif state.finish or state.closing:
                await ending.finish(run)
            elif is_awake(state):
                await conversation.claim(run)
                await take_turn(run)
            else:
                await ending.rest(run)
        except Halted:
            continue


# No sandbox: it guards against user code, of which none runs here, and it costs time in every run.
# The exception types are those of an input that cannot be decoded, which must fail the run.
@workflow.defn(
    name=WORKFLOW, sandboxed=False, failure_exception_types=[ValueError, KeyError, RuntimeError]
)
class AgentRun:
    @workflow.init
    def __init__(self, *given: Any) -> None:
        self.execution = open_execution(given)

    @workflow.run
    async def run(self, *given: Any) -> Any:
        run = self.execution
        run.serve(children.supervise(run), "starting a child")
        run.serve(treasury.keep_books(run), "its budget")
        run.serve(desk.staff(run), "a request")
        run.serve(bulletin.publish(run), "its bulletin")
        run.serve(display.keep_current(run), "its display")
        run.serve(ending.watch_history(run), "continuing as new")
        looping = run.serve(loop(run), "its loop")
        await wait(lambda: looping.done() or workflow.cancellation_reason() is not None)
        if not looping.done():
            run.stop(Ending("cancelled", abort=True))
            await wait(looping.done)
        return await ending.wind_down(run)

    # Dynamic and raw, because the SDK fails the workflow task if a signal's arguments do not fit.
    @workflow.signal(dynamic=True)
    async def signal(self, name: str, payloads: Sequence[RawValue]) -> None:
        await handlers.receive(self.execution, name, payloads)

    @workflow.update(dynamic=True)
    async def update(self, name: str, payloads: Sequence[RawValue]) -> RawValue:
        return pack(await handlers.receive(self.execution, name, payloads), whole=True)

    @workflow.query(description="The open requests of the whole tree")
    def pending(self) -> list[Any]:
        return [request.model_dump(mode="json") for request in self.execution.desk.pending()]

    @workflow.query(description="This agent's state, usage, tasks and decisions")
    def status(self, to: Any = ()) -> RawValue:
        return pack(status_of(self.execution, list(to)), whole=True)

    @workflow.query(description="What a retry starts from")
    def checkpoint(self) -> RawValue:
        return pack(self.execution.state)

    @workflow.query(description="A page of the transcript")
    def log(self, start: int = 0) -> RawValue:
        return pack(self.execution.journal.page(start))

    @workflow.query(description="A page of the artifacts")
    def artifacts(self, start: int = 0) -> RawValue:
        return pack(ArtifactPage(artifacts=page_of(self.execution.state.artifacts[start:])))
