"""Stops the execution when its history is full, so that a new one goes on from its checkpoint."""

from temporalio import workflow

from batonpass.types.relatives import RelativeSignal
from batonpass.workflows.children.component import Children
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.ending import Ending
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
HISTORY_BYTES = 4 * 2**20
RECEIVED_BYTES = 32 * 2**20
"""A result that went to the store is small in history, but a replay loads all of it."""
OVERDUE_EVENTS = 20_000


class Continuing(Component):
    description = "continuing as new"

    def __init__(self, execution: Execution, children: Children) -> None:
        self.execution, self.children = execution, children

    def receive(self, signal: RelativeSignal) -> None:
        if signal.pause:
            self.execution.stop(Ending("paused"))

    async def run(self) -> None:
        execution, state, info = self.execution, self.execution.state, workflow.info()
        decided = len(state.approvals.decisions)

        def is_due() -> bool:
            events = info.get_current_history_length()
            full = (
                events >= state.profile.max_history_events
                or info.get_current_history_size() >= HISTORY_BYTES
                or execution.activities.received_bytes + self.children.received_bytes
                >= RECEIVED_BYTES
            )
            # Without progress, resuming many children could fill each new history in turn.
            progressed = execution.progressed or len(state.approvals.decisions) > decided
            return (full and progressed and not state.finish) or events >= OVERDUE_EVENTS

        await wait(is_due)
        execution.stop(Ending("continue"))
