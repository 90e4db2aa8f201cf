"""What can be seen of a run while it goes: its search attributes, its details and its status."""

from temporalio import workflow

from batonpass.types import attributes
from batonpass.types.result import State, Status
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait
from batonpass.workflows.transcript.component import Transcript
from batonpass.workflows.ui.details import details
from batonpass.workflows.ui.rules import running_or_idle, status_of


class Display(Component):
    description = "its display"

    def __init__(self, execution: Execution, approvals: Approvals, transcript: Transcript) -> None:
        self.execution, self.approvals, self.transcript = execution, approvals, transcript

    async def run(self) -> None:
        state = self.execution.state

        def shown() -> tuple[object, ...]:
            return self._state(), state.agent, state.origin.private, self.approvals.rules.changes

        def changed() -> bool:
            return shown() != last

        while not self.execution.closed:
            last = shown()
            self.show(self._state())
            await wait(changed)

    def show(self, condition: str) -> None:
        """Update the search attributes that have changed."""
        state, pending = self.execution.state, self.approvals.rules.pending()
        values = attributes.identify(
            state.origin, state.agent, state.place.task_id if state.place else None
        )
        values[attributes.STATE] = condition
        values[attributes.WAITING] = attributes.waiting(
            (request.kind for request in pending), (request.agent for request in pending)
        )
        known = workflow.info().typed_search_attributes
        changes = [
            key.value_set(value) if value else key.value_unset()
            for key, value in values.items()
            if (known.get(key) or None) != (value or None)
        ]
        if changes:
            workflow.upsert_search_attributes(changes)

    def details(self) -> str:
        """Written only when somebody looks, so that a turn does not pay for it."""
        execution = self.execution
        condition = workflow.info().typed_search_attributes.get(attributes.STATE) or self._state()
        reason = execution.ending.reason if execution.ending else None
        return details(execution.state, condition, reason, self.approvals.rules.pending())

    def status(self, to: list[int]) -> Status:
        execution, pending = self.execution, self.approvals.rules.pending()
        status = status_of(execution.state, execution.id, self._state(), pending, to)
        status.waiting_for = None if to else self.transcript.waiting_for
        return status

    def _state(self) -> State:
        execution, approvals = self.execution, self.approvals
        if execution.closed:
            return "closed"
        # A root's own request may still be with an answerer, where no person sees it.
        if approvals.rules.pending() or (not execution.is_root and approvals.is_waiting):
            return "suspended"
        return running_or_idle(execution.state)
