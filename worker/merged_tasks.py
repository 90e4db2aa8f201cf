"""Keeps a replay in step with a worker that has merged two workflow tasks.

When the SDK loads a workflow, it takes a task that issued no command for part of the next one. If
that next task brings an update, the workflow gets the work of both at once. A later replay sees
the update's acceptance as that task's first event and parts the two again, so the commands may
come in another order. With a marker before the acceptance, the replay merges them too.
"""

from dataclasses import dataclass

from batonpass.sdk_private import (
    SetPatchMarker,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)
from batonpass.types.start import MERGED_MARKER
from batonpass.worker.instances import WrappedInstance


@dataclass(eq=False)
class MarkingInstance(WrappedInstance):
    _is_loading: bool = True

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        jobs = {job.WhichOneof("variant") for job in act.jobs}
        # The SDK does not say whether it has merged tasks. If it has not, a marker does no harm.
        may_be_merged = self._is_loading and not act.is_replaying and jobs > {"do_update"}
        self._is_loading &= act.is_replaying and "query_workflow" not in jobs
        completion = self.inner.activate(act)
        if may_be_merged and completion.HasField("successful"):
            # A replay skips a deprecated marker, so it needs no such wrapper as this.
            marker = SetPatchMarker(
                patch_id=f"{MERGED_MARKER}{act.history_length}", deprecated=True
            )
            completion.successful.commands.insert(0, WorkflowCommand(set_patch_marker=marker))
        return completion
