"""Keeps a query that reaches a worker late from changing the course of a run.

A query can wait for a worker, as in a deploy, while answers and results are added to the history.
The SDK gives those events to the workflow in order to answer the query, and keeps the workflow in
its cache. The next workflow task would then go on from there, and issue commands that no replay
issues. So such a workflow is evicted, and that task starts from the history.
"""

from collections.abc import Callable
from dataclasses import dataclass

from temporalio.worker import Worker

from batonpass.sdk_private import WorkflowActivation, WorkflowActivationCompletion, evict
from batonpass.worker.instances import WrappedInstance


@dataclass(eq=False)
class EvictingInstance(WrappedInstance):
    worker: Callable[[], Worker]
    """Gives the worker, which is built after its runner."""
    _replayed_to: int | None = None
    """The history's length at the last step, if that step was replayed."""

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if not any(job.HasField("query_workflow") for job in act.jobs):
            self._replayed_to = act.history_length if act.is_replaying else None
        # A workflow task that was really run is followed by at least its completion.
        elif act.history_length == self._replayed_to:
            evict(self.worker(), self.get_info().run_id)
        return self.inner.activate(act)
