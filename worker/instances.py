"""The base of our wrappers around the SDK's workflow instances."""

from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.worker import WorkflowInstance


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
