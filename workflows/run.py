"""`AgentRun`, the one workflow type: fresh, retried, child and long-lived runs are all this.

While there is no outcome, take a model turn unless steps are still open, then carry out the open
steps, recording each result as it lands. The turn activity decides what the steps are, so the
workflow knows no agent, tool or prompt. All progress is in the checkpoint, so a retry or a
continue-as-new is the same loop entered again.

Each feature is a component in a folder of its own, and `_wire` gives each what it needs.
"""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.pages import ArtifactPage
from batonpass.types.payloads import pack, pack_reply
from batonpass.types.start import WORKFLOW
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.approvals.memo import MemoWriter
from batonpass.workflows.audit.component import AuditTrail
from batonpass.workflows.budget.component import Budgets
from batonpass.workflows.children.component import Children
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.inbox.component import Inbox
from batonpass.workflows.inbox.rules import is_awake
from batonpass.workflows.jobs.component import Jobs
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.ending import cancellation
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.lifecycle.component import Lifecycle
from batonpass.workflows.lifecycle.continuing import Continuing
from batonpass.workflows.lifecycle.opening import failed_execution, open_execution
from batonpass.workflows.lifecycle.reset import Resets
from batonpass.workflows.signals import Signals
from batonpass.workflows.steps.runner import Steps
from batonpass.workflows.steps.turn import Turns
from batonpass.workflows.transcript.component import Transcript
from batonpass.workflows.transcript.rules import page_of
from batonpass.workflows.ui.component import Display


# No sandbox: it guards against user code, of which none runs here, and it costs time in every run.
# The exception types are those of an input that cannot be decoded, which must fail the run.
@workflow.defn(
    name=WORKFLOW, sandboxed=False, failure_exception_types=[ValueError, KeyError, RuntimeError]
)
class AgentRun:
    @workflow.init
    def __init__(self, *arguments: Any) -> None:
        try:
            self._wire(open_execution(arguments))
        except Exception as error:
            self._wire(failed_execution(error))

    @workflow.run
    async def run(self, *arguments: Any) -> Any:
        execution = self.execution
        for component in self.components:
            execution.background.start(component.run(), component.description)
        looping = execution.background.start(self._loop(), "its loop")

        def has_stopped() -> bool:
            return looping.done() or execution.state.was_reset

        await wait(lambda: has_stopped() or workflow.cancellation_reason() is not None)
        if not has_stopped():
            execution.stop(cancellation())
            await wait(has_stopped)
        return await self.lifecycle.end()

    async def _loop(self) -> None:
        state = self.execution.state
        while not self.execution.ending:
            try:
                if state.interrupted:
                    await self.steps.abandon()
                elif state.stale:
                    await self.turns.refresh_profile()
                elif state.steps:
                    await self.steps.carry_out()
                elif state.finish or state.closing:
                    await self.lifecycle.finish()
                elif is_awake(state):
                    await self.transcript.claim_conversation()
                    self.steps.background.report()
                    await self.turns.take()
                else:
                    await self.lifecycle.idle()
            except Halted:
                continue

    def _wire(self, execution: Execution) -> None:
        def is_suspended() -> bool:
            return approvals.is_waiting or jobs.is_waiting or transcript.waiting_for is not None

        def are_quiet() -> bool:
            return all(component.is_quiet() for component in self.components)

        self.execution, tasks = execution, TaskRules(execution.state, execution.id)
        audit = AuditTrail(execution)
        self.approvals = approvals = Approvals(execution, audit.note)
        jobs = Jobs(execution)
        budgets = Budgets(execution, tasks, approvals, is_suspended)
        self.transcript = transcript = Transcript(execution, budgets.rules)
        self.turns = Turns(execution, budgets, transcript.rules, tasks.artifacts)
        self.steps = Steps(execution, approvals, audit, budgets, jobs, tasks, transcript.rules)
        children = Children(
            execution, tasks, budgets, approvals, self.turns.refresh_profile, self.steps.guards.hold
        )
        resets = Resets(execution, approvals)
        self.display = Display(execution, approvals, transcript)
        self.lifecycle = Lifecycle(
            execution, approvals, budgets, children, transcript, self.display, resets, are_quiet
        )
        # They start in this order, and recorded histories depend on it. Add a new one at the end.
        self.components: list[Component] = [
            children,
            budgets,
            approvals,
            MemoWriter(execution, approvals.rules),
            self.display,
            Continuing(execution, children),
            self.lifecycle,
            audit,
            jobs,
        ]
        inbox = Inbox(execution, children, budgets.rules, approvals)
        self.signals = Signals(execution, approvals, inbox, jobs, resets, self.components)

    # Dynamic and raw, because the SDK fails the workflow task if a signal's arguments do not fit.
    @workflow.signal(dynamic=True)
    async def signal(self, name: str, payloads: Sequence[RawValue]) -> None:
        await self.signals.receive(name, payloads)

    @workflow.update(dynamic=True)
    async def update(self, name: str, payloads: Sequence[RawValue]) -> RawValue:
        return pack(await self.signals.receive(name, payloads), whole=True)

    @workflow.query(description="The open requests of the whole tree")
    def pending(self) -> list[Any]:
        return [request.model_dump(mode="json") for request in self.approvals.rules.pending()]

    @workflow.query(description="This agent's state, usage, tasks and decisions")
    def status(self, to: Any = ()) -> RawValue:
        return pack_reply(self.display.status(list(to)), whole=True)

    @workflow.query(description="What a retry starts from")
    def checkpoint(self) -> RawValue:
        return pack_reply(self.execution.state)

    @workflow.query(description="A page of the transcript")
    def log(self, start: int = 0) -> RawValue:
        return pack_reply(self.transcript.rules.page(start))

    @workflow.query(description="A page of the artifacts")
    def artifacts(self, start: int = 0) -> RawValue:
        return pack_reply(ArtifactPage(artifacts=page_of(self.execution.state.artifacts[start:])))
