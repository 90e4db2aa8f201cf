"""The base of our wrappers around the SDK's workflow instances, and what applies them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from batonpass.types.start import WORKFLOW


@dataclass
class WrappingRunner(WorkflowRunner):
    """Runs workflows as `inner` does, and wraps each of ours."""

    inner: WorkflowRunner
    wrap: Callable[[WorkflowInstance], WorkflowInstance]

    def prepare_workflow(self, defn: Any) -> None:
        self.inner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = self.inner.create_instance(det)
        return self.wrap(instance) if det.info.workflow_type == WORKFLOW else instance


@dataclass(eq=False)
class WrappedInstance(WorkflowInstance):
    """Leaves everything to `inner` but `activate`, which a subclass defines."""

    inner: WorkflowInstance

    def get_serialization_context(self, command_info: Any) -> Any:
        return self.inner.get_serialization_context(command_info)

    def get_external_store_context(self, command_info: Any) -> Any:
        return self.inner.get_external_store_context(command_info)

    def get_info(self) -> workflow.Info:
        return self.inner.get_info()

    def get_thread_id(self) -> int | None:
        return self.inner.get_thread_id()
