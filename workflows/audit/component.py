"""Writes the audit trail, beside the run's own work.

The root notes what happens to requests, and each agent notes the outcomes of its own calls. An
entry stays in the checkpoint until the store has it. While the store is away the run goes on, and
only its end waits.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import WRITE_AUDIT
from batonpass.types.audit import AuditBatch, AuditEntry, OutcomeStatus
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Decision, Ignored, News, Progress
from batonpass.types.steps import CallTool, Step
from batonpass.workflows.audit.rules import ANSWERS, AuditRules, allows_a_start, outcome_of
from batonpass.workflows.kernel.activities import Activities, cause_of
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task
from batonpass.workflows.kernel.waiting import wait
from batonpass.workflows.transcript.rules import page_of

FOR_EVER = RetryPolicy(maximum_interval=timedelta(seconds=30))
AFTER_A_FAILURE_SECONDS = 300
PASS_ON_AFTER_SECONDS = 5
"""How long an execution that is ending waits for the store, if another can take its entries."""


class AuditTrail(Component):
    description = "its audit trail"

    def __init__(self, execution: Execution) -> None:
        self.execution, self._state = execution, execution.state
        self._rules = AuditRules(execution.state, workflow.info().first_execution_run_id)
        # Apart from the execution's activities, whose time in flight counts against the budget.
        self._activities = Activities(execution.pacer)
        self._while_off: list[AuditEntry] = []
        """Entries kept until a turn's result says that the audit trail is on, if one ever does."""
        self._refusals = 0
        self._concluded: set[str] = set()
        """The ids of the steps whose last outcome this execution has noted."""
        self._has_waited = False
        self._has_failed = False
        self._has_marker = False
        self._old_workers_task: int | None = None

    def note(self, news: News) -> None:
        if isinstance(news, Ignored):
            self._note_refusal(news)
        elif isinstance(news, Decision):
            self._add(self._rules.decision(news))
        elif isinstance(news, Progress):
            self._add(self._rules.progress(news))
        else:
            self._add(self._rules.request(news))

    def _note_refusal(self, ignored: Ignored) -> None:
        if ignored.name in ANSWERS:
            # Up to a reset's point, the new execution repeats the refusals of the original one.
            info = workflow.info()
            execution = info.run_id if self._state.was_reset else info.original_execution_run_id
            self._refusals += 1
            self._add(self._rules.refusal(ignored, f"{execution}/{self._refusals}"))

    def _note_outcome(self, step: Step, status: OutcomeStatus, text: str) -> None:
        if step.id in self._concluded:
            return
        if entry := self._rules.outcome(step, status, text, workflow.now()):
            self._add(entry)

    def conclude(self, step: Step, status: OutcomeStatus, text: str) -> None:
        """Note an outcome that the step's own result does not tell."""
        self._note_outcome(step, status, text)
        self._concluded.add(step.id)

    def note_carried_out(self, step: Step) -> None:
        if outcome := outcome_of(step):
            self._note_outcome(step, *outcome)

    def note_answered(self, step: Step) -> None:
        """A no to a tool's own question, or a check that fails, ends a call that was allowed."""
        # A person's finding that a call happened is in their decision.
        if step.result and step.decisions and step.decisions[-1].request.kind != "unknown_outcome":
            self.note_carried_out(step)

    def note_stopped(self, step: Step) -> None:
        """The step was left open, and only a retry would take it up again."""
        # After a reset, the execution from before it has the real outcome.
        if (step.ask and allows_a_start(step.ask)) or self._state.was_reset:
            return
        if isinstance(step, CallTool) and (step.in_flight or step.deferred):
            self._note_outcome(step, "unknown", "The run was stopped during the call.")
        else:
            self._note_outcome(step, "stopped", "The run was stopped before the call had a result.")

    def _add(self, entry: AuditEntry) -> None:
        self._while_off.append(entry)
        self._catch_up()

    def _catch_up(self) -> None:
        if self._state.profile.audit:
            self._state.unwritten_audit += self._while_off
            self._while_off = []

    def receive(self, signal: RelativeSignal) -> None:
        self._state.unwritten_audit += signal.audit

    def _has_work(self) -> bool:
        has_entries = self._state.unwritten_audit or (self._while_off and self._state.profile.audit)
        is_skipped = self._has_failed or self._old_workers_task == current_task()
        return bool(has_entries) and not is_skipped

    def is_quiet(self) -> bool:
        ending = self.execution.ending
        is_continuing = self._has_waited and ending and ending.status == "continue"
        return bool(is_continuing) or not self._has_work()

    async def run(self) -> None:
        self.execution.background.start(self._pass_on(), self.description)
        while True:
            await wait(lambda: self._has_work() and not self._state.was_reset)
            self._catch_up()
            # The marker is missing where a 0.1.0 worker, which writes no trail, ran this task.
            self._has_marker = self._has_marker or workflow.patched(f"audit-at-{current_task()}")
            if not self._has_marker:
                self._old_workers_task = current_task()
                continue
            try:
                await self._write(page_of(self._state.unwritten_audit))
            except Exception:
                self._has_failed = True  # This fails the run, whose end must then not wait for us.
                raise

    async def _write(self, entries: list[AuditEntry]) -> None:
        try:
            await self._activities.call(
                WRITE_AUDIT,
                AuditBatch(entries=entries),
                "Write to the audit trail",
                retry_policy=FOR_EVER,
            )
        except ActivityError as error:
            workflow.logger.warning("The audit trail could not be written: %s", cause_of(error))
            await wait(lambda: False, AFTER_A_FAILURE_SECONDS, "Before writing the trail again")
        else:
            self._forget(entries)

    def _forget(self, entries: list[AuditEntry]) -> None:
        ids, state = {entry.id for entry in entries}, self._state
        state.unwritten_audit = [entry for entry in state.unwritten_audit if entry.id not in ids]

    async def _pass_on(self) -> None:
        """In an outage, leave the entries to the root or the next execution, so this one ends."""
        execution, state = self.execution, self._state

        def is_held_up() -> bool:
            ending = execution.ending
            has_heir = ending and (ending.status == "continue" or not execution.is_root)
            return bool(has_heir and self._has_marker and not (self.is_quiet() or state.was_reset))

        while True:
            await wait(is_held_up)
            await wait(lambda: not is_held_up(), PASS_ON_AFTER_SECONDS, "Waiting for the store")
            self._has_waited |= is_held_up()
            while is_held_up() and not execution.is_root:
                entries = page_of(state.unwritten_audit)
                message, root_id = execution.relatives.message(audit=entries), state.origin.root_id
                if not await execution.relatives.signal(root_id, RELATIVE_SIGNAL, message):
                    return  # The root has closed, so this child is the only one that has them.
                self._forget(entries)
