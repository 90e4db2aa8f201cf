"""Signals to the other workflows of the tree."""

from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.workflows.kernel.pacing import Pacer


class Relatives:
    def __init__(self, state: Checkpoint, pacer: Pacer) -> None:
        self._state, self._pacer = state, pacer

    async def signal(self, run_id: str, name: str, message: Wire) -> bool:
        """False if that workflow has closed."""
        payload = await self._pacer.pack(message)
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(run_id).signal(name, payload)
            return True
        return False

    async def tell(self, run_id: str, **fields: Any) -> None:
        """Send a `RelativeSignal` with these fields. A closed relative does not need it."""
        await self.signal(run_id, RELATIVE_SIGNAL, self.message(**fields))

    def message(self, **fields: Any) -> RelativeSignal:
        state = self._state
        sender = state.position[-1] if state.place else 0
        return RelativeSignal(lineage=state.origin.lineage, sender=sender, **fields)

    async def tell_root(self, **fields: Any) -> None:
        await self.tell(self._state.origin.root_id, **fields)

    async def tell_parent(self, **fields: Any) -> None:
        if self._state.place and (parent := workflow.info().parent):
            await self.tell(parent.workflow_id, **fields)
